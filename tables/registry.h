/* The tables that Sinter knows, and the catalogs that they are in. Any thread may call; functions that can
 * wait on a catalog or a disk say so. */
#pragma once

#include "state/state.h"
#include "tables/catalog_view.h"
#include "tables/windows.h"

struct registry;

/* One table's state. A pointer to one stays good while the arena that it was got with lasts, even after a
 * drop. */
struct runtime;

struct registry_config {
    const struct json *catalogs; /* by name; with none, the embedded catalog is used */
    const char *data_dir;        /* absolute */
    struct service_rules rules;
    int64_t discovery_interval_ms;
    int64_t sweep_rate; /* checks a second */
    struct windows windows;
};

/* Reads state.db, and contacts no catalog but the embedded one. The registry copies what it needs of the
 * config. */
enum status registry_open(struct database *state, const struct registry_config *config, struct registry **out,
                          struct error *err) MUST_CHECK;

/* Starts the timers. From then on `on_pending` is called, under the registry's lock, when a table wants a
 * job. */
void registry_start(struct registry *registry, void (*on_pending)(void *context), void *context);

/* Ends the timers and the calls of `on_pending`. */
void registry_stop(struct registry *registry);

/* Waits for refreshes and saves what is unsaved. No runtime may still be held. */
void registry_close(struct registry *registry);

/* A known table, or NULL. The name must be normalised. */
struct runtime *registry_find(struct registry *registry, struct arena *arena, const char *catalog,
                              struct table_name name);

/* The table's runtime, made if need be without asking the catalog. NULL only where there is no such catalog.
 */
struct runtime *registry_adopt(struct registry *registry, struct arena *arena, const char *catalog,
                               struct table_name name);

/* Holds the runtime for another arena too. */
void runtime_retain(struct runtime *runtime, struct arena *arena);
