/* A column chunk's page index (parquet.thrift, ColumnIndex and OffsetIndex). It starts zeroed. */
#pragma once

#include "formats/parquet/bounds.h"

/* What is known of a page, or of all the pages of a chunk or file. */
struct column_summary {
    int64_t entry_count;
    int64_t null_count;
    int64_t nan_count;
    struct bounds bounds;
};

void column_summary_add(struct column_summary *sum, const struct parquet_node *leaf,
                        const struct column_summary *part);

struct page_index {
    size_t page_count;
    int64_t row_count;
    bool lacks_bounds; /* then there are only offsets */
    bool rises, falls; /* whether a bound ever does so from one page to the next */
    struct bounds last;
    struct buffer null_pages, min_values, max_values, null_counts; /* the items of those lists, encoded */
    struct buffer places;
};

void page_index_free(struct page_index *index);

/* The page holds whole rows. `bytes` counts its header too. */
void page_index_add(struct page_index *index, const struct parquet_node *leaf,
                    const struct column_summary *page, size_t bytes, size_t row_count);

/* The first writes nothing where the chunk lacks bounds. */
void page_index_write_bounds(struct buffer *out, const struct page_index *index);
void page_index_write_offsets(struct buffer *out, const struct page_index *index, int64_t first_page_offset);
