/* Tables as people write them: levels joined by dots. A level with a dot or a quote is in double quotes. */
#pragma once

#include "cli/command.h"

/* The path of the table in the catalog that --catalog names. Without that flag it asks the server, and takes
 * the catalog named "default" or else the only one. */
enum status table_path(struct invocation *invocation, const char *table, const char **path,
                       struct error *err) MUST_CHECK;

/* The path of the table in that catalog. It makes no call. */
enum status table_path_in(struct invocation *invocation, const char *catalog, const char *table,
                          const char **path, struct error *err) MUST_CHECK;

/* Without its quotes, as the API's filters take it. What cannot be read stays as it is. */
const char *table_unquoted(struct arena *arena, const char *table);

const char *catalog_path(struct arena *arena, const char *catalog);

/* Of an object with the members "namespace" and "table". */
const char *table_in(struct arena *arena, const struct json *object);

/* Fails if --catalog names a catalog that does not exist. As a filter it would match nothing, which looks
 * like good news. */
enum status check_catalog_flag(struct invocation *invocation, struct error *err) MUST_CHECK;
