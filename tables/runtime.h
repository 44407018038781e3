/* The registry's insides, shared by this folder's files.
 *
 * One lock guards everything here but names, and is never held across I/O. After any change to a runtime,
 * runtime_reschedule() derives what follows from it: a refresh to queue, a job to ask for, the one timer to
 * arm.
 *
 * Invariants:
 * - A runtime has at most one refresh running, and only that refresh changes its evaluation, uuid and
 * location.
 * - `wants` is cleared when a refresh starts, so an event that arrives during one gets another.
 * - An event is answered only once its table's mark is in state.db, and the mark stays while `wants` is set.
 * - A runtime is on the list `behind` unless `by_import` has the folders of its newest known version.
 * - A runtime that is dropped is in no index, and is freed by its last user. */
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "base/rate.h"
#include "base/timers.h"
#include "state/table_rows.h"
#include "tables/committed_metadata.h"
#include "tables/wait_reasons.h"

enum {
    MAX_CATALOGS = 256
};

/* A catalog's name and threads, which outlive changes to its configuration. */
struct catalog_slot {
    struct registry *registry;
    char *name;
    struct catalog_view *view; /* NULL once it is removed */
    struct pool *pool;
    size_t table_count;
    struct list examined; /* those of its tables that are not behind */
    struct rate misses;   /* look-ups that fail, or find no table */
    struct task discovery;
    bool discovering;
    bool listing_owed; /* a table with imports has lost its name since the last listing began */
    uint8_t listing;   /* numbers the discoveries */
    int64_t discovered_ms;
    int64_t listed_ms; /* when the last whole listing began, a job's included */
    int64_t discovery_due_ms;
    char *discovery_error;
    bool discovery_failed; /* as a whole; an error may also be of some namespaces only */
};

/* How a wanted refresh gets to a thread. */
enum lane {
    LANE_SWEEP,   /* nothing announced it: rate-limited */
    LANE_RECHECK, /* the event before this one came to nothing: rate-limited apart from the sweep */
    LANE_URGENT,
};

enum refresh_place {
    PLACE_NONE,
    PLACE_LANE,
    PLACE_POOL,
};

enum job_claim {
    CLAIM_NONE,
    CLAIM_QUEUED,
    CLAIM_RUNNING,
};

/* What the newest event says that a refresh should find. */
enum awaited {
    AWAIT_NOTHING,
    AWAIT_CHANGE,
    AWAIT_SNAPSHOT,
    AWAIT_VERSION,
};

/* One of the folders outside its location in which a table has files. */
struct import_entry {
    struct map_entry by_folder;
    uint64_t folder_hash;
    struct runtime *runtime; /* NULL ends an array */
};

struct runtime {
    struct map_entry by_name, by_uuid, by_location;
    struct catalog_slot *catalog;
    struct table_record record;
    uint64_t location_hash;
    struct timer timer;
    struct task refresh; /* its link also serves in a lane */
    struct link unsaved;
    struct link ready;
    struct link housekeeping_ready;
    struct link behind; /* on the registry's list of that name, or else among its catalog's `examined` */
    struct import_entry *import_entries; /* or NULL */
    char *refresh_error;
    struct committed_metadata *committed; /* for the wanted refresh, or NULL */
    int64_t awaited_value;
    int64_t not_before_ms; /* for the wanted refresh */
    int64_t rested_ms;     /* the soonest that an event may start one */
    int64_t sweep_ms;
    int64_t load_hold_began_ms, load_hold_until_ms; /* see delay_compaction_for_load() */
    int64_t cause_us; /* when the oldest event that nothing has yet come of arrived, or 0 */
    uint32_t users;   /* the index is one */
    uint32_t key_size;
    uint8_t lane;       /* enum lane */
    uint8_t place;      /* enum refresh_place */
    uint8_t claim;      /* enum job_claim */
    uint8_t awaited;    /* enum awaited */
    uint8_t tries;      /* refreshes since the last event that did not find what it announced, or failed */
    uint8_t listing;    /* the last discovery that saw it */
    bool outdated;      /* an event or a listing tells of a version that no refresh has begun to look for */
    bool denied;        /* the last refresh failed for lack of rights */
    bool was_cut_short; /* or for lack of memory, or since other work needed its place */
    bool wants, refreshing, missed, mark_saved, dropped, housekeeping_locked;
    char key[]; /* catalog, namespace and table, each ended by a NUL */
};

struct registry {
    pthread_mutex_t mutex;
    pthread_mutex_t control_mutex; /* taken first, and held while a catalog or pause is stored and applied */
    struct database *state;
    bool stopping;

    struct catalog_slot *catalogs[MAX_CATALOGS];
    size_t catalog_count;
    struct arena rules_arena;
    struct service_rules rules;
    int64_t discovery_interval_ms;
    struct windows windows;
    struct map pauses;

    struct map by_name, by_uuid, by_location, by_import; /* the last three may have a key several times */
    struct list behind;
    bool completes_imports; /* once files have been deleted, refreshes spare the next job that work */
    pthread_cond_t refreshed;

    struct timers timers;
    struct list lanes[LANE_URGENT];
    struct rate lane_rates[LANE_URGENT];
    pthread_t timer_thread;
    pthread_cond_t timer_changed;
    int64_t timer_wake_ms;
    bool started;

    struct list ready; /* tables that may have an automatic job now */
    void (*on_pending)(void *context);
    void *pending_context;
    struct list housekeeping_ready; /* likewise for housekeeping */
    void (*on_housekeeping)(void *context);
    void *housekeeping_context;
    struct pins *pins; /* with a lock of their own */

    struct list unsaved, unsaved_marks, save_waiters;
    pthread_t saver_thread;
    pthread_cond_t saver_changed;
    bool closing;
};

/* The functions below need the lock. */

/* runtime.c */
struct table_name runtime_name(const struct runtime *runtime);
struct runtime *runtime_lookup(struct registry *registry, struct arena *arena, const char *catalog,
                               struct table_name name);
struct runtime *runtime_add(struct catalog_slot *catalog, struct table_name name);
void runtime_assign(struct runtime *runtime, const struct table_record *record);
void runtime_drop(struct runtime *runtime);
void runtime_release(struct runtime *runtime);
void runtime_retain_locked(struct runtime *runtime, struct arena *arena);
void runtime_note_outdated(struct runtime *runtime);
void runtime_note_if_behind(struct runtime *runtime);
uint64_t location_hash(struct arena *arena, const char *location);

/* Iteration, during which the current runtime may be dropped. */
#define FOR_EACH_RUNTIME(runtime, registry)                                                                  \
    for (struct runtime *runtime = MAP_OWNER((registry)->by_name.head, struct runtime, by_name), *following; \
         runtime && (following = MAP_OWNER(map_next(&runtime->by_name), struct runtime, by_name), true);     \
         runtime = following)

/* timing.c */
void runtime_reschedule(struct runtime *runtime, int64_t now_ms);
void runtime_postpone_sweep(struct runtime *runtime, int64_t now_ms);
void registry_reschedule_all(struct registry *registry);
void registry_wake_by(struct registry *registry, int64_t due_ms);
void *timing_run(void *argument); /* the registry */

/* chore_claims.c. Returns when to look again. */
int64_t runtime_reschedule_housekeeping(struct runtime *runtime, int64_t now_ms);

/* refresh.c */
void refresh_run_task(struct task *task);

/* saver.c */
void runtime_save(struct runtime *runtime);
void *saver_run(void *argument); /* the registry */

/* discovery.c */
void discovery_run_task(struct task *task);

/* Lists the catalog on this thread, and releases the lock meanwhile. */
enum status discovery_list_now(struct catalog_slot *catalog, struct arena *arena,
                               struct error *err) MUST_CHECK;

/* sharing_catch_up.c. Names the table in an error, and needs no lock. */
enum status runtime_wrap_doubt(const struct runtime *runtime, struct error *err);

/* catalogs.c */
struct catalog_slot *catalog_slot_find(const struct registry *registry, const char *name);

/* holds.c. The first runs before there are threads, and the second after. */
enum status pauses_load(struct registry *registry, struct error *err) MUST_CHECK;
void pauses_free(struct registry *registry);

/* The text lasts as long as the lock is held. */
struct wait_reason runtime_wait_reason(const struct runtime *runtime, int64_t now_ms);
const struct pause_row *runtime_pause(const struct runtime *runtime, int64_t now_ms);
