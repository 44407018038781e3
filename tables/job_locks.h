/* A table has one compaction at a time: the job that has its job lock.
 *
 *   free ── job_lock_pending(), job_lock_try() ──► queued ── job_lock_begin() ──► running
 *
 * job_lock_release() frees the lock, or leaves it queued for the next job. A table is on the list of those
 * that are ready for an automatic job only while its lock is free.
 *
 * The lock is a field of the runtime, under the registry's lock, so these calls do no I/O and cannot fail. It
 * is not stored: after a restart the scheduler takes it again for each unfinished job. */
#pragma once

#include "tables/registry.h"

/* Locks the table that has waited longest for an automatic job, or returns NULL. *cause_us is when the event
 * that made it pending arrived, by the steady clock, or 0 if that was before the start. */
struct runtime *job_lock_pending(struct registry *registry, struct arena *arena, int64_t *cause_us);

/* False if another job has it. */
bool job_lock_try(struct runtime *runtime);

/* The job that has the lock has got a worker. */
void job_lock_begin(struct runtime *runtime);

enum job_result {
    JOB_RESULT_UNUSED, /* the job says nothing about the table */
    JOB_RESULT_SUCCEEDED,
    JOB_RESULT_FAILED,
    JOB_RESULT_CANCELLED,
};

struct job_outcome {
    enum job_result end;
    const char *message; /* for a failure or a cancellation, after which automatic jobs back off */
};

/* With `hand_over` the table stays locked, for a job that has waited for it. */
void job_lock_release(struct runtime *runtime, const struct job_outcome *outcome, bool hand_over);
