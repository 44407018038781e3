/* Joins one column of several slices into one chunk, by the cheapest way that reads as well as a rewrite. */
#pragma once

#include "base/cancel.h"
#include "formats/parquet/column_writer.h"

/* A row group to be written. */
struct spliced_group {
    const struct parquet_slice *slices;
    size_t slice_count;
    bool as_stored; /* it is one whole row group, whose chunks are copied wherever they can be */
};

/* One thread's memory, which is kept from chunk to chunk. It must not move. */
struct column_splicer {
    struct page_reader reader;
    struct column_writer writer;
    struct cancel *cancel;
    const struct parquet_source *culprit; /* what was being read at a failure */
};

/* `memory_bytes` is for the pages in the making, and `room` as in a column_writer. */
void column_splicer_init(struct column_splicer *splicer, const struct parquet_options *options,
                         size_t memory_bytes, _Atomic int64_t *room, struct cancel *cancel);
void column_splicer_free(struct column_splicer *splicer);

/* Fails as page_reader_visit() does. The caller frees the chunk in any case. */
enum status column_splice(struct column_splicer *splicer, const struct parquet_column *column,
                          const struct spliced_group *group, struct column_chunk *chunk,
                          struct error *err) MUST_CHECK;
