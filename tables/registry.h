/* The tables that Sinter knows, and the catalogs that they are in. Any thread may call; functions that can
 * wait on a catalog or a disk say so.
 *
 * Each known table has a runtime: a small record and one entry in a timer queue, with no parsed metadata. So
 * an idle table costs almost nothing. A start reads the records from state.db and loads no table. Four things
 * lead to a refresh (refresh.h), which evaluates the table and may make it ready for a job (job_locks.h):
 *
 * - an event (intake.h);
 * - discovery, which lists each catalog (discovery.c);
 * - the sweep, which checks a table that neither an event nor a listing has covered for its fallback
 *   interval, with jitter and at a limited rate (timing.c);
 * - a time trigger of the table's last evaluation.
 *
 * Runtimes are found by name. The table's UUID is checked at each load, so a new table under an old name
 * inherits no evaluation, pause or job. A renamed table keeps its pause and is evaluated anew.
 *
 * Threads: `timers` acts on whatever is due, `saver` writes records to state.db (saver.h), and each catalog
 * has a pool of its own for refreshes and discovery, so that a slow catalog delays no other.
 *
 * Locks, in the order in which they are taken, all after the scheduler's:
 *
 * 1. `control_mutex` is held while a change of the catalogs or pauses is stored and then applied, so that
 *    state.db and memory see changes in the same order.
 * 2. The registry's lock guards the runtimes, their queues and timers, the pauses and the settings. Nothing
 *    does I/O or logs under it, and long work gives it up after 1,000 tables at most. The exceptions are the
 *    removal of a catalog and the searches that protect other tables' files, which need one consistent view.
 * 3. The catalog set's read-write lock (catalogs.h). It is the only one of the three that a row post takes.
 */
#pragma once

#include "state/state.h"
#include "tables/catalog_view.h"
#include "tables/windows.h"

struct registry;

/* One table's state. A pointer to one stays valid until the arena that it was got with is released, even if
 * the table is dropped. */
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

/* Waits for refreshes and saves what is unsaved. No runtime may still be retained. */
void registry_close(struct registry *registry);

/* A known table, or NULL. The name must be normalised. */
struct runtime *registry_find(struct registry *registry, struct arena *arena, const char *catalog,
                              struct table_name name);

/* The table's runtime, made if need be without asking the catalog. NULL only where there is no such catalog.
 */
struct runtime *registry_adopt(struct registry *registry, struct arena *arena, const char *catalog,
                               struct table_name name);

/* Keeps the runtime valid until that arena is released too. */
void runtime_retain(struct runtime *runtime, struct arena *arena);
