/* A table has one job at a time: the one that has claimed it. */
#pragma once

#include "tables/registry.h"

/* Claims the table that has waited longest for an automatic job, or returns NULL. *cause_us is when the event
 * that made it pending arrived, by the steady clock, or 0 if that was before the start. */
struct runtime *job_lock_pending(struct registry *registry, struct arena *arena, int64_t *cause_us);

/* False if another job has it. */
bool job_lock_try(struct runtime *runtime);

/* The claiming job has got a worker. */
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

/* With `hand_over` the table stays claimed, for a job that has waited for it. */
void job_lock_release(struct runtime *runtime, const struct job_outcome *outcome, bool hand_over);
