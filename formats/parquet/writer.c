#include "formats/parquet/writer.h"

#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    PENDING_BYTES = 256 * KIB,
    WRITE_BACK_BYTES = 4 * MIB,
};

static void close_writer(void *object)
{
    struct parquet_writer *writer = object;

    for (size_t column = 0; column < writer->layout->column_count; column++) {
        bounds_free(&writer->summaries[column].bounds);
        for (size_t group = 0; group < writer->group_count; group++)
            column_chunk_free(&writer->groups[group].chunks[column]);
    }
    buffer_free(&writer->pending);
    close(writer->file);
}

enum status parquet_writer_open(struct arena *arena, const char *path, const struct parquet_layout *layout,
                                const struct parquet_options *options, struct parquet_writer **out,
                                struct error *err)
{
    struct parquet_writer *writer = ARENA_NEW(arena, struct parquet_writer);

    *writer = (struct parquet_writer){
        .arena = arena,
        .path = path,
        .layout = layout,
        .options = options,
        .size = strlen(PARQUET_MAGIC),
        .summaries = ARENA_ARRAY(arena, struct column_summary, layout->column_count),
        .column_bytes = ARENA_ARRAY(arena, int64_t, layout->column_count),
        .file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
    };
    if (writer->file < 0)
        return error_from_errno(err, "cannot create %s", path);
    arena_defer(arena, close_writer, writer);
    buffer_add_text(&writer->pending, PARQUET_MAGIC);
    *out = writer;
    return STATUS_OK;
}

static enum status write_out(struct parquet_writer *writer, struct bytes bytes, struct error *err)
{
    if (!files_write_all(writer->file, bytes))
        return error_from_errno(err, "cannot write %s", writer->path);
    return STATUS_OK;
}

static enum status flush(struct parquet_writer *writer, struct error *err)
{
    TRY(write_out(writer, buffer_bytes(&writer->pending), err));
    buffer_resize(&writer->pending, 0);
    return STATUS_OK;
}

static enum status append(struct parquet_writer *writer, struct bytes bytes, struct error *err)
{
    if (writer->pending.size + bytes.size > PENDING_BYTES)
        TRY(flush(writer, err));
    writer->size += (int64_t)bytes.size;
    if (bytes.size > PENDING_BYTES)
        return write_out(writer, bytes, err);
    buffer_add(&writer->pending, bytes.data, bytes.size);
    return STATUS_OK;
}

/* The source that is open. */
struct reading {
    const struct parquet_source *source;
    int file;
};

static void stop_reading(struct reading *reading)
{
    if (reading->source)
        close(reading->file);
    reading->source = NULL;
}

static enum status append_extent(struct parquet_writer *writer, struct reading *reading,
                                 const struct extent *extent, struct error *err)
{
    struct buffer *pending = &writer->pending;

    if (extent->source->content.data)
        return append(writer, bytes_of(extent->source->content.data + extent->offset, extent->size), err);
    if (reading->source != extent->source) {
        stop_reading(reading);
        TRY(files_open(extent->source->path, &reading->file, &(int64_t){0}, err));
        reading->source = extent->source;
    }
    for (size_t done = 0, step; done < extent->size; done += step) {
        if (pending->size >= PENDING_BYTES)
            TRY(flush(writer, err));
        step = MIN(extent->size - done, PENDING_BYTES);
        TRY(files_read_at(reading->file, extent->offset + (int64_t)done, buffer_reserve(pending, step), step,
                          err));
        buffer_resize(pending, pending->size + step);
    }
    writer->size += (int64_t)extent->size;
    return STATUS_OK;
}

static enum status append_pages(struct parquet_writer *writer, struct reading *reading,
                                const struct column_chunk *chunk, struct error *err)
{
    const struct extent *extents = (const void *)chunk->extents.data;
    size_t place = 0;

    TRY(append(writer, buffer_bytes(&chunk->dictionary), err));
    for (size_t i = 0; i < chunk->extents.size / sizeof *extents; place = extents[i++].place) {
        TRY(append(writer, bytes_of(chunk->own.data + place, extents[i].place - place), err));
        TRY(append_extent(writer, reading, &extents[i], err));
    }
    return append(writer, bytes_of(chunk->own.data + place, chunk->own.size - place), err);
}

static void begin_group(struct parquet_writer *writer, int64_t row_count)
{
    size_t count = writer->layout->column_count;

    *ARENA_PUSH(writer->arena, writer->groups, writer->group_count) = (struct written_group){
        writer->size, row_count, ARENA_ARRAY(writer->arena, struct column_chunk, count),
        ARENA_ARRAY(writer->arena, int64_t, count)};
    writer->row_count += row_count;
}

static enum status add_chunk(struct parquet_writer *writer, struct reading *reading, size_t column,
                             struct column_chunk *given, struct error *err)
{
    if (column == 0)
        begin_group(writer, given->index.row_count);
    struct written_group *group = &writer->groups[writer->group_count - 1];
    struct column_chunk *chunk = &group->chunks[column];

    *chunk = *given;
    *given = (struct column_chunk){0};
    group->data_offsets[column] = writer->size + (int64_t)chunk->dictionary.size;
    if (chunk->index.row_count != group->row_count)
        return error_set(err, STATUS_UNAVAILABLE, "the columns of a row group differ in their rows");
    TRY(append_pages(writer, reading, chunk, err));
    column_chunk_drop_pages(chunk);
    column_summary_add(&writer->summaries[column], writer->layout->columns[column].node, &chunk->summary);
    writer->column_bytes[column] += chunk->stored_bytes;
    if (writer->write_back && writer->size - writer->written_back >= WRITE_BACK_BYTES) {
        writer->written_back = writer->size;
        sync_file_range(writer->file, 0, writer->size - 2 * PENDING_BYTES, SYNC_FILE_RANGE_WRITE);
    }
    return STATUS_OK;
}

enum status parquet_writer_add(struct parquet_writer *writer, struct column_chunk *chunks, size_t first,
                               size_t end, struct error *err)
{
    struct reading reading = {0};
    enum status status = STATUS_OK;

    for (size_t column = first; column < end && status == STATUS_OK; column++)
        status = add_chunk(writer, &reading, column, &chunks[column - first], err);
    stop_reading(&reading);
    return status;
}

int64_t parquet_writer_finished_size(const struct parquet_writer *writer)
{
    struct buffer tail = {0};

    parquet_write_tail(&tail, writer);
    int64_t size = writer->size + (int64_t)tail.size;

    buffer_free(&tail);
    return size;
}

enum status parquet_writer_finish(struct parquet_writer *writer, struct error *err)
{
    struct buffer *tail = buffer_in(writer->arena);

    parquet_write_tail(tail, writer);
    TRY(append(writer, buffer_bytes(tail), err));
    return flush(writer, err);
}
