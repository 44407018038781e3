/* Makes DuckDB's library claim to be another release. */

const char *duckdb_library_version(void);

const char *duckdb_library_version(void)
{
    return "v1.5.60";
}
