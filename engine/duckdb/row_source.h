/* Batches of the WAL as a table function, in a table's current schema. Only the columns that a statement uses
 * are read. The batches must fit the schema. */
#pragma once

#include "engine/duckdb/columns.h"
#include "engine/duckdb/duck.h"
#include "wal/rows/batch.h"
#include "wal/wal.h"

/* Takes a source's index. */
#define ROWS_FUNCTION "sinter_rows"

struct row_source {
    const struct columns *columns;
    size_t row_count;
    const struct wal_batch *stored;
    size_t stored_count;
};

/* The instance borrows the sources until it is given others. */
void duck_set_row_sources(struct duck *duck, const struct row_source *sources, size_t count);
