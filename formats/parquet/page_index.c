#include "formats/parquet/page_index.h"

#include "formats/parquet/thrift.h"
#include "formats/parquet/thrift_ids.h"

enum {
    MAX_BOUND_BYTES = 64
};

enum boundary_order {
    UNORDERED,
    ASCENDING,
    DESCENDING,
};

struct place {
    int64_t bytes;
    int64_t first_row;
};

void column_summary_add(struct column_summary *sum, const struct parquet_node *leaf,
                        const struct column_summary *part)
{
    sum->entry_count += part->entry_count;
    sum->null_count += part->null_count;
    sum->nan_count += part->nan_count;
    bounds_add(&sum->bounds, leaf, &part->bounds);
}

void page_index_free(struct page_index *index)
{
    bounds_free(&index->last);
    buffer_free(&index->null_pages);
    buffer_free(&index->min_values);
    buffer_free(&index->max_values);
    buffer_free(&index->null_counts);
    buffer_free(&index->places);
}

static void note_order(struct page_index *index, const struct parquet_node *leaf, const struct buffer *last,
                       const struct buffer *next)
{
    int order = index->last.known ? bounds_compare(leaf, buffer_bytes(next), buffer_bytes(last)) : 0;

    index->rises |= order > 0;
    index->falls |= order < 0;
}

void page_index_add(struct page_index *index, const struct parquet_node *leaf,
                    const struct column_summary *page, size_t bytes, size_t row_count)
{
    bool only_nulls = page->null_count == page->entry_count;
    struct bounds stored = {0};

    buffer_add(&index->places, &(struct place){(int64_t)bytes, index->row_count}, sizeof(struct place));
    index->page_count++;
    index->row_count += (int64_t)row_count;
    bounds_for_storing(&page->bounds, leaf, MAX_BOUND_BYTES, &stored);
    /* Engines put NaN above all numbers, and would skip it by bounds that leave it out. */
    index->lacks_bounds |= page->nan_count > 0 || (!only_nulls && !stored.known);
    buffer_add_byte(&index->null_pages, only_nulls ? WIRE_TRUE : WIRE_FALSE);
    thrift_write_bytes(&index->min_values, buffer_bytes(&stored.least));
    thrift_write_bytes(&index->max_values, buffer_bytes(&stored.greatest));
    buffer_add_zigzag(&index->null_counts, page->null_count);
    if (stored.known) {
        note_order(index, leaf, &index->last.least, &stored.least);
        note_order(index, leaf, &index->last.greatest, &stored.greatest);
    }
    bounds_free(stored.known ? &index->last : &stored);
    if (stored.known)
        index->last = stored;
}

static void put_items(struct thrift_struct *to, int id, enum wire_type type, size_t count,
                      const struct buffer *items)
{
    thrift_put_list(to, id, type, count);
    buffer_add(to->out, items->data, items->size);
}

static enum boundary_order boundary_order_of(const struct page_index *index)
{
    if (!index->falls)
        return ASCENDING;
    return index->rises ? UNORDERED : DESCENDING;
}

void page_index_write_bounds(struct buffer *out, const struct page_index *index)
{
    struct thrift_struct bounds = {out, 0};

    if (index->lacks_bounds)
        return;
    put_items(&bounds, COLUMN_INDEX_NULL_PAGES, WIRE_TRUE, index->page_count, &index->null_pages);
    put_items(&bounds, COLUMN_INDEX_MIN_VALUES, WIRE_BINARY, index->page_count, &index->min_values);
    put_items(&bounds, COLUMN_INDEX_MAX_VALUES, WIRE_BINARY, index->page_count, &index->max_values);
    thrift_put_int32(&bounds, COLUMN_INDEX_BOUNDARY_ORDER, boundary_order_of(index));
    put_items(&bounds, COLUMN_INDEX_NULL_COUNTS, WIRE_I64, index->page_count, &index->null_counts);
    thrift_write_stop(out);
}

void page_index_write_offsets(struct buffer *out, const struct page_index *index, int64_t first_page_offset)
{
    const struct place *places = (const void *)index->places.data;
    int64_t offset = first_page_offset;

    thrift_put_list(&(struct thrift_struct){out, 0}, OFFSET_INDEX_PAGE_LOCATIONS, WIRE_STRUCT,
                    index->page_count);
    for (size_t i = 0; i < index->page_count; offset += places[i++].bytes) {
        struct thrift_struct location = {out, 0};

        thrift_put_int64(&location, LOCATION_OFFSET, offset);
        thrift_put_int32(&location, LOCATION_COMPRESSED_SIZE, places[i].bytes);
        thrift_put_int64(&location, LOCATION_FIRST_ROW_INDEX, places[i].first_row);
        thrift_write_stop(out);
    }
    thrift_write_stop(out);
}
