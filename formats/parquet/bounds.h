/* The least and greatest of a column's values, in Parquet's order for its type. */
#pragma once

#include "formats/parquet/values.h"

/* The bounds are plain values without a length. They leave NaN out, and take a zero to be of both signs. A
 * value of many kilobytes is truncated, in such a way that the range only widens. It starts zeroed. */
struct bounds {
    bool known;
    struct buffer least, greatest;
};

void bounds_free(struct bounds *bounds);

int bounds_compare(const struct parquet_node *leaf, struct bytes a, struct bytes b);

/* Widens the bounds to the values, and returns how many of those are NaN. */
size_t bounds_add_values(struct bounds *bounds, const struct parquet_node *leaf, const struct values *values);
void bounds_add(struct bounds *bounds, const struct parquet_node *leaf, const struct bounds *other);

/* The bounds as a file may store them: each is truncated to about `max_bytes`, so that the range only widens.
 * They are unknown where that is impossible. They are also unknown for UUIDs, which Iceberg's Java reader
 * compares as signed, so that it would skip matching rows. */
void bounds_for_storing(const struct bounds *bounds, const struct parquet_node *leaf, size_t max_bytes,
                        struct bounds *stored);

/* Raises a cut value to the least one above all that begin with it. False where there is none. */
bool bound_round_up(struct buffer *cut, bool is_text);
