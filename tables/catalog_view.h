/* One configuration of one catalog, with its client. Immutable and reference-counted, so that a reload or a
 * PUT never changes what a running refresh or job sees. Any thread may call. */
#pragma once

#include "catalog-client/catalog.h"
#include "evaluator/settings.h"

#include <stdatomic.h>

enum catalog_origin {
    ORIGIN_EMBEDDED,
    ORIGIN_FILE,
    ORIGIN_API,
};

struct catalog_view {
    struct arena arena;
    atomic_int users;
    const char *name;
    enum catalog_origin origin;
    const struct json *properties; /* every scalar in it is a string */
    struct catalog *client;
    struct setting_layers layers;
    bool observe;
    bool forward;     /* /iceberg passes requests on to it */
    uint64_t hash;    /* of all that evaluations depend on */
    uint64_t address; /* a hash of where it points: with another, the same names are other tables */
};

/* What the whole service sets for every catalog. */
struct service_rules {
    const struct json *table_defaults;
    const struct json *table_overrides;
    bool observe;
    bool has_spark;
};

/* Checks one of a catalog's properties. */
enum status catalog_property_check(const char *key, const struct json *value, struct error *err) MUST_CHECK;

/* Checks and copies what it is given, and contacts only the embedded catalog. The view starts with one user.
 */
enum status catalog_view_new(const char *name, enum catalog_origin origin, const struct json *properties,
                             const struct service_rules *rules, struct catalog_view **out,
                             struct error *err) MUST_CHECK;

/* Adds a user until the arena is released. */
const struct catalog_view *catalog_view_retain(struct catalog_view *view, struct arena *arena);
void catalog_view_release(struct catalog_view *view);

/* Whether Sinter may write to the table. */
bool catalog_view_manages(const struct catalog_view *view, struct table_name name);

/* The catalog's name for index 0, then its aliases, then NULL. */
const char *catalog_view_alias(const struct catalog_view *view, size_t index);

/* Adds the name, the origin, the properties that are not secret, and the keys of the others. */
void catalog_view_describe(const struct catalog_view *view, struct json *out);
