/* SQL that puts rows in a table's sort order, or in z-order. Keys that DuckDB would order differently from
 * Iceberg, or cannot compute, come from a function that runs the same code as a flush.
 *
 * A z-order interleaves the bits of each value's rank in a sample, so neither a column's scale nor its skew
 * matters. A sorted file is read back and checked before it gets the order's id. */
#pragma once

#include "engine/duckdb/columns.h"
#include "engine/duckdb/duck.h"
#include "evaluator/configured_table.h"

struct divider;
struct z_scale;

struct orderer {
    const struct columns *columns;
    const struct ordering *ordering;
    struct z_scale *scales; /* for each column of a z-order */
    struct divider *dividers;
    size_t divider_count;
};

/* The instance borrows the orderer until it is given another, or NULL. */
void duck_set_orderer(struct duck *duck, const struct orderer *orderer);

/* For a z-order, ranks each column's values by a sample of the rows that the SELECT gives, so that all
 * columns weigh alike whatever their types and ranges. */
enum status orderer_sample(struct orderer *orderer, struct duck *duck, const char *rows,
                           struct error *err) MUST_CHECK;

/* What follows ORDER BY. */
const char *orderer_clause(const struct orderer *orderer);

/* An expression that sorts like the first `field_count` fields of a sort order, or like a z-order. */
const char *orderer_key(const struct orderer *orderer, size_t field_count);

/* Reads a local file back, and fails unless its rows are in the sort order. */
enum status orderer_check(const struct orderer *orderer, struct duck *duck, const char *path,
                          struct error *err) MUST_CHECK;

/* key_ranges.c divides the keys into ranges, numbered in key order. A frequent key gets a range to itself,
 * whose rows need no sorting. Those are the ranges with odd numbers. */

/* Divides the keys of the SELECT's rows, by a sample, into about `count` ranges of similar size. */
enum status orderer_divide(struct orderer *orderer, struct duck *duck, const char *rows, int64_t row_count,
                           size_t count, struct error *err) MUST_CHECK;

size_t orderer_range_count(const struct orderer *orderer);

/* The number of a row's range. */
const char *orderer_range(const struct orderer *orderer);
