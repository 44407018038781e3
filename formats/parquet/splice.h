/* Writes rows of other files into a new one, page by page and on several threads. */
#pragma once

#include "formats/parquet/column_splice.h"
#include "formats/parquet/writer.h"

struct splice {
    struct parquet_writer *writer;
    size_t threads; /* at most; as many run as the memory allows */
    int64_t memory_bytes;
    int64_t reading_bytes; /* unless 0, what a reader of all columns may have to hold of a joined row group */
    struct cancel *cancel;
    const struct parquet_source *culprit; /* after a failure to read, the file */
};

/* Joins the slices into row groups of the writer's size. A row group that is large already stays as it is,
 * and comes before smaller ones that still wait for company. `growth` is the bytes expected for each byte
 * read. STATUS_CORRUPT for a damaged input, and STATUS_UNSUPPORTED for one that it cannot handle exactly. */
enum status parquet_splice(struct splice *splice, const struct parquet_slice *slices, size_t count,
                           double growth, struct error *err) MUST_CHECK;

/* Likewise, but every row group of the source stays as it is. */
enum status parquet_splice_whole(struct splice *splice, const struct parquet_source *source,
                                 struct error *err) MUST_CHECK;

/* Keeps the order of the source's rows, and chooses each column's encoding anew. Adjacent row groups are
 * joined while they have no more than `max_group_bytes` in the source. */
enum status parquet_splice_in_order(struct splice *splice, const struct parquet_source *source,
                                    int64_t max_group_bytes, struct error *err) MUST_CHECK;
