#include "formats/iceberg/properties.h"

#include "base/text.h"
#include "base/units.h"
#include "formats/iceberg/metrics_mode.h"
#include "formats/iceberg/name_mapping.h"

#include <stdlib.h>
#include <strings.h>

#define PARQUET "write.parquet."
#define PARQUET_CODEC PARQUET "compression-codec"
#define PARQUET_LEVEL PARQUET "compression-level"
#define BLOOM_RATE PARQUET "bloom-filter-fpp.column."
#define METRICS "write.metadata.metrics."
#define COLUMN_METRICS METRICS "column."

enum kind {
    KIND_NUMBER,
    KIND_BYTES, /* DuckDB also writes these with a unit */
    KIND_LEVEL, /* for gzip, Java takes names */
    KIND_RATE,
    KIND_PARQUET_CODEC,
    KIND_AVRO_CODEC,
    KIND_METRICS_MODE, /* Java ignores a bad one */
    KIND_NAME_MAPPING,
};

struct rule {
    const char *key; /* or its start, where that ends with a dot */
    enum kind kind;
    enum property_use use;
    int64_t min, max;
};

static const struct rule rules[] = {
    {PARQUET_CODEC, KIND_PARQUET_CODEC, PROPERTY_FOR_DATA_FILES, 0, 0},
    {PARQUET_LEVEL, KIND_LEVEL, PROPERTY_FOR_DATA_FILES, -131072, 22},
    {PARQUET "row-group-size-bytes", KIND_BYTES, PROPERTY_FOR_DATA_FILES, 1, INT64_MAX},
    {PARQUET "page-size-bytes", KIND_BYTES, PROPERTY_FOR_DATA_FILES, 1, INT64_MAX},
    {PARQUET "page-row-limit", KIND_NUMBER, PROPERTY_FOR_DATA_FILES, 1, INT64_MAX},
    {PARQUET "dict-size-bytes", KIND_BYTES, PROPERTY_FOR_DATA_FILES, 1, INT64_MAX},
    {PARQUET "bloom-filter-max-bytes", KIND_BYTES, PROPERTY_FOR_DATA_FILES, 1, INT64_MAX},
    {BLOOM_RATE, KIND_RATE, PROPERTY_FOR_DATA_FILES, 0, 0},
    {METRICS "default", KIND_METRICS_MODE, PROPERTY_FOR_DATA_FILES, 0, 0},
    {COLUMN_METRICS, KIND_METRICS_MODE, PROPERTY_FOR_DATA_FILES, 0, 0},
    {METRICS "max-inferred-column-defaults", KIND_NUMBER, PROPERTY_FOR_DATA_FILES, 0, INT32_MAX},
    {NAME_MAPPING_PROPERTY, KIND_NAME_MAPPING, PROPERTY_FOR_DATA_FILES, 0, 0},
    {"write.manifest.compression-codec", KIND_AVRO_CODEC, PROPERTY_FOR_MANIFESTS, 0, 0},
    {"commit.manifest.target-size-bytes", KIND_BYTES, PROPERTY_FOR_MANIFESTS, 1, INT64_MAX},
    {"commit.retry.num-retries", KIND_NUMBER, PROPERTY_FOR_COMMITS, 0, INT32_MAX},
    {"commit.retry.min-wait-ms", KIND_NUMBER, PROPERTY_FOR_COMMITS, 0, INT32_MAX},
    {"commit.retry.max-wait-ms", KIND_NUMBER, PROPERTY_FOR_COMMITS, 0, INT32_MAX},
    {"commit.retry.total-timeout-ms", KIND_NUMBER, PROPERTY_FOR_COMMITS, 0, INT64_MAX},
    {"history.expire.max-ref-age-ms", KIND_NUMBER, PROPERTY_FOR_EXPIRY, 1, INT64_MAX},
    {"write.metadata.previous-versions-max", KIND_NUMBER, PROPERTY_UNUSED, INT32_MIN, INT32_MAX},
};

static const struct rule *rule_of(const char *key)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (text_ends_with(rule->key, ".") ? text_starts_with(key, rule->key) : text_equal(key, rule->key))
            return rule;
    }
    return NULL;
}

enum property_use property_use_of(const char *key)
{
    const struct rule *rule = rule_of(key);

    return rule ? rule->use : PROPERTY_UNUSED;
}

static bool has_bloom_filter(const struct table *table, const char *column)
{
    struct arena arena = {0};
    const char *key = arena_printf(&arena, PARQUET "bloom-filter-enabled.column.%s", column);
    bool enabled = strcasecmp(table_property(table, key, ""), "true") == 0;

    arena_release(&arena);
    return enabled;
}

static bool has_column(const struct table *table, const char *name)
{
    return table->schema && schema_field_named(table->schema, name);
}

bool property_is_in_effect(const struct table *table, const char *key)
{
    if (text_equal(key, PARQUET_LEVEL))
        return strcasecmp(table_property(table, PARQUET_CODEC, "zstd"), "zstd") == 0;
    if (text_starts_with(key, BLOOM_RATE))
        return has_column(table, key + strlen(BLOOM_RATE)) &&
               has_bloom_filter(table, key + strlen(BLOOM_RATE));
    return !text_starts_with(key, COLUMN_METRICS) || has_column(table, key + strlen(COLUMN_METRICS));
}

static enum status parse_number(const struct rule *rule, const char *text, int64_t *number, struct error *err)
{
    if (rule->kind == KIND_BYTES && units_parse_size(text, number, err) == STATUS_OK && *number >= rule->min)
        return STATUS_OK;
    return units_parse_count(text, rule->min, rule->max, number, err);
}

static enum status check_word(const char *text, const char *const *words, const char *choice,
                              struct error *err)
{
    for (; *words; words++) {
        if (strcasecmp(text, *words) == 0)
            return STATUS_OK;
    }
    return error_set(err, STATUS_INVALID, "\"%s\" is not %s", text, choice);
}

static enum status check_rate(const char *text, struct error *err)
{
    char *end;
    double rate = strtod(text, &end);

    if (*end || !(rate > 0 && rate < 1))
        return error_set(err, STATUS_INVALID, "\"%s\" is not a number between 0 and 1", text);
    return STATUS_OK;
}

/* Running out of memory does not make the mapping invalid. */
static enum status check_name_mapping(const char *text, struct error *err)
{
    struct arena arena = {0};
    const struct json *mapping;
    enum status status = name_mapping_parse(&arena, text, &mapping, err);

    arena_release(&arena);
    return status == STATUS_INVALID ? status : STATUS_OK;
}

static enum status check(const struct rule *rule, const char *text, struct error *err)
{
    static const char *const parquet_codecs[] = {"zstd",    "gzip",         "snappy", "brotli", "lz4",
                                                 "lz4_raw", "uncompressed", "none",   NULL};
    static const char *const avro_codecs[] = {"gzip", "zstd", "snappy", "uncompressed", NULL};

    switch (rule->kind) {
    case KIND_RATE:
        return check_rate(text, err);
    case KIND_PARQUET_CODEC:
        return check_word(text, parquet_codecs, "zstd, gzip, snappy, brotli, lz4 or uncompressed", err);
    case KIND_AVRO_CODEC:
        return check_word(text, avro_codecs, "gzip, zstd, snappy or uncompressed", err);
    case KIND_NAME_MAPPING:
        return check_name_mapping(text, err);
    case KIND_METRICS_MODE:
        return metrics_mode_parse(text, &(struct metrics_mode){0}, err);
    default:
        return parse_number(rule, text, &(int64_t){0}, err);
    }
}

enum status property_check(const char *key, const char *value, struct error *err)
{
    const struct rule *rule = rule_of(key);

    if (rule)
        TRY_IN(check(rule, value, err), "%s", key);
    return STATUS_OK;
}

static bool suits_an_engine(const struct rule *rule, const char *text)
{
    switch (rule->kind) {
    case KIND_NUMBER:
    case KIND_BYTES:
        return text_to_int64(text + (*text == '+'), &(int64_t){0});
    case KIND_PARQUET_CODEC:
        return strcasecmp(text, "lzo") == 0;
    case KIND_AVRO_CODEC:
    case KIND_NAME_MAPPING:
        return false;
    default:
        return true;
    }
}

enum status property_check_for_engines(const char *key, const char *value, struct error *err)
{
    const struct rule *rule = rule_of(key);

    return rule && suits_an_engine(rule, value) ? STATUS_OK : property_check(key, value, err);
}

const char *property_text(const struct table *table, const char *key, const char *fallback)
{
    const char *text = table_property(table, key, NULL);
    struct error err;

    return text && property_check(key, text, &err) == STATUS_OK ? text : fallback;
}

int64_t property_number(const struct table *table, const char *key, int64_t fallback)
{
    const char *text = table_property(table, key, NULL);
    const struct rule *rule = text ? rule_of(key) : NULL;
    struct error err;
    int64_t number;

    return rule && parse_number(rule, text, &number, &err) == STATUS_OK ? number : fallback;
}
