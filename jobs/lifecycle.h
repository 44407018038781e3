/* A job from its making to its end, apart from who runs it when. */
#pragma once

#include "jobs/job.h"

/* STATUS_NOT_FOUND, with *out set, for a job that can only be ended. */
enum status job_restore(const struct job_context *context, const struct job_kind *kind,
                        const struct job_row *row, struct job **out, struct error *err) MUST_CHECK;

/* Runs one turn on this thread, and sets *more if the job needs another, which has to wait for the catalog if
 * the job then `awaits_catalog`. Otherwise the table has been refreshed, and the job is ready for job_end().
 */
enum status job_take_step(struct job *job, bool *more, struct error *err) MUST_CHECK;

/* Stores how the job has ended. `failure` is NULL after a success. `cancel_reason` is NULL unless somebody
 * has asked the job to stop. Returns false if state.db does not show that end, which a later job_save()
 * mends. */
bool job_end(struct job *job, const struct error *failure, const char *cancel_reason);
