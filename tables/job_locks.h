/* A table has one job at a time: the one that has claimed it. */
#pragma once

#include "tables/registry.h"

/* Claims the table that has waited longest for an automatic job, or returns NULL. *cause_us is when the event
 * that made it pending arrived, by the steady clock, or 0 if that was before the start. */
struct runtime *claim_pending(struct registry *registry, struct arena *arena, int64_t *cause_us);

/* False if another job has it. */
bool claim_table(struct runtime *runtime);

/* The claiming job has got a worker. */
void claim_begin(struct runtime *runtime);

enum claim_end {
    CLAIM_UNUSED, /* the job says nothing about the table */
    CLAIM_SUCCEEDED,
    CLAIM_FAILED,
    CLAIM_CANCELLED,
};

struct claim_outcome {
    enum claim_end end;
    const char *message; /* for a failure or a cancellation, after which automatic jobs back off */
};

/* With `hand_over` the table stays claimed, for a job that has waited for it. */
void claim_release(struct runtime *runtime, const struct claim_outcome *outcome, bool hand_over);
