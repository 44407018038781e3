/* A table has one housekeeping job at a time, beside its compaction and its flush: the job that has its
 * housekeeping lock. Like a job lock (job_locks.h), that is a flag in memory under the registry's lock. A
 * table is on the list of those that are due only while it is unlocked. */
#pragma once

#include "evaluator/housekeeping.h"
#include "tables/registry.h"

/* From then on `on_due` is called, under the registry's lock, when a table wants such a job. It must be set
 * before registry_start(). */
void housekeeping_watch(struct registry *registry, void (*on_due)(void *context), void *context);

/* Locks the table that has waited longest, or returns NULL. */
struct runtime *housekeeping_lock_due(struct registry *registry, struct arena *arena,
                                      enum housekeeping_type *housekeeping);

/* False if another job has it. */
bool housekeeping_lock_try(struct runtime *runtime);

struct housekeeping_outcome {
    enum housekeeping_type housekeeping;
    int64_t began_ms; /* 0 where the job says nothing about when the next is due */
    int64_t again_ms; /* when the job asks to run again, or 0 */
    bool failed;
};

/* With `hand_over` the table stays locked, for a job that has waited for it. */
void housekeeping_lock_release(struct runtime *runtime, const struct housekeeping_outcome *outcome,
                               bool hand_over);
