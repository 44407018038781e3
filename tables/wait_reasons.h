/* What keeps an automatic job from a table that needs one: pauses, time windows and back-off among others. */
#pragma once

#include "evaluator/writer_wait.h"
#include "state/control_rows.h"
#include "tables/registry.h"

/* The first three also stop a job between two commits. */
enum hold_kind {
    HOLD_NONE,
    HOLD_OBSERVED,
    HOLD_PAUSED,
    HOLD_WINDOW,
    HOLD_BACK_OFF,
    HOLD_STATEMENTS,
    HOLD_BRANCH,
    HOLD_STAGED,
    HOLD_PLAN_INTERVAL,
};

struct hold {
    enum hold_kind kind;
    int64_t until_ms;   /* NEVER where time alone does not end it */
    const char *detail; /* or NULL */
};

static inline bool hold_stops_jobs(enum hold_kind kind)
{
    return kind == HOLD_OBSERVED || kind == HOLD_PAUSED || kind == HOLD_WINDOW;
}

/* The wait must not be WAIT_NONE. The hold borrows its detail. */
struct hold hold_for_writers(const struct writer_wait *wait);

/* An engine's load is about to cause a flush, whose file may meet a trigger. This keeps the compaction from
 * starting during that engine's statement. Loads that never stop hold it up for a bounded time. */
void hold_for_load(struct runtime *runtime);

/* Stable, for programs. */
const char *hold_code(enum hold_kind kind);
const char *hold_explain(struct arena *arena, const struct hold *hold);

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

/* The pauses that cover a scope: its own and those above it. HOLD_NONE where there is none. */
struct pauses {
    struct hold at[PAUSE_LEVEL_COUNT];
};

enum pause_level pause_level_of(struct pause_scope scope);

/* Their text is in the arena. */
struct pauses pauses_get(struct registry *registry, struct arena *arena, struct pause_scope scope);

/* The same, for a caller that holds the registry's lock. */
struct pauses pauses_find(const struct registry *registry, struct arena *arena, struct pause_scope scope);

/* The pause of everything or of a catalog, with its text in the arena; HOLD_NONE if there is none. */
struct hold pause_get(struct registry *registry, struct arena *arena, const char *catalog);
