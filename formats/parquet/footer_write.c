/* Encoding a new file's bloom filters, page indexes and footer (parquet.thrift, FileMetaData). */
#include "formats/parquet/writer.h"

#include "formats/parquet/bloom.h"
#include "formats/parquet/schema.h"
#include "formats/parquet/thrift_ids.h"

/* In the form that Java's reader parses. */
#define CREATED_BY "sinter version " SINTER_VERSION " (build " SINTER_VERSION ")"

enum {
    MAX_BOUND_BYTES = 256
};

/* The things that lie between the row groups and the footer, in their order. */
enum section {
    BLOOM_FILTER,
    BOUNDS_INDEX,
    OFFSET_INDEX,
    SECTION_COUNT,
};

struct span {
    int64_t offset, size;
};

typedef struct span section_spans[SECTION_COUNT];

static void put_span(struct thrift_struct *to, int id, struct span span)
{
    if (span.size == 0)
        return;
    thrift_put_int64(to, id, span.offset);
    thrift_put_int32(to, id + 1, span.size);
}

/* A chunk with a NaN gets no bounds. Engines order NaN above all numbers, and would skip the chunk by bounds
 * that leave it out. */
static void put_statistics(struct thrift_struct *to, const struct parquet_node *leaf,
                           const struct column_summary *summary)
{
    struct thrift_struct statistics = thrift_put_struct(to, METADATA_STATISTICS);
    struct bounds stored = {0};

    bounds_for_storing(&summary->bounds, leaf, MAX_BOUND_BYTES, &stored);
    thrift_put_int64(&statistics, STATISTICS_NULL_COUNT, summary->null_count);
    if (stored.known && summary->nan_count == 0) {
        thrift_put_bytes(&statistics, STATISTICS_MAX, buffer_bytes(&stored.greatest));
        thrift_put_bytes(&statistics, STATISTICS_MIN, buffer_bytes(&stored.least));
        thrift_put_bool(&statistics, STATISTICS_IS_MAX_EXACT,
                        summary->bounds.greatest.size <= MAX_BOUND_BYTES);
        thrift_put_bool(&statistics, STATISTICS_IS_MIN_EXACT, summary->bounds.least.size <= MAX_BOUND_BYTES);
    }
    if (leaf->physical == PARQUET_FLOAT || leaf->physical == PARQUET_DOUBLE)
        thrift_put_int64(&statistics, STATISTICS_NAN_COUNT, summary->nan_count);
    thrift_write_stop(to->out);
    bounds_free(&stored);
}

/* Levels are in RLE. */
static void put_encodings(struct thrift_struct *to, const struct column_chunk *chunk)
{
    unsigned used = encoding_bit(ENCODING_RLE);

    for (size_t type = 0; type < COUNT_OF(chunk->page_counts); type++) {
        for (int encoding = 0; encoding < ENCODING_COUNT; encoding++) {
            if (chunk->page_counts[type][encoding] > 0)
                used |= encoding_bit(encoding);
        }
    }
    thrift_put_list(to, METADATA_ENCODINGS, WIRE_I32, (size_t)__builtin_popcount(used));
    for (; used; used &= used - 1)
        buffer_add_zigzag(to->out, __builtin_ctz(used));
}

/* By these a reader knows whether the dictionary has every value. */
static void put_page_counts(struct thrift_struct *to, const struct column_chunk *chunk)
{
    static const enum page_type types[] = {PAGE_DICTIONARY, PAGE_DATA, PAGE_DATA_V2};
    struct buffer items = {0};
    size_t count = 0;

    for (const enum page_type *type = types; type < types + COUNT_OF(types); type++) {
        for (int encoding = 0; encoding < ENCODING_COUNT; encoding++) {
            struct thrift_struct item = {&items, 0};

            if (chunk->page_counts[*type][encoding] == 0)
                continue;
            thrift_put_int32(&item, ENCODING_STATS_PAGE_TYPE, *type);
            thrift_put_int32(&item, ENCODING_STATS_ENCODING, encoding);
            thrift_put_int32(&item, ENCODING_STATS_COUNT, chunk->page_counts[*type][encoding]);
            thrift_write_stop(&items);
            count++;
        }
    }
    thrift_put_list(to, METADATA_ENCODING_STATS, WIRE_STRUCT, count);
    buffer_add(to->out, items.data, items.size);
    buffer_free(&items);
}

static void write_chunk(struct buffer *out, const struct parquet_writer *writer,
                        const struct written_group *group, size_t place, int64_t offset,
                        const section_spans spans)
{
    const struct parquet_column *column = &writer->layout->columns[place];
    const struct column_chunk *chunk = &group->chunks[place];
    struct thrift_struct outer = {out, 0};

    thrift_put_int64(&outer, CHUNK_FILE_OFFSET, 0);
    struct thrift_struct metadata = thrift_put_struct(&outer, CHUNK_METADATA);

    thrift_put_int32(&metadata, METADATA_TYPE, column->node->physical);
    put_encodings(&metadata, chunk);
    thrift_put_list(&metadata, METADATA_PATH_IN_SCHEMA, WIRE_BINARY, column->depth);
    for (size_t i = 0; i < column->depth; i++)
        thrift_write_bytes(out, bytes_of_text(column->path[i]));
    thrift_put_int32(&metadata, METADATA_CODEC, writer->options->codec);
    thrift_put_int64(&metadata, METADATA_NUM_VALUES, chunk->summary.entry_count);
    thrift_put_int64(&metadata, METADATA_TOTAL_UNCOMPRESSED_SIZE, chunk->plain_bytes);
    thrift_put_int64(&metadata, METADATA_TOTAL_COMPRESSED_SIZE, chunk->stored_bytes);
    thrift_put_int64(&metadata, METADATA_DATA_PAGE_OFFSET, group->data_offsets[place]);
    if (offset < group->data_offsets[place])
        thrift_put_int64(&metadata, METADATA_DICTIONARY_PAGE_OFFSET, offset);
    put_statistics(&metadata, column->node, &chunk->summary);
    put_page_counts(&metadata, chunk);
    put_span(&metadata, METADATA_BLOOM_FILTER_OFFSET, spans[BLOOM_FILTER]);
    thrift_write_stop(out);
    put_span(&outer, CHUNK_OFFSET_INDEX_OFFSET, spans[OFFSET_INDEX]);
    put_span(&outer, CHUNK_COLUMN_INDEX_OFFSET, spans[BOUNDS_INDEX]);
    thrift_write_stop(out);
}

static void write_row_group(struct buffer *out, const struct parquet_writer *writer,
                            const struct written_group *group, section_spans *spans)
{
    struct thrift_struct fields = {out, 0};
    int64_t stored_bytes = 0, plain_bytes = 0;

    thrift_put_list(&fields, GROUP_COLUMNS, WIRE_STRUCT, writer->layout->column_count);
    for (size_t i = 0; i < writer->layout->column_count; i++) {
        write_chunk(out, writer, group, i, group->offset + stored_bytes, spans[i]);
        stored_bytes += group->chunks[i].stored_bytes;
        plain_bytes += group->chunks[i].plain_bytes;
    }
    thrift_put_int64(&fields, GROUP_TOTAL_BYTE_SIZE, plain_bytes);
    thrift_put_int64(&fields, GROUP_NUM_ROWS, group->row_count);
    thrift_put_int64(&fields, GROUP_FILE_OFFSET, group->offset);
    thrift_put_int64(&fields, GROUP_TOTAL_COMPRESSED_SIZE, stored_bytes);
    thrift_write_stop(out);
}

static section_spans *write_sections(struct buffer *out, const struct parquet_writer *writer)
{
    size_t columns = writer->layout->column_count;
    section_spans *spans = ARENA_ARRAY(writer->arena, section_spans, writer->group_count * columns);

    for (enum section section = 0; section < SECTION_COUNT; section++) {
        for (size_t i = 0; i < writer->group_count * columns; i++) {
            const struct written_group *group = &writer->groups[i / columns];
            const struct column_chunk *chunk = &group->chunks[i % columns];
            size_t start = out->size;

            if (section == BLOOM_FILTER && chunk->bloom_filter.size > 0)
                bloom_write(out, &chunk->bloom_filter);
            else if (section == BOUNDS_INDEX)
                page_index_write_bounds(out, &chunk->index);
            else if (section == OFFSET_INDEX)
                page_index_write_offsets(out, &chunk->index, group->data_offsets[i % columns]);
            spans[i][section] = (struct span){writer->size + (int64_t)start, (int64_t)(out->size - start)};
        }
    }
    return spans;
}

void parquet_write_tail(struct buffer *out, const struct parquet_writer *writer)
{
    size_t columns = writer->layout->column_count;
    section_spans *spans = write_sections(out, writer);
    struct thrift_struct footer = {out, 0};
    size_t start = out->size;

    thrift_put_int32(&footer, FILE_VERSION, 1);
    parquet_write_schema(&footer, writer->layout->root);
    thrift_put_int64(&footer, FILE_NUM_ROWS, writer->row_count);
    thrift_put_list(&footer, FILE_ROW_GROUPS, WIRE_STRUCT, writer->group_count);
    for (size_t i = 0; i < writer->group_count; i++)
        write_row_group(out, writer, &writer->groups[i], spans + i * columns);
    thrift_put_bytes(&footer, FILE_CREATED_BY, bytes_of_text(CREATED_BY));
    /* Each column is in its type's own order; without that, readers ignore the bounds. */
    thrift_put_list(&footer, FILE_COLUMN_ORDERS, WIRE_STRUCT, columns);
    for (size_t i = 0; i < columns; i++) {
        thrift_write_stop(thrift_put_struct(&(struct thrift_struct){out, 0}, ORDER_BY_TYPE).out);
        thrift_write_stop(out);
    }
    thrift_write_stop(out);
    buffer_add_le(out, out->size - start, sizeof(uint32_t));
    buffer_add_text(out, PARQUET_MAGIC);
}
