/* Posted rows on their way to data files: admission, and the batch writer. DuckDB reads the files back. */
#include "support/engine.h"

#include "engine/admission.h"

#include <unistd.h>

#define COLUMNS                                                                                              \
    "{'id':1,'name':'id','type':'long','required':true},{'id':2,'name':'part','type':'string','required':"   \
    "false}"
#define BY_PART "{'source-id':2,'field-id':1000,'name':'part','transform':'identity'}"
#define BY_ID "{'source-id':1,'field-id':1000,'name':'id','transform':'identity'}"
#define ID_DESCENDING                                                                                        \
    "{'default-sort-order-id':1,'sort-orders':[{'order-id':1,'fields':["                                     \
    "{'source-id':1,'transform':'identity','direction':'desc','null-order':'nulls-last'}]}]}"

static const char *numbered_rows(int count)
{
    struct buffer *rows = buffer_in(&test_arena);

    for (int i = 0; i < count; i++)
        buffer_printf(rows, "{'id':%d,'part':'%016llx'}\n", i, (unsigned long long)seeded_bits());
    return buffer_text(rows);
}

TEST(rows_keep_their_order_across_batches)
{
    const struct configured_table *configured = configured_of(metadata_of(2, COLUMNS, ""));
    struct wal_batch batches[] = {batch_of_rows(configured->table, "{'id':3,'part':'a'}\n{'id':1}"),
                                  batch_of_rows(configured->table, "{'id':2,'part':'b'}")};
    struct staged_files files = write_batches(configured, batches, 2);

    assert_int_equal(files.count, 1);
    assert_int_equal(files.items->record_count, 3);
    assert_int_equal(files.items->sort_order_id, 0);
    assert_int_equal(files.items->size_bytes, read_file(path_of_uri(files.items->path)).size);
    assert_string_equal(column_in_file(own_duck(), files.items, "id || coalesce(part, '-')"), "3a 1- 2b");
}

TEST(each_partition_gets_a_sorted_file)
{
    const struct configured_table *configured =
        configured_of(metadata_with(metadata_of(2, COLUMNS, BY_PART), ID_DESCENDING));
    const struct partition_spec *spec = table_default_spec(configured->table);
    struct wal_batch batches[] = {
        batch_of_rows(configured->table, "{'id':1,'part':'a'}\n{'id':-5,'part':'b'}\n{'id':7}"),
        batch_of_rows(configured->table, "{'id':9,'part':'a'}\n{'id':6,'part':'b'}\n{'id':4,'part':'a'}")};
    struct staged_files files = write_batches(configured, batches, 2);
    const char *const parts[] = {"a", "b", NULL}, *const ids[] = {"9 4 1", "6 -5", "7"};
    struct duck *duck = own_duck();

    assert_int_equal(files.count, 3);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_bytes_equal(files.items[i].partition, partition_of(spec, &parts[i]));
        assert_int_equal(files.items[i].sort_order_id, 1);
        assert_string_equal(column_in_file(duck, &files.items[i], "id"), ids[i]);
    }
}

TEST(rows_with_equal_keys_keep_their_order)
{
    const struct configured_table *configured =
        configured_of(metadata_with(metadata_of(2, COLUMNS, ""), ID_DESCENDING));
    struct wal_batch batches[] = {
        batch_of_rows(configured->table, "{'id':1,'part':'z'}\n{'id':1,'part':'a'}"),
        batch_of_rows(configured->table, "{'id':1,'part':'m'}\n{'id':2,'part':'x'}")};

    assert_string_equal(column_in_file(own_duck(), write_batches(configured, batches, 2).items, "part"),
                        "x z a m");
}

TEST(nested_values_tell_null_from_empty)
{
    const struct configured_table *configured = configured_of(
        metadata_of(2,
                    "{'id':1,'name':'lists','required':false,'type':{'type':'list','element-id':2,'element-"
                    "required':false,"
                    "'element':{'type':'list','element-id':3,'element-required':false,'element':'int'}}}",
                    ""));
    struct wal_batch batch =
        batch_of_rows(configured->table, "{'lists':[[1,null],[],null,[2]]}\n{'lists':[]}\n{'lists':null}");

    assert_string_equal(column_in_file(own_duck(), write_batches(configured, &batch, 1).items, "lists"),
                        "[[1, NULL], [], NULL, [2]] [] null");
}

TEST(an_older_batch_is_written_in_the_present_schema)
{
    const struct table *before =
        table_of(metadata_of(3, "{'id':1,'name':'old','type':'int','required':true}", ""));
    const struct configured_table *configured = configured_of(
        metadata_of(3,
                    "{'id':1,'name':'id','type':'long','required':true},"
                    "{'id':2,'name':'added','type':'string','required':true,'initial-default':'x'}",
                    ""));
    struct wal_batch batch = batch_of_rows(before, "{'old':-7}");

    assert_string_equal(column_in_file(own_duck(), write_batches(configured, &batch, 1).items,
                                       "concat_ws(',', id, typeof(id), added)"),
                        "-7,BIGINT,x");
}

TEST(only_the_entries_stay_reserved_until_closing)
{
    const struct configured_table *configured = configured_of(metadata_of(2, COLUMNS, ""));
    struct wal_batch batch = batch_of_rows(configured->table, numbered_rows(10000));
    struct batch_task task = task_for_batches(configured, &batch, 1);
    struct batch_files files;

    assert_ok(batch_writer_write(&test_arena, &task, &files, &test_error));
    assert_in_range(budget_reserved(BUDGET_FLUSHES), 1, batch.data_size / 10);
    batch_writer_close(&files);
    assert_int_equal(budget_reserved(BUDGET_FLUSHES), 0);
    assert_int_equal(access(task.folder, F_OK), -1);
}

TEST(batches_beyond_the_scratch_space_are_left_for_later)
{
    const struct configured_table *configured = configured_of(metadata_of(2, COLUMNS, ""));
    struct wal_batch batch = batch_of_rows(configured->table, numbered_rows(100));
    struct wal_batch batches[] = {batch, batch, batch};
    struct batch_task task = task_for_batches(configured, batches, 3);
    struct batch_files files;

    task.scratch_bytes = 5 * batch.data_size;
    assert_ok(batch_writer_write(&test_arena, &task, &files, &test_error));
    batch_writer_close(&files);
    assert_int_equal(files.batch_count, 2);
    assert_int_equal(files.staged.items->record_count, 200);
}

TEST(a_damaged_batch_fails_only_once_it_is_the_first)
{
    const struct configured_table *configured = configured_of(metadata_of(2, COLUMNS, ""));
    struct wal_batch batches[] = {batch_of_rows(configured->table, "{'id':1}"),
                                  batch_of_rows(configured->table, "{'id':2}")};
    struct batch_task task = task_for_batches(configured, batches, 2);
    struct batch_files files;

    write_file(batches[1].path, BYTES("12345678"));
    assert_ok(batch_writer_write(&test_arena, &task, &files, &test_error));
    batch_writer_close(&files);
    assert_int_equal(files.batch_count, 1);
    assert_false(files.first_is_bad);

    task = task_for_batches(configured, &batches[1], 1);
    assert_fails(batch_writer_write(&test_arena, &task, &files, &test_error), STATUS_CORRUPT,
                 batches[1].path);
    batch_writer_close(&files);
    assert_true(files.first_is_bad);
    assert_int_equal(budget_reserved(BUDGET_FLUSHES), 0);
}

static enum status admit(const struct json *metadata, const char *rows, int64_t memory_limit)
{
    const struct configured_table *configured = configured_of(metadata);
    size_t built_bytes;
    struct wal_part part = part_of_rows(configured->table, rows, &built_bytes);

    budget_set_limit(memory_limit);
    return admission_check(configured, &part, built_bytes, &test_error);
}

TEST(admission_counts_the_partitions_that_rows_really_have)
{
    const char *rows = numbered_rows(5000);
    const char *by_bucket = "{'source-id':1,'field-id':1000,'name':'bucket','transform':'bucket[4]'}";

    assert_ok(admit(metadata_of(2, COLUMNS, by_bucket), rows, 64 * MIB));
    assert_fails(admit(metadata_of(2, COLUMNS, BY_ID), rows, 64 * MIB), STATUS_OVERLOADED,
                 "of the rows' partitions");
    assert_ok(admit(metadata_of(2, COLUMNS, BY_ID), rows, 2 * GIB));
}

TEST(admission_refuses_a_table_too_wide_for_the_memory)
{
    struct buffer *columns = buffer_in(&test_arena);

    for (int id = 1; id <= 500; id++)
        buffer_printf(columns, "%s{'id':%d,'name':'c%d','type':'string','required':false}", id > 1 ? "," : "",
                      id, id);
    const struct json *metadata = metadata_of(2, buffer_text(columns), "");

    assert_fails(admit(metadata, "{'c1':'x'}", 64 * MIB), STATUS_UNSUPPORTED, "the table has 500 columns");
    assert_ok(admit(metadata, "{'c1':'x'}", 2 * GIB));
}

TEST(admission_refuses_a_value_too_long_to_flush)
{
    const char *row = arena_printf(&test_arena, "{'id':1,'part':'%*s'}", (int)(4 * MIB), "x");

    assert_fails(admit(metadata_of(2, COLUMNS, ""), row, 64 * MIB), STATUS_OVERLOADED,
                 "long values or lists");
    assert_ok(admit(metadata_of(2, COLUMNS, ""), row, 2 * GIB));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rows_keep_their_order_across_batches),
        CASE(each_partition_gets_a_sorted_file),
        CASE(rows_with_equal_keys_keep_their_order),
        CASE(nested_values_tell_null_from_empty),
        CASE(an_older_batch_is_written_in_the_present_schema),
        CASE(only_the_entries_stay_reserved_until_closing),
        CASE(batches_beyond_the_scratch_space_are_left_for_later),
        CASE(a_damaged_batch_fails_only_once_it_is_the_first),
        CASE(admission_counts_the_partitions_that_rows_really_have),
        CASE(admission_refuses_a_table_too_wide_for_the_memory),
        CASE(admission_refuses_a_value_too_long_to_flush),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
