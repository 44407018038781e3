/* A new Parquet file, made of finished column chunks. The writer does not sync it. One thread at a time.
 *
 * The file is valid only after parquet_writer_finish(). Until then the writer keeps each chunk's statistics,
 * page index and bloom filter in memory, but not its pages. */
#pragma once

#include "formats/parquet/column_writer.h"

struct written_group {
    int64_t offset;
    int64_t row_count;
    struct column_chunk *chunks; /* without their pages */
    int64_t *data_offsets;       /* of each one's first data page */
};

struct parquet_writer {
    struct arena *arena;
    const char *path;
    const struct parquet_layout *layout;
    const struct parquet_options *options;
    bool write_back; /* the caller sets it for a file that is to be synced, so that the disk starts early */

    int file;
    int64_t size; /* with what waits in `pending` */
    int64_t written_back;
    struct buffer pending;

    int64_t row_count;
    struct written_group *groups;
    size_t group_count;
    struct column_summary *summaries; /* by column, as is the next */
    int64_t *column_bytes;
};

/* Creates or empties the file. The writer borrows its arguments, and is closed with the arena. */
enum status parquet_writer_open(struct arena *arena, const char *path, const struct parquet_layout *layout,
                                const struct parquet_options *options, struct parquet_writer **out,
                                struct error *err) MUST_CHECK;

/* Writes the chunks of the columns from `first` to `end`, and takes them over, so that they are then empty.
 * Columns come in their order, and the first begins a row group. */
enum status parquet_writer_add(struct parquet_writer *writer, struct column_chunk *chunks, size_t first,
                               size_t end, struct error *err) MUST_CHECK;

/* What the file's size would be if it were finished now. */
int64_t parquet_writer_finished_size(const struct parquet_writer *writer);

/* Writes the bloom filters, the page indexes and the footer. */
enum status parquet_writer_finish(struct parquet_writer *writer, struct error *err) MUST_CHECK;

/* footer_write.c: encodes all that follows the last row group. */
void parquet_write_tail(struct buffer *out, const struct parquet_writer *writer);
