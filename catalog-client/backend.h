/* What a kind of catalog provides. Each function is described in catalog.h. */
#pragma once

#include "catalog-client/catalog.h"
#include "catalog-client/outage.h"

/* The first member of a backend's own struct. */
struct catalog {
    const struct catalog_backend *backend;
    struct outage outage;
    const struct storage *storage; /* from its properties; catalog_open() sets it */
    struct arena storage_arena;
};

struct catalog_backend {
    const char *type;
    enum status (*open)(const char *name, const struct json *properties, bool create, struct catalog **out,
                        struct error *err);
    void (*close)(struct catalog *catalog);
    struct table_name (*normalize)(struct arena *arena, struct table_name name);
    enum status (*probe)(struct catalog *catalog, struct error *err);
    enum status (*check)(struct catalog *catalog, struct table_name name, struct error *err);
    enum status (*load)(struct catalog *catalog, struct arena *arena, struct table_name name, uint64_t known,
                        struct table **table, struct error *err);
    enum status (*commit)(struct catalog *catalog, struct table_name name, const struct table *base,
                          const struct json *commit, struct error *err);
    /* NULL for a catalog whose tables are read from their metadata files. */
    enum status (*check_shows_all)(struct catalog *catalog, const struct table *table, struct error *err);
    enum status (*list_namespaces)(struct catalog *catalog, struct arena *arena, struct strings *namespaces,
                                   struct error *err);
    enum status (*list_tables)(struct catalog *catalog, struct arena *arena, const char *namespace,
                               const struct table_name *after, size_t limit, struct catalog_page *page,
                               struct error *err);
};

extern const struct catalog_backend rest_backend, sql_backend;
