/* Whether an automatic job has to wait for another writer: for row-level statements to end, or for a branch
 * or a staged snapshot to be published.
 *
 * The wait is judged apart from the evaluation, from the metadata that a refresh has loaded anyway. It reads
 * no file, and for a table with no work due it looks only at the new snapshots. A job applies the same rule
 * to the metadata that it builds each commit on.
 *
 * A wait ends only with a refresh, so a table that sends no events is looked at again before a job starts.
 * The states are those of enum writer_wait_kind. The caller keeps them, and nothing here takes a lock. */
#pragma once

#include "evaluator/evaluation.h"

/* The numbers are stored. */
enum writer_wait_kind {
    WAIT_NONE,
    WAIT_STATEMENTS,    /* row-level statements may be running */
    WAIT_SAFEST_MOMENT, /* they have not ended, and max-deferral is nearly over */
    WAIT_BRANCH,        /* a branch may yet be published */
    WAIT_STAGED,        /* so may a staged snapshot */
    WAIT_SUSPENDED, /* jobs are stopped, so max-deferral stands still until a refresh finds them resumed */
};

/* Times that are kept from one refresh to the next, where 0 means never. The first two are also stored in
 * state.db, since expiry erases them from the table's history. */
struct writer_memory {
    int64_t last_statement_ms;
    int64_t deferred_since_ms;  /* when due work first had to wait, moved on by any time without jobs */
    int64_t statement_began_ms; /* as an engine has reported it */
};

struct writer_wait {
    enum writer_wait_kind kind;
    int64_t until_ms;   /* when to judge again; for WAIT_SUSPENDED, when it was judged */
    const char *detail; /* for people, or NULL */
    struct writer_memory memory;
};

/* A manifest rewrite replaces no data file, so it fails no statement. */
enum automatic_work {
    WORK_MANIFESTS,
    WORK_COMPACTION,
};

static inline bool writer_wait_delays_manifests(enum writer_wait_kind kind)
{
    return kind == WAIT_BRANCH || kind == WAIT_STAGED || kind == WAIT_SUSPENDED;
}

/* Whether jobs have been stopped or resumed since the last refresh. It then takes another refresh to suspend
 * or resume max-deferral. */
static inline bool writer_wait_is_outdated(const struct writer_wait *wait, bool jobs_stopped)
{
    return wait->memory.deferred_since_ms && jobs_stopped != (wait->kind == WAIT_SUSPENDED);
}

/* For a table that no job can take at all. */
static inline struct writer_wait writer_wait_none(struct writer_memory memory)
{
    memory.deferred_since_ms = 0;
    return (struct writer_wait){.memory = memory};
}

/* For a job that is about to start or to commit. The detail is in the arena. */
struct writer_wait writer_wait_judge(struct arena *arena, const struct configured_table *configured,
                                     enum automatic_work work, struct writer_memory memory, int64_t now_ms);

/* For a refresh that has gone from one evaluation to the next. `jobs_stopped` is true while a pause or the
 * like keeps automatic jobs away in any case. */
struct writer_wait writer_wait_assess(struct arena *arena, const struct configured_table *configured,
                                      const struct evaluation *previous, const struct evaluation *current,
                                      const struct writer_wait *last, bool jobs_stopped, int64_t now_ms);
