/* The splice: writes rows of other Parquet files into a new one, page by page and on several threads.
 *
 * Files are joined by their leaf columns, so nested types need nothing special. Each column of each new row
 * group is a task. Tasks run on as many threads as can each have 32 MB of the memory, or up to 72 MB where
 * the chunks are large. Copied pages stay in their files until their row group is written.
 *
 * What becomes of the inputs' row groups:
 *  - One of half the table's row group size or more becomes a row group of its own, with its pages copied. If
 *    it has more than 1.5 times that size, it is cut into equal parts.
 *  - Smaller ones are joined into row groups of the table's size. These have at most about a million rows,
 *    since readers divide a file among their threads by row groups. They are shorter still where the rows are
 *    so wide that a query could not read them.
 *
 * column_splice.h tells what becomes of each column.
 *
 * Statistics, page indexes and bloom filters are computed from the values, and never taken from an input's
 * footer. So every page is decompressed, even one that is copied. That costs a fraction of compressing it,
 * and finds damage before it reaches a larger file. In format v3 the splice also fills in the row lineage
 * columns; see `struct numbering`. */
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
 * so it may be written before smaller ones that came earlier. `growth` is the number of bytes expected in the
 * output for each byte read. STATUS_CORRUPT for a damaged input, and STATUS_UNSUPPORTED for one that it
 * cannot handle exactly. */
enum status parquet_splice(struct splice *splice, const struct parquet_slice *slices, size_t count,
                           double growth, struct error *err) MUST_CHECK;

/* Likewise, but every row group of the source stays as it is. */
enum status parquet_splice_whole(struct splice *splice, const struct parquet_source *source,
                                 struct error *err) MUST_CHECK;

/* Keeps the order of the source's rows, and chooses each column's encoding anew. Adjacent row groups are
 * joined while they have no more than `max_group_bytes` in the source. */
enum status parquet_splice_in_order(struct splice *splice, const struct parquet_source *source,
                                    int64_t max_group_bytes, struct error *err) MUST_CHECK;
