#include "formats/iceberg/write_options.h"

#include "formats/iceberg/properties.h"

#include <stdlib.h>
#include <strings.h>

#define PREFIX "write.parquet."

enum {
    MAX_PAGE_BYTES = 4 * MIB, /* a larger setting is lowered to this, which bounds a writer's memory */
    MAX_PAGE_ROWS = 1 << 18,
    MAX_BLOOM_FILTER_BYTES = 128 * MIB,
};

static const struct {
    const char *property;
    const char *name;
    enum parquet_codec codec;
} codecs[] = {
    {"zstd", "zstd", PARQUET_ZSTD},
    {"gzip", "gzip", PARQUET_GZIP},
    {"snappy", "snappy", PARQUET_SNAPPY},
    {"brotli", "brotli", PARQUET_BROTLI},
    {"lz4", "lz4_raw", PARQUET_LZ4_RAW},
    {"lz4_raw", "lz4_raw", PARQUET_LZ4_RAW},
    {"uncompressed", "uncompressed", PARQUET_UNCOMPRESSED},
    {"none", "uncompressed", PARQUET_UNCOMPRESSED},
};

static void read_codec(const struct table *table, struct write_options *options)
{
    const char *codec = property_text(table, PREFIX "compression-codec", "zstd");

    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        if (strcasecmp(codec, codecs[i].property) == 0) {
            options->codec = codecs[i].name;
            options->parquet.codec = codecs[i].codec;
        }
    }
    if (options->parquet.codec == PARQUET_ZSTD)
        options->parquet.zstd_level =
            property_number(table, PREFIX "compression-level", options->parquet.zstd_level);
}

/* The defaults are Java's. */
static void read_sizes(const struct table *table, struct parquet_options *options)
{
    const struct {
        const char *key;
        int64_t *value;
        int64_t fallback, max;
    } sizes[] = {
        {PREFIX "row-group-size-bytes", &options->row_group_bytes, 128 * MIB, INT64_MAX},
        {PREFIX "page-size-bytes", &options->page_bytes, MIB, MAX_PAGE_BYTES},
        {PREFIX "page-row-limit", &options->page_rows, 20000, MAX_PAGE_ROWS},
        {PREFIX "dict-size-bytes", &options->dictionary_bytes, 2 * MIB, MAX_PAGE_BYTES},
        {PREFIX "bloom-filter-max-bytes", &options->bloom_filter_bytes, MIB, MAX_BLOOM_FILTER_BYTES},
    };

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        *sizes[i].value = MIN(property_number(table, sizes[i].key, sizes[i].fallback), sizes[i].max);
}

static double bloom_error_rate(struct arena *arena, const struct table *table, const struct field *field)
{
    const char *key = arena_printf(arena, PREFIX "bloom-filter-enabled.column.%s", field->full_name);

    if (strcasecmp(table_property(table, key, ""), "true") != 0 || field->type.kind == TYPE_BOOLEAN)
        return 0;
    key = arena_printf(arena, PREFIX "bloom-filter-fpp.column.%s", field->full_name);
    return strtod(property_text(table, key, "0.01"), NULL);
}

struct write_options write_options_of(struct arena *arena, const struct table *table)
{
    const struct schema *schema = table->schema;
    struct write_options options = {.parquet.zstd_level = 3,
                                    .modes = metrics_modes(arena, table),
                                    .bloom_error_rates = ARENA_ARRAY(arena, double, schema->all_count)};

    read_codec(table, &options);
    read_sizes(table, &options.parquet);
    for (size_t i = 0; i < schema->all_count; i++)
        options.bloom_error_rates[i] = bloom_error_rate(arena, table, schema->all[i]);
    return options;
}
