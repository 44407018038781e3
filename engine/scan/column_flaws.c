#include "engine/scan/column_flaws.h"

#include "base/clock.h"
#include "base/map.h"
#include "engine/duckdb/duck.h"
#include "formats/parquet/encoders.h"
#include "formats/parquet/page_header.h"
#include "formats/parquet/statistics.h"
#include "formats/parquet/value_search.h"
#include "storage/storage.h"

#include <stdatomic.h>

enum {
    JULIAN_DAY_OF_1970 = 2440588,
    NANOS_PER_MICRO = 1000,
    MICROS_PER_MILLI = 1000,

    CACHE_SLOTS = 1 << 16,
};

#define PAGE_FLAWS ((uint64_t)(FLAW_NANOSECONDS | FLAW_RANGE))
#define MICROS_PER_DAY (DAY_MS * MICROS_PER_MILLI)

/* What the pages of recently checked columns showed. Each slot is one atomic word, so there is no lock: a
 * hash of the file and the column, with the flaws in place of its PAGE_FLAWS bits. */
static _Atomic uint64_t cache[CACHE_SLOTS];

struct range {
    int64_t min, max;
};

static struct range range_of_bits(int bits, bool is_unsigned)
{
    int64_t half = INT64_C(1) << (bits - 1);

    return is_unsigned ? (struct range){0, 2 * half - 1} : (struct range){-half, half - 1};
}

/* Gives the range of values that DuckDB reads exactly, or false if it does so for every value that the column
 * can store. An unsigned value beyond the signed range is outside it, since Java refuses it or reads it as
 * negative. */
static bool has_exact_range(const struct parquet_node *leaf, struct range *range)
{
    bool is_decimal = leaf->meaning == MEANS_DECIMAL;

    if (leaf->physical != PARQUET_INT32 && leaf->physical != PARQUET_INT64)
        return false;
    if (leaf->meaning == MEANS_INTEGER && (leaf->bits == 8 || leaf->bits == 16))
        *range = range_of_bits(leaf->bits, leaf->is_unsigned);
    else if (parquet_is_wide_unsigned(leaf))
        *range = (struct range){0, leaf->physical == PARQUET_INT32 ? INT32_MAX : INT64_MAX};
    else if (is_decimal && leaf->precision <= DUCK_INT16_DIGITS)
        *range = range_of_bits(16, false);
    else if (is_decimal && leaf->precision <= DUCK_INT32_DIGITS && leaf->physical == PARQUET_INT64)
        *range = range_of_bits(32, false);
    else if (leaf->meaning == MEANS_TIME && leaf->in_utc && !leaf->in_nanos)
        *range = (struct range){0, leaf->in_millis ? DAY_MS : MICROS_PER_DAY};
    else if (leaf->meaning == MEANS_TIMESTAMP && leaf->in_millis)
        *range = (struct range){INT64_MIN / MICROS_PER_MILLI, INT64_MAX / MICROS_PER_MILLI};
    else
        return false;
    return true;
}

struct findings {
    struct range range;
    uint8_t flaws;
};

static void check_integers(void *context, const struct values *values)
{
    struct findings *findings = context;

    for (size_t i = 0; i < values->count; i++) {
        uint64_t bits = bytes_read_le(values->data + i * values->width, values->width);
        int64_t number = values->width == sizeof(int32_t) ? (int32_t)bits : (int64_t)bits;

        if (number < findings->range.min || number > findings->range.max)
            findings->flaws |= FLAW_RANGE;
    }
}

/* An INT96 is the nanoseconds of a day, and then its Julian day. Spark writes a negative day for the years
 * before 4713 BC and, by an overflow, for those after 287,000 or so. Readers disagree on what that means. */
static void check_int96(void *context, const struct values *values)
{
    struct findings *findings = context;

    for (size_t i = 0; i < values->count; i++) {
        const uint8_t *value = values->data + i * values->width;
        int64_t nanos, micros;
        int32_t day;

        memcpy(&nanos, value, sizeof nanos);
        memcpy(&day, value + sizeof nanos, sizeof day);
        if (day < 0 || __builtin_mul_overflow((int64_t)day - JULIAN_DAY_OF_1970, MICROS_PER_DAY, &micros) ||
            __builtin_add_overflow(micros, nanos / NANOS_PER_MICRO, &micros))
            findings->flaws |= FLAW_RANGE;
        if (nanos % NANOS_PER_MICRO != 0)
            findings->flaws |= FLAW_NANOSECONDS;
    }
}

enum status column_flaws_in_pages(struct arena *arena, const char *uri, const char *path,
                                  struct parquet_footer *footer, size_t leaf, uint8_t *flaws,
                                  struct error *err)
{
    const struct parquet_node *node = footer->leaves[leaf];
    struct findings findings = {0};
    struct file_stamp stamp;

    TRY(storage_stat(storage_default(), path, &stamp, err));
    uint64_t hash = hash_bytes(bytes_of(&stamp, sizeof stamp), hash_bytes(bytes_of_text(uri), leaf));
    _Atomic uint64_t *slot = &cache[hash % CACHE_SLOTS];
    uint64_t key = hash_bytes(footer->encoded, hash) & ~PAGE_FLAWS, cached = *slot;

    if ((cached & ~PAGE_FLAWS) != key) {
        values_visitor *check = has_exact_range(node, &findings.range) ? check_integers : check_int96;

        TRY_IN(parquet_visit_values(arena, path, footer, leaf, check, &findings, err), "column %s",
               node->name);
        *slot = cached = key | findings.flaws;
    }
    *flaws |= cached & PAGE_FLAWS;
    return STATUS_OK;
}

/* DuckDB looks a binary value up by its escaped text, and a zero by one of its two signs. */
static bool misreads_bloom_filter(const struct parquet_node *leaf)
{
    return (parquet_is_bytes(leaf) && parquet_is_opaque(leaf)) || parquet_is_real(leaf);
}

static bool lacks_decoder(const struct parquet_node *leaf, const struct parquet_chunk *chunk)
{
    bool has_bit_packed = chunk->encodings & encoding_bit(ENCODING_BIT_PACKED);
    bool has_rle = chunk->encodings & encoding_bit(ENCODING_RLE);
    bool has_byte_split = chunk->encodings & encoding_bit(ENCODING_BYTE_SPLIT);
    /* Writers also list BIT_PACKED for the levels that a column does not have. */
    bool has_packed_levels = leaf->has_levels && has_bit_packed && !has_rle;
    bool splits_other_than_reals = has_byte_split && !parquet_is_real(leaf);

    return chunk->codec == PARQUET_LZ4_HADOOP || has_packed_levels || splits_other_than_reals;
}

uint8_t *column_flaws_in_footer(struct arena *arena, const struct parquet_footer *footer)
{
    const struct leaf_statistics *statistics = parquet_read_statistics(arena, footer);
    uint8_t *flaws = ARENA_ARRAY(arena, uint8_t, footer->leaf_count);

    for (size_t i = 0; i < footer->leaf_count; i++) {
        const struct parquet_node *leaf = footer->leaves[i];
        struct range range;
        bool may_leave_range = has_exact_range(leaf, &range) &&
                               (statistics[i].least < range.min || statistics[i].greatest > range.max);

        if (may_leave_range || leaf->physical == PARQUET_INT96)
            flaws[i] |= FLAW_UNCHECKED;
        bool has_misread_filter = statistics[i].has_bloom_filter && misreads_bloom_filter(leaf);

        if (statistics[i].has_false_bounds || leaf->meaning == MEANS_FLOAT16 || has_misread_filter)
            flaws[i] |= FLAW_STATISTICS;
        for (size_t j = 0; j < footer->row_group_count; j++) {
            if (lacks_decoder(leaf, &footer->row_groups[j].chunks[i]))
                flaws[i] |= FLAW_ENCODING;
        }
    }
    return flaws;
}
