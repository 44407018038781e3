/* What keeps an automatic job from a table that needs one: pauses, time windows and back-off among others.
 *
 * A wait reason is never stored. It is worked out when it is needed, and the first kind below that applies is
 * the one reported. Pauses are kept in state.db, with a copy in memory under the registry's lock. A change is
 * stored before it is applied, so one that cannot be stored has no effect. */
#pragma once

#include "evaluator/writer_wait.h"
#include "state/control_rows.h"
#include "tables/registry.h"

enum wait_reason_kind {
    WAIT_REASON_NONE,
    WAIT_REASON_OBSERVED,
    WAIT_REASON_PAUSED,
    WAIT_REASON_WINDOW,
    WAIT_REASON_BACK_OFF,
    WAIT_REASON_STATEMENTS,
    WAIT_REASON_BRANCH,
    WAIT_REASON_STAGED,
    WAIT_REASON_PLAN_INTERVAL,
};

struct wait_reason {
    enum wait_reason_kind kind;
    int64_t until_ms;   /* NEVER where time alone does not end it */
    const char *detail; /* or NULL */
};

/* These also stop a running job between two commits. */
static inline bool wait_reason_stops_jobs(enum wait_reason_kind kind)
{
    return kind == WAIT_REASON_OBSERVED || kind == WAIT_REASON_PAUSED || kind == WAIT_REASON_WINDOW;
}

/* The wait must not be WAIT_NONE. The result borrows its detail. */
struct wait_reason wait_reason_for_writers(const struct writer_wait *wait);

/* An engine's load is about to cause a flush, whose file may meet a trigger. This keeps the compaction from
 * starting during that engine's statement. Loads that never stop delay it for five minutes at most. */
void delay_compaction_for_load(struct runtime *runtime);

/* Stable, for programs. */
const char *wait_reason_code(enum wait_reason_kind kind);
const char *wait_reason_explain(struct arena *arena, const struct wait_reason *reason);

/* Everything, or a catalog, or a table. A table's pause follows its UUID through a rename. */
struct pause_scope {
    const char *catalog;
    struct runtime *table;
    const char *uuid; /* the table's, where its runtime does not know it yet */
};

/* Pauses until that time, which may be NEVER. One in the past resumes, and also ends a table's back-off.
 * Waits on state.db. */
enum status pause_set(struct registry *registry, struct pause_scope scope, int64_t until_ms,
                      const char *reason, struct error *err) MUST_CHECK;

enum pause_level {
    PAUSE_OF_TABLE,
    PAUSE_OF_CATALOG,
    PAUSE_OF_EVERYTHING,
    PAUSE_LEVEL_COUNT,
};

/* The pauses that cover a scope: its own and those above it. WAIT_REASON_NONE where there is none. */
struct pauses {
    struct wait_reason at[PAUSE_LEVEL_COUNT];
};

enum pause_level pause_level_of(struct pause_scope scope);

/* Their text is in the arena. */
struct pauses pauses_get(struct registry *registry, struct arena *arena, struct pause_scope scope);

/* The same, for a caller that holds the registry's lock. */
struct pauses pauses_find(const struct registry *registry, struct arena *arena, struct pause_scope scope);

/* The pause of everything or of a catalog, with its text in the arena; WAIT_REASON_NONE if there is none. */
struct wait_reason pause_get(struct registry *registry, struct arena *arena, const char *catalog);
