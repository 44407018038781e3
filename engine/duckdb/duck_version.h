/* Which release of DuckDB Sinter may run with. Any thread. */
#pragma once

#include "base/error.h"

/* Sinter works around the faults of one release's Parquet reader and writer. Another release may have other
 * faults, and a rewrite would store their results. scripts/lib/duckdb.sh installs this one. */
#define TESTED_DUCKDB_VERSION "v1.5.6"

/* Fails if the library that is loaded is any other. */
enum status duck_check_version(struct error *err) MUST_CHECK;
