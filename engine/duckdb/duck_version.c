#include "engine/duckdb/duck_version.h"

#include "base/text.h"

#include <duckdb.h>

enum status duck_check_version(struct error *err)
{
    const char *found = duckdb_library_version();

    if (text_equal(found, TESTED_DUCKDB_VERSION))
        return STATUS_OK;
    return error_set(
        err, STATUS_UNAVAILABLE,
        "libduckdb.so is DuckDB %s, but Sinter was tested only with " TESTED_DUCKDB_VERSION
        ". Use the library that comes with Sinter, and check that LD_LIBRARY_PATH names no other",
        found);
}
