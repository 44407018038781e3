/* A catalog's properties, as Iceberg's Java library spells them. */
#pragma once

#include "base/json.h"

/* `properties` are those that the catalog was opened with. One that begins with "spark." is passed on without
 * that prefix, and overrides any other. `embedded` says that the URI is a plain path. The result holds
 * secrets. */
enum status spark_catalog_properties(struct arena *arena, const struct json *properties, bool embedded,
                                     struct json **java, struct error *err) MUST_CHECK;
