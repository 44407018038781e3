/* What the SQL backend shares with catalog-server/, which serves the same rows. */
#pragma once

#include "catalog-client/sql/rows.h"

/* NULL for a catalog of another kind. */
const struct sql_rows *sql_rows_of(struct catalog *catalog);

/* Writes the metadata where `placed` puts it, and makes it the table's if `base` still is. If not,
 * STATUS_CONFLICT, and the file is removed again. */
enum status sql_advance(struct catalog *catalog, struct arena *arena, struct table_name name,
                        const struct table *base, const struct table *placed, const struct json *metadata,
                        const char **uri, struct error *err) MUST_CHECK;
