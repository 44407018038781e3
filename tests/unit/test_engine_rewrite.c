/* Rewrites of small tables. The batch writer makes the inputs, and DuckDB reads the outputs back. */
#include "support/engine.h"

#include "engine/input_check.h"

#include <unistd.h>

#define ID "{'id':1,'name':'id','type':'long','required':true}"
#define COLUMNS ID ",{'id':2,'name':'x','type':'double','required':false}"
#define SORTED                                                                                               \
    "{'default-sort-order-id':1,'sort-orders':[{'order-id':1,'fields':["                                     \
    "{'source-id':1,'transform':'identity','direction':'asc','null-order':'nulls-first'}]}]}"

static struct planned_file file_of_rows(const char *columns, const char *rows, int64_t sequence_number)
{
    const struct configured_table *configured = configured_of(metadata_of(2, columns, ""));
    struct wal_batch batch = batch_of_rows(configured->table, rows);
    const struct data_file *file = write_batches(configured, &batch, 1).items;

    return (struct planned_file){.path = file->path,
                                 .partition = file->partition,
                                 .size_bytes = file->size_bytes,
                                 .record_count = file->record_count,
                                 .sequence_number = sequence_number};
}

/* The ids 3 and 1 at sequence number 1, and then 4 and 2 at sequence number 3. */
static struct group two_files(void)
{
    struct planned_file *files = ARENA_ARRAY(&test_arena, struct planned_file, 2);

    files[0] = file_of_rows(COLUMNS, "{'id':3,'x':0.0}\n{'id':1,'x':-0.0}", 1);
    files[1] = file_of_rows(COLUMNS, "{'id':4,'x':0.0}\n{'id':2}", 3);
    return (struct group){.kind = GROUP_REWRITE, .partition = files->partition, .files = files, .count = 2};
}

static struct delete_file *add_deletes(struct group *group, enum file_content content,
                                       struct planned_file file)
{
    struct delete_file *deletes = ARENA_NEW(&test_arena, struct delete_file);

    *deletes = (struct delete_file){.file = file, .content = content};
    *ARENA_PUSH(&test_arena, group->deletes.items, group->deletes.count) = deletes;
    return deletes;
}

static void delete_ids(struct group *group, const char *rows, int64_t sequence_number)
{
    struct delete_file *deletes =
        add_deletes(group, CONTENT_EQUALITY_DELETES, file_of_rows(ID, rows, sequence_number));

    deletes->global = true;
    metrics_add_item(&test_arena, &deletes->equality_ids, 0)->count = 1;
}

static void delete_position(struct group *group, size_t file, int position)
{
    const char *columns = "{'id':2147483546,'name':'file_path','type':'string','required':true},"
                          "{'id':2147483545,'name':'pos','type':'long','required':true}";
    const char *row =
        arena_printf(&test_arena, "{'file_path':'%s','pos':%d}", group->files[file].path, position);

    add_deletes(group, CONTENT_POSITION_DELETES, file_of_rows(columns, row, 5));
}

static void close_engine(void *engine)
{
    engine_close(engine);
}

/* It stays open until the test ends. The jobs' share has room for four, and a fifth would wait for ever. */
static struct engine *open_engine(int64_t scratch_bytes)
{
    struct engine_options options = {.folder = scratch_path("engine"),
                                     .use = BUDGET_JOBS,
                                     .memory_bytes = TEST_MEMORY_LIMIT / 8,
                                     .spill_bytes = scratch_bytes,
                                     .threads = 1};
    struct engine *engine = NULL;

    assert_ok(engine_open(&options, &engine, &test_error));
    arena_defer(&test_arena, close_engine, engine);
    return engine;
}

static struct rewrite_task task_for(const struct json *metadata, const struct group *group)
{
    return (struct rewrite_task){
        .configured = configured_of(metadata), .partition = group->partition, .group = group, .name = "out"};
}

static struct rewrite_result rewritten(struct rewrite_task task)
{
    struct rewrite_result result;

    assert_ok(engine_rewrite(open_engine(GIB), &test_arena, &task, &result, &test_error));
    return result;
}

/* A join gives rows in no certain order. */
static const char *sorted_ids(const struct rewrite_result *result)
{
    struct duck *duck = own_duck();

    assert_int_equal(result->count, 1);
    return text_from(duck,
                     arena_printf(&test_arena, "SELECT array_to_string(list_sort(split('%s', ' ')), ' ')",
                                  column_in_file(duck, result->files, "id")));
}

TEST(a_plain_merge_is_spliced)
{
    struct group group = two_files();
    struct rewrite_result result = rewritten(task_for(metadata_of(2, COLUMNS, ""), &group));

    assert_null(result.obstacle);
    assert_int_equal(result.count, 1);
    assert_int_equal(result.files->record_count, 4);
    assert_string_equal(column_in_file(own_duck(), result.files, "id"), "3 1 4 2");
}

TEST(duckdb_keeps_the_sign_of_a_zero)
{
    struct group group = two_files();
    struct rewrite_task task = task_for(metadata_of(2, COLUMNS, ""), &group);

    task.engine = DUCKDB_ENGINE_NAME;
    assert_string_equal(column_in_file(own_duck(), rewritten(task).files, "x"), "0.0 -0.0 0.0 null");
}

TEST(duckdb_takes_over_files_that_lack_a_column)
{
    struct group group = two_files();
    const char *wider = COLUMNS ",{'id':3,'name':'added','type':'int','required':false}";
    struct rewrite_result result = rewritten(task_for(metadata_of(2, wider, ""), &group));

    assert_non_null(strstr(result.obstacle, group.files[0].path));
    assert_string_equal(column_in_file(own_duck(), result.files, "coalesce(added, id)"), "3 1 4 2");
}

TEST(a_sorted_file_gets_the_orders_id)
{
    struct group group = two_files();
    struct rewrite_result result =
        rewritten(task_for(metadata_with(metadata_of(2, COLUMNS, ""), SORTED), &group));

    assert_int_equal(result.files->sort_order_id, 1);
    assert_string_equal(column_in_file(own_duck(), result.files, "id"), "1 2 3 4");
}

TEST(position_deletes_remove_rows_of_their_own_file)
{
    struct group group = two_files();

    delete_position(&group, 1, 0);
    struct rewrite_result result = rewritten(task_for(metadata_of(2, COLUMNS, ""), &group));

    assert_string_equal(sorted_ids(&result), "1 2 3");
    assert_int_equal(result.files->record_count, 3);
}

TEST(equality_deletes_remove_only_older_rows)
{
    struct group group = two_files();

    delete_ids(&group, "{'id':1}\n{'id':2}", 3);
    struct rewrite_result result = rewritten(task_for(metadata_of(2, COLUMNS, ""), &group));

    assert_string_equal(sorted_ids(&result), "2 3 4");
}

TEST(no_file_is_written_if_every_row_is_deleted)
{
    struct group group = two_files();

    delete_ids(&group, "{'id':1}\n{'id':2}\n{'id':3}", 4);
    delete_position(&group, 1, 0);
    assert_int_equal(rewritten(task_for(metadata_of(2, COLUMNS, ""), &group)).count, 0);
}

TEST(merged_position_deletes_are_sorted_and_distinct)
{
    struct group group = two_files();

    group.kind = GROUP_MERGE_DELETES;
    delete_position(&group, 0, 1);
    delete_position(&group, 0, 0);
    delete_position(&group, 0, 1);
    struct rewrite_result result = rewritten(task_for(metadata_of(2, COLUMNS, ""), &group));

    assert_int_equal(result.files->content, CONTENT_POSITION_DELETES);
    assert_string_equal(column_in_file(own_duck(), result.files, "pos"), "0 1");
}

TEST(rows_keep_their_lineage_in_both_engines)
{
    struct group group = two_files();
    struct rewrite_task task = task_for(metadata_with(metadata_of(3, COLUMNS, ""), SORTED), &group);
    const char *lineage = "_row_id || '@' || _last_updated_sequence_number";
    struct duck *duck = own_duck();

    group.files[0].first_row_id = (struct optional_long){true, 10};
    group.files[1].first_row_id = (struct optional_long){true, 20};
    assert_string_equal(column_in_file(duck, rewritten(task).files, lineage), "11@1 21@3 10@1 20@3");
    task = task_for(metadata_of(3, COLUMNS, ""), &group);
    task.name = "spliced";
    assert_string_equal(column_in_file(duck, rewritten(task).files, lineage), "10@1 11@1 20@3 21@3");
}

TEST(a_file_that_disagrees_with_its_manifest_is_blamed)
{
    struct group group = two_files();
    struct rewrite_task task = task_for(metadata_of(2, COLUMNS, ""), &group);
    struct rewrite_result result;

    group.files[1].record_count = 3;
    assert_fails(engine_rewrite(open_engine(GIB), &test_arena, &task, &result, &test_error), STATUS_CORRUPT,
                 "it has 2 rows, and its manifest says 3");
    assert_string_equal(result.culprit, group.files[1].path);
}

TEST(the_check_of_inputs_finds_every_bad_file)
{
    struct planned_file files[] = {file_of_rows(COLUMNS, "{'id':1}", 1), file_of_rows(COLUMNS, "{'id':2}", 1),
                                   file_of_rows(COLUMNS, "{'id':3}", 1)};
    struct group group = {.kind = GROUP_REWRITE, .partition = files->partition, .files = files, .count = 3};
    struct rewrite_task task = task_for(metadata_of(2, COLUMNS, ""), &group);
    struct bad_files found = {0};

    write_file(path_of_uri(files[0].path), BYTES("no longer a Parquet file"));
    assert_int_equal(unlink(path_of_uri(files[2].path)), 0);
    assert_ok(input_check_group(open_engine(GIB), &test_arena, &task, &found, &test_error));
    assert_int_equal(found.count, 2);
    assert_string_equal(found.items[0].path, files[0].path);
    assert_string_equal(found.items[1].path, files[2].path);
    assert_int_equal(found.items[1].fault, FAULT_UNREADABLE);
}

TEST(a_sort_beyond_the_scratch_space_is_refused)
{
    struct group group = two_files();
    struct rewrite_task task = task_for(metadata_with(metadata_of(2, COLUMNS, ""), SORTED), &group);
    struct rewrite_result result;

    assert_fails(engine_rewrite(open_engine(10), &test_arena, &task, &result, &test_error), STATUS_OVERLOADED,
                 "raise scratch-limit");
    assert_int_equal(result.count, 0);
    assert_null(result.culprit);
}

TEST(the_splice_refuses_deletes_when_it_is_named)
{
    struct group group = two_files();
    struct rewrite_task task = task_for(metadata_of(2, COLUMNS, ""), &group);
    struct rewrite_result result;

    delete_position(&group, 0, 0);
    task.engine = SPLICE_ENGINE_NAME;
    assert_fails(engine_rewrite(open_engine(GIB), &test_arena, &task, &result, &test_error), STATUS_INVALID,
                 "there are deletes to apply");
}

/* A file of one column of 200,000 ids, which an expression makes from the row's number, `range`. */
static struct group large_file(const char *expression, const char *options)
{
    struct planned_file *file = ARENA_NEW(&test_arena, struct planned_file);
    const char *path = scratch_path("large.parquet");
    const char *sql = arena_printf(&test_arena,
                                   "COPY (SELECT CAST(%s AS BIGINT) AS id FROM range(200000)) TO '%s' "
                                   "(FORMAT parquet, FIELD_IDS {id: 1}, %s)",
                                   expression, path, options);

    assert_ok(duck_run(own_duck(), sql, NULL, 0, &test_error));
    *file = (struct planned_file){
        .path = arena_printf(&test_arena, "file://%s", path),
        .partition = partition_of(table_default_spec(table_of(metadata_of(2, ID, ""))), NULL),
        .size_bytes = (int64_t)read_file(path).size,
        .record_count = 200000};
    return (struct group){.kind = GROUP_REWRITE, .partition = file->partition, .files = file, .count = 1};
}

static void assert_split_at_target_size(struct rewrite_task task)
{
    struct configured_table configured = *task.configured;
    int64_t row_count = 0;

    configured.settings.target_bytes = 256 * KIB;
    task.configured = &configured;
    struct rewrite_result result = rewritten(task);

    assert_true(result.count > 1);
    for (size_t i = 0; i < result.count; i++) {
        int64_t min_bytes = i + 1 == result.count ? 1 : settings_min_bytes(&configured.settings);

        assert_in_range(result.files[i].size_bytes, min_bytes, configured.settings.target_bytes * 11 / 10);
        row_count += result.files[i].record_count;
    }
    assert_int_equal(row_count, task.group->files->record_count);
}

TEST(all_outputs_but_the_last_have_the_target_size)
{
    struct group group = large_file("hash(range) >> 1", "COMPRESSION zstd");
    struct rewrite_task task = task_for(metadata_of(2, ID, ""), &group);

    assert_split_at_target_size(task);
    task.name = "merged";
    task.engine = DUCKDB_ENGINE_NAME;
    assert_split_at_target_size(task);
    task = task_for(metadata_with(metadata_of(2, ID, ""), SORTED), &group);
    task.name = "sorted";
    assert_split_at_target_size(task);
}

TEST(the_scratch_estimate_allows_for_the_loss_of_deltas)
{
    struct group group = large_file("range", "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0");
    struct rewrite_task task = task_for(metadata_with(metadata_of(2, ID, ""), SORTED), &group);
    struct rewrite_result result;

    assert_fails(
        engine_rewrite(open_engine(10 * group.files->size_bytes), &test_arena, &task, &result, &test_error),
        STATUS_OVERLOADED, "of scratch space");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_plain_merge_is_spliced),
        CASE(duckdb_keeps_the_sign_of_a_zero),
        CASE(duckdb_takes_over_files_that_lack_a_column),
        CASE(a_sorted_file_gets_the_orders_id),
        CASE(position_deletes_remove_rows_of_their_own_file),
        CASE(equality_deletes_remove_only_older_rows),
        CASE(no_file_is_written_if_every_row_is_deleted),
        CASE(merged_position_deletes_are_sorted_and_distinct),
        CASE(rows_keep_their_lineage_in_both_engines),
        CASE(a_file_that_disagrees_with_its_manifest_is_blamed),
        CASE(the_check_of_inputs_finds_every_bad_file),
        CASE(a_sort_beyond_the_scratch_space_is_refused),
        CASE(the_splice_refuses_deletes_when_it_is_named),
        CASE(all_outputs_but_the_last_have_the_target_size),
        CASE(the_scratch_estimate_allows_for_the_loss_of_deltas),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
