/* A REST catalog's side of the listing functions of catalog.h. */
#pragma once

#include "catalog-client/catalog.h"

enum status rest_list_namespaces(struct catalog *catalog, struct arena *arena, struct strings *namespaces,
                                 struct error *err) MUST_CHECK;
enum status rest_list_tables(struct catalog *catalog, struct arena *arena, const char *namespace,
                             const struct table_name *after, size_t limit, struct catalog_page *page,
                             struct error *err) MUST_CHECK;
