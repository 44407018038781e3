/* Copies values from a batch's columns into DuckDB's vectors. */
#pragma once

#include "engine/duckdb/instance.h"

/* The caller destroys the type. */
duckdb_logical_type vector_type_of(const struct columns *columns, const struct type *type);

/* Fills `count` slots from `at` on with a field's values, from row `first` of the column that holds the
 * field. */
void vector_fill(duckdb_vector vector, size_t at, const struct field *field,
                 const struct batch_column *parent, size_t first, size_t count);
