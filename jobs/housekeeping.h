/* What the three housekeeping jobs share. */
#pragma once

#include "jobs/job.h"

/* The members of a job_kind. */
struct job *chore_take_due(const struct workshop *workshop);
enum status chore_restore(struct job *job, struct error *err) MUST_CHECK;
bool chore_claim_table(struct job *job);
void chore_release_table(struct job *job, bool hand_over);
void chore_review(struct job *job, enum status status);

/* Fails where the job may not go on: it is cancelled, the table is no longer managed, or the job is automatic
 * and the table paused. */
enum status chore_check_allowed(struct turn *turn, struct error *err) MUST_CHECK;

/* Fails where this version of the table forbids the job, or the request. */
enum status chore_judge(struct turn *turn, struct arena *arena, const struct table *head,
                        struct subject *subject, struct error *err) MUST_CHECK;

/* Checks, loads and judges. */
enum status chore_load(struct turn *turn, struct arena *arena, struct subject *subject,
                       struct error *err) MUST_CHECK;

/* Frees an expiry's plan. Its next turn plans anew, with the list that it has stored among the candidates. */
void chore_drop_plan(struct job *job);

/* For the log: "deleted 3 files of 2 KiB". */
const char *chore_summary(struct job *job);
