/* Whether a REST catalog shows all of a table's snapshots and refs. */
#pragma once

#include "catalog-client/catalog.h"

/* See catalog_check_shows_all(). */
enum status rest_check_shows_all(struct catalog *catalog, const struct table *table,
                                 struct error *err) MUST_CHECK;
