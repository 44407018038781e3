/* Counts the rows that a statement reads and deletes, while it runs. */
#pragma once

#include "engine/duckdb/duck.h"

/* Takes whether a row is deleted, counts the row, and returns its argument. Users' SQL does not have it. */
#define COUNT_FUNCTION "sinter_count"

struct row_counts {
    int64_t read;
    int64_t deleted;
};

struct row_counts duck_row_counts(const struct duck *duck);
void duck_reset_row_counts(struct duck *duck);
