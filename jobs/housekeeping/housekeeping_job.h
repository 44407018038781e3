/* A housekeeping job's own state, and what the three kinds share. Only this folder's files see it. */
#pragma once

#include "jobs/housekeeping/housekeeping.h"
#include "jobs/writer_check.h"
#include "tables/housekeeping_locks.h"

struct housekeeping_job {
    struct housekeeping_request request; /* an automatic job's has only the type */
    struct housekeeping_outcome outcome;

    struct writer_check writers; /* a manifest rewrite's */

    struct arena plan_arena;
    struct expiry *expiry; /* an expiry's plan, in that arena, or NULL */
};

static inline struct housekeeping_job *housekeeping_of(const struct job *job)
{
    return job->kind_state;
}

/* The members of struct job_kind that are the same for all three. */
#define HOUSEKEEPING_KIND_MEMBERS                                                                            \
    .workers = HOUSEKEEPING_WORKERS, .state_size = sizeof(struct housekeeping_job),                          \
    .free_state = housekeeping_drop_plan, .restore = housekeeping_restore, .profile = job_table_profile,     \
    .lock_table = housekeeping_lock_table, .unlock_table = housekeeping_unlock_table,                        \
    .drop_plan = housekeeping_drop_plan

enum status housekeeping_restore(struct job *job, struct error *err) MUST_CHECK;
bool housekeeping_lock_table(struct job *job);
void housekeeping_unlock_table(struct job *job, bool backs_off, bool hand_over);

/* Frees an expiry's plan. Its next step plans anew, with the list that it has stored among the candidates. */
void housekeeping_drop_plan(struct job *job);

/* Refreshes the table after the last step. */
void housekeeping_review(struct job *job, enum status status);

/* The same for an automatic job that has found nothing to do although the evaluation said so. The table is
 * scanned anew, and the job counts as failed, so that the next one waits. */
void housekeeping_review_needless(struct job *job);

/* Fails where the job may not go on: it is cancelled, the table is no longer managed, or the job is automatic
 * and the table paused. */
enum status housekeeping_check_allowed(struct step *step, struct error *err) MUST_CHECK;

/* Fails where this version of the table forbids the job, or the request. */
enum status housekeeping_judge(struct step *step, struct arena *arena, const struct table *head,
                               struct configured_table *configured, struct error *err) MUST_CHECK;

/* Checks, loads and judges. */
enum status housekeeping_load(struct step *step, struct arena *arena, struct configured_table *configured,
                              struct error *err) MUST_CHECK;

/* For the log: "would have " in a dry run, and otherwise "". */
const char *housekeeping_summary_prefix(const struct job *job);
