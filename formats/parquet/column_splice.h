/* Joins one column of several slices into one chunk, by the cheapest way that reads as well as a rewrite.
 *
 *  - Where a dictionary makes the chunk smaller, it gets one merged dictionary, and the inputs' indices are
 *    renumbered. Once that dictionary is full, the remaining pages hold their values themselves.
 *  - Other columns get plain pages, or pages in a delta or split encoding that the column's inputs have. An
 *    input page is copied if it has the table's codec, and is either large or compressed about as well as a
 *    full page would be. The other pages are joined and compressed again.
 *  - Where an input's pages end within rows, the column gets new pages of whole rows, so that every chunk has
 *    an offset index.
 *
 * The encoding is chosen by measuring a sample (sample.h). With a delta or split encoding, a wrong choice
 * costs many times the bytes. So if the sample speaks against such an encoding, or the chunk comes out larger
 * than its inputs, the chunk is made both ways and the smaller one is kept. */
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

/* `memory_bytes` is for the pages that are being read and built. `room` is described in column_writer.h. */
void column_splicer_init(struct column_splicer *splicer, const struct parquet_options *options,
                         size_t memory_bytes, _Atomic int64_t *room, struct cancel *cancel);
void column_splicer_free(struct column_splicer *splicer);

/* Fails as page_reader_visit() does. The caller frees the chunk in any case. */
enum status column_splice(struct column_splicer *splicer, const struct parquet_column *column,
                          const struct spliced_group *group, struct column_chunk *chunk,
                          struct error *err) MUST_CHECK;
