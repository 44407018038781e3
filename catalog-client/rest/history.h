/* Whether a REST catalog shows all of a table's snapshots and refs. */
#pragma once

#include "catalog-client/catalog.h"

struct rest_config;

bool rest_is_nessie(const struct rest_config *config);

/* See catalog_check_shows_all(). */
enum status rest_check_shows_all(struct catalog *catalog, const struct table *table,
                                 struct error *err) MUST_CHECK;
