/* Whether an automatic job has to wait for another writer: for row-level statements to end, or for a branch
 * or a staged snapshot to be published. A refresh and a job's commit judge by the same rule. It reads no
 * file, and for a table with nothing to do it looks at the new snapshots only. */
#pragma once

#include "evaluator/evaluation.h"

/* The numbers are stored. */
enum writer_wait_kind {
    WAIT_NONE,
    WAIT_STATEMENTS,
    WAIT_SAFEST_MOMENT, /* they have not ended, and max-deferral is nearly over */
    WAIT_BRANCH,
    WAIT_STAGED,
    WAIT_SUSPENDED, /* jobs are stopped, so max-deferral is too. It ends with the first refresh after that. */
};

/* What the table's metadata cannot tell, so it is kept from one refresh to the next. 0 is never. */
struct writer_memory {
    int64_t last_statement_ms;
    int64_t deferred_since_ms;  /* when the due work first had to wait, plus the time in which jobs could not
                                   run */
    int64_t statement_began_ms; /* as an engine has reported it; not stored */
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

/* Whether jobs have been stopped or let go on since the last refresh, so that it takes another to suspend or
 * resume max-deferral. */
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
