/* The first and the last step of every Parquet file that a rewrite adds to the table. */
#include "engine/rewrite/rewrite.h"

#include "base/pool.h"

enum status output_file_open(const struct rewrite *rewrite, struct arena *arena, struct splice *splice,
                             struct error *err)
{
    const struct engine_options *options = &rewrite->engine->options;
    const struct table *table = rewrite->task->configured->table;

    *splice = (struct splice){.threads = (size_t)core_count(),
                              .memory_bytes = (int64_t)duckdb_bytes(options),
                              .reading_bytes = duck_reading_limit(),
                              .cancel = options->cancel};
    TRY(parquet_writer_open(arena,
                            arena_printf(arena, "%s/final-%zu.parquet", rewrite->folder, rewrite->published),
                            &rewrite->layout, &rewrite->options.parquet, &splice->writer, err));
    splice->writer->write_back = !storage_is_remote(table->location);
    return STATUS_OK;
}

enum status output_file_publish(struct rewrite *rewrite, const struct parquet_writer *writer,
                                enum file_content content, int64_t row_count, struct error *err)
{
    const struct rewrite_task *task = rewrite->task;
    const struct table *table = task->configured->table;
    const struct ordering *ordering = rewrite->orderer.ordering;
    struct arena *arena = rewrite->arena;
    struct written_file written = {
        .table = table,
        .schema = rewrite->columns.schema,
        .modes = rewrite->options.modes,
        .writer = writer,
        .partition = task->partition,
        .name = arena_printf(arena, "%s-%05zu%s.parquet", task->name, rewrite->published++,
                             content == CONTENT_DATA ? "" : "-deletes"),
        .row_count = row_count,
    };
    struct data_file file;

    TRY(data_file_describe(arena, &written, &file, err));
    file.content = content;
    if (content != CONTENT_DATA)
        file.sort_order_id = UNSET;
    else if (ordering && ordering->by.id != UNSET)
        file.sort_order_id = ordering->by.id;
    TRY(storage_publish(table->storage, task->recorder, &(struct transfer){file.path, writer->path, 0}, err));
    *ARENA_PUSH(arena, rewrite->result->files, rewrite->result->count) = file;
    return STATUS_OK;
}
