/* The set of catalogs: those of the configuration file or else the embedded one, and those added through the
 * API. Any thread may call.
 *
 * Each catalog has a slot, with its name, its pool and its current view (catalog_view.h). A slot lasts until
 * the registry is closed, so a pool never goes away under its users. A removed catalog is a slot with no
 * view.
 *
 * Every row post looks up a catalog, and must not wait for a refresh or a listing. So the set has a
 * read-write lock of its own:
 *
 * - The slots and their views change only under `control_mutex`, the registry's lock and the write lock
 *   together. Holding any one of the three is enough to read them.
 * - The write lock is taken last, and only to swap pointers. A writer that held it while it waited for the
 *   registry's lock would make every post wait for that lock too.
 * - A reader counts itself as a user of the view before it unlocks, so the view outlives its replacement.
 * - A waiting writer keeps new readers out, so a reader must never take the lock twice.
 * - Replaced views are released with no lock held, since the last user closes the catalog's connections. */
#pragma once

#include "base/pool.h"
#include "tables/registry.h"

#define EMBEDDED_NAME "default"

/* The embedded catalog's properties. The folder's path is absolute. */
const struct json *catalogs_embedded(struct arena *arena, const char *data_dir);

/* What a caller needs to use a catalog. It lasts as long as the arena that it was got with. */
struct catalog_report {
    const struct catalog_view *view;
    struct pool *pool; /* for work that waits on this catalog */
};

/* What discovery has found in a catalog. */
struct catalog_status {
    size_t table_count;
    int64_t discovered_ms; /* 0 before the first listing */
    const char *discovery_error;
    bool discovery_failed; /* as a whole; an error may also be of some namespaces only */
};

/* STATUS_NOT_FOUND for an unknown name. This and the next take only the read lock. */
enum status catalogs_get(struct registry *registry, struct arena *arena, const char *name,
                         struct catalog_report *report, struct error *err) MUST_CHECK;

/* In order of their names. */
struct catalog_report *catalogs_list(struct registry *registry, struct arena *arena, size_t *count);

/* Takes the registry's lock. All zero for an unknown name. */
struct catalog_status catalog_status_get(struct registry *registry, struct arena *arena, const char *name);

/* The functions below wait on state.db. */

/* Applies a new configuration, whole or not at all. */
enum status registry_configure(struct registry *registry, const struct registry_config *config,
                               struct error *err) MUST_CHECK;

enum catalog_change {
    CATALOG_CREATE, /* STATUS_CONFLICT if it exists */
    CATALOG_PUT,
    CATALOG_REMOVE, /* forgets its tables, and changes nothing in the catalog itself */
};

/* STATUS_CONFLICT for a catalog that did not come through the API. */
enum status catalogs_change(struct registry *registry, enum catalog_change change, const char *name,
                            const struct json *properties, struct error *err) MUST_CHECK;
