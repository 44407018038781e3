/* The conditions that DuckDB's optimiser would push into a table's scans, as a filter that Sinter can prune
 * by. DuckDB's C API does not hand them over, so they are read from its plan for empty tables of the same
 * shape. */
#pragma once

#include "formats/iceberg/filter.h"

/* `plan` is what json_serialize_plan() gives. NULL where any row may be wanted. */
const struct filter *pushdown_filter(struct arena *arena, const struct json *plan, const char *duckdb_schema,
                                     const char *duckdb_table, const struct schema *schema);

/* For each of the schema's top-level columns, whether a scan reads it. NULL where there is no plan. */
const bool *pushdown_columns(struct arena *arena, const struct json *plan, const char *duckdb_schema,
                             const char *duckdb_table, const struct schema *schema);
