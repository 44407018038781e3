#include "support/engine.h"

#include "base/files.h"
#include "base/random.h"
#include "wal/rows/reader.h"

const struct configured_table *configured_of(const struct json *metadata)
{
    struct configured_table *configured = ARENA_NEW(&test_arena, struct configured_table);

    budget_set_limit(TEST_MEMORY_LIMIT);
    *configured =
        configured_table_of(&test_arena, table_of(metadata), ARENA_NEW(&test_arena, struct setting_layers));
    assert_null(configured->block.message);
    return configured;
}

static enum status choose_builder(void *context, struct bytes route, struct batch_builder **builder,
                                  struct error *err)
{
    (void)route;
    (void)err;
    *builder = context;
    return STATUS_OK;
}

struct wal_part part_of_rows(const struct table *table, const char *rows, size_t *built_bytes)
{
    struct buffer *directory = buffer_in(&test_arena), *data = buffer_in(&test_arena);

    *built_bytes = 0;
    struct batch_builder *builder = builder_new(&test_arena, table->schema, built_bytes);
    struct rows_sink sink = {
        .choose = choose_builder, .context = builder, .total_bytes = built_bytes, .max_bytes = 64 * MIB};

    assert_ok(rows_read(&test_arena, ROWS_JSON, bytes_of_text(double_quoted(rows)), &sink,
                        &(struct rows_report){0}, &test_error));
    builder_encode(builder, directory, data);
    return (struct wal_part){.row_count = (int64_t)builder->row.count,
                             .directory = buffer_bytes(directory),
                             .data = buffer_bytes(data)};
}

struct wal_batch batch_of_rows(const struct table *table, const char *rows)
{
    struct wal_part part = part_of_rows(table, rows, ARENA_NEW(&test_arena, size_t));
    const char *path = scratch_path(random_uuid().text);

    write_file(path, part.data);
    return (struct wal_batch){.row_count = part.row_count,
                              .directory = part.directory,
                              .path = path,
                              .data_size = (int64_t)part.data.size};
}

struct batch_task task_for_batches(const struct configured_table *configured, const struct wal_batch *batches,
                                   size_t count)
{
    struct sort_order *order = ARENA_NEW(&test_arena, struct sort_order);

    assert_ok(sort_order_read(&test_arena, configured->table, order, &test_error));
    return (struct batch_task){.configured = configured,
                               .order = order,
                               .batches = batches,
                               .count = count,
                               .name = arena_strdup(&test_arena, random_uuid().text),
                               .folder = scratch_path("staged"),
                               .use = BUDGET_FLUSHES,
                               .scratch_bytes = GIB};
}

struct staged_files write_batches(const struct configured_table *configured, const struct wal_batch *batches,
                                  size_t count)
{
    struct batch_task task = task_for_batches(configured, batches, count);
    struct batch_files files;

    assert_ok(batch_writer_write(&test_arena, &task, &files, &test_error));
    assert_int_equal(files.batch_count, count);
    assert_ok(batch_writer_publish(&files, configured->table->storage, NULL, &test_error));
    batch_writer_close(&files);
    return files.staged;
}

static void close_duck(void *duck)
{
    duck_close(duck);
}

static struct duck *open_duck(const struct strings *confined_to)
{
    struct duck_options options = {.folder = scratch_path("duck"), .threads = 1, .confined_to = confined_to};
    struct duck *duck = NULL;

    assert_ok(files_make_folder_unsynced(options.folder, &test_error));
    assert_ok(duck_open(&options, &duck, &test_error));
    arena_defer(&test_arena, close_duck, duck);
    return duck;
}

struct duck *own_duck(void)
{
    return open_duck(NULL);
}

struct duck *users_duck(void)
{
    return open_duck(&(struct strings){0});
}

const char *text_from(struct duck *duck, const char *sql)
{
    const char *text = NULL;

    assert_ok(duck_run_for_text(duck, &test_arena, sql, &text, &test_error));
    return text;
}

const char *path_of_uri(const char *uri)
{
    assert_true(text_starts_with(uri, "file://"));
    return uri + strlen("file://");
}

const char *column_in_file(struct duck *duck, const struct data_file *file, const char *expression)
{
    struct buffer *sql = buffer_in(&test_arena);
    const char *path = path_of_uri(file->path);

    buffer_printf(
        sql, "SELECT string_agg(coalesce(CAST(%s AS VARCHAR), 'null'), ' ' ORDER BY file_row_number) FROM ",
        expression);
    sql_add_read(sql, &path, 1);
    return text_from(duck, buffer_text(sql));
}
