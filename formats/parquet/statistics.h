/* What a footer's statistics say of each leaf column, and whether that can be believed. */
#pragma once

#include "formats/parquet/footer.h"

static inline bool parquet_is_real(const struct parquet_node *leaf)
{
    return leaf->physical == PARQUET_FLOAT || leaf->physical == PARQUET_DOUBLE;
}

static inline bool parquet_is_bytes(const struct parquet_node *leaf)
{
    return leaf->physical == PARQUET_BYTE_ARRAY || leaf->physical == PARQUET_FIXED;
}

struct leaf_statistics {
    /* Some row group has a minimum or maximum that parquet-java ignores, or that its writer got wrong. */
    bool has_false_bounds;
    bool has_bloom_filter;

    /* Of an INT32 or INT64 column: every value lies between these, as far as sound bounds prove. */
    int64_t least, greatest;
};

/* One for each of the footer's leaves. Statistics that are malformed count as false. */
const struct leaf_statistics *parquet_read_statistics(struct arena *arena,
                                                      const struct parquet_footer *footer) NEVER_NULL;
