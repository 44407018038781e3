/* What the three housekeeping jobs share. */
#pragma once

#include "jobs/job.h"

/* The members of a job_kind. */
struct job *housekeeping_take_due(const struct job_context *context);
enum status housekeeping_restore(struct job *job, struct error *err) MUST_CHECK;
bool housekeeping_lock_table(struct job *job);
void housekeeping_unlock_table(struct job *job, bool hand_over);
void housekeeping_review(struct job *job, enum status status);

/* Fails where the job may not go on: it is cancelled, the table is no longer managed, or the job is automatic
 * and the table paused. */
enum status housekeeping_check_allowed(struct step *step, struct error *err) MUST_CHECK;

/* Fails where this version of the table forbids the job, or the request. */
enum status housekeeping_judge(struct step *step, struct arena *arena, const struct table *head,
                               struct configured_table *configured, struct error *err) MUST_CHECK;

/* Checks, loads and judges. */
enum status housekeeping_load(struct step *step, struct arena *arena, struct configured_table *configured,
                              struct error *err) MUST_CHECK;

/* Frees an expiry's plan. Its next step plans anew, with the list that it has stored among the candidates. */
void housekeeping_drop_plan(struct job *job);

/* For the log: "deleted 3 files of 2 KiB". */
const char *housekeeping_summary(struct job *job);
