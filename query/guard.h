/* Decides from DuckDB's own parse tree whether a user's SQL may run: one SELECT, over tables that Sinter
 * resolves, with no function that reaches outside the query. */
#pragma once

#include "catalog-client/catalog.h"
#include "engine/duckdb/duck.h"

enum {
    MAX_QUERY_TABLES = 64
};

/* Goes before a namespace that has the name of one of DuckDB's own catalogs or schemas. */
#define NAMESPACE_ESCAPE "."

struct guarded {
    const char *sql;           /* with each table's name in two parts that DuckDB has no other meaning for */
    struct table_name *tables; /* their namespaces are dotted, as DuckDB is to know them */
    size_t table_count;
    bool has_condition; /* there may be something to prune by */
    bool has_or;
    bool has_distinct_test; /* IS DISTINCT FROM, IS NOT TRUE or their like */
    bool has_min_or_max;
};

/* What is refused is STATUS_INVALID. */
enum status guard_check(struct duck *duck, struct arena *arena, const char *sql, struct guarded *guarded,
                        struct error *err) MUST_CHECK;

/* The depth to which DuckDB's trees are parsed. */
enum {
    TREE_JSON_DEPTH = 4096
};
