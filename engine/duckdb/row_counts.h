/* Counts the rows that a statement reads and deletes, while it runs. */
#pragma once

#include "engine/duckdb/duck.h"

/* Takes whether a row is deleted, and gives that back. Users' SQL does not have it. */
#define TALLY_FUNCTION "sinter_tally"

struct row_tally {
    int64_t read;
    int64_t deleted;
};

struct row_tally duck_tally(const struct duck *duck);
void duck_reset_tally(struct duck *duck);
