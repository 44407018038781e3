/* The memory that DuckDB takes for rows of a shape, as measured. It works on 2,048 rows of all the columns at
 * a time, so its need grows with a table's width even for one row. */
#pragma once

#include "wal/rows/batch.h"

/* DuckDB overshoots its own limit, so that limit is only this part of the memory that is reserved for it. */
#define DUCKDB_MEMORY_SHARE 0.6

enum {
    DUCK_VECTOR_ROWS = 2048,
    DUCK_SCAN_COPIES = 2,    /* of its vectors, in a thread that reads */
    DUCK_REWRITE_COPIES = 4, /* and in one that sorts and writes */
    DUCK_LONG_ROW_BYTES = 2 * KIB,
};

/* The bytes of one set of vectors, for a field with its descendants or for a whole row. Strings and the
 * elements of lists come on top. */
int64_t duck_vector_bytes(const struct field *field);
int64_t duck_row_vector_bytes(const struct schema *schema);

/* What the elements of lists and maps add to those vectors: for a whole batch, or for some rows of a loaded
 * one. */
int64_t duck_element_bytes(const struct batch_column *batch);
int64_t duck_element_bytes_within(const struct batch_column *batch, size_t first, size_t end);

/* DuckDB's limit in a query that has half the queries' share, and in a compaction that has all the jobs'. */
int64_t duck_query_limit(void);
int64_t duck_rewrite_limit(void);

/* Row groups of wide rows are kept so small that reading one holds no more of their data than this. */
int64_t duck_reading_limit(void);

/* After a filter or a join DuckDB gathers small chunks into full ones, whatever their bytes. This statement
 * turns that off for long rows, or on again. */
const char *duck_chunk_joining_sql(bool has_long_rows);
