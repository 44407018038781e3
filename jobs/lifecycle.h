/* A job's steps and its end, apart from who runs them when.
 *
 * The state in its row goes from queued to running at its first step, and from there to succeeded, failed or
 * cancelled. A job is interrupted, and queued again, in three cases: Sinter stops or crashes, its catalog is
 * down, or its step is broken off for other work. Its next step is then the same in all three: it settles the
 * job's commit (intent.h) and plans anew.
 *
 * A job that was running at three crashes fails, since it may be their cause. */
#pragma once

#include "jobs/job.h"

/* Makes a job from a row that the last process left unfinished. It always sets *out, which the caller owns.
 * STATUS_NOT_FOUND means that the job cannot go on and has to be ended. */
enum status job_restore(const struct job_context *context, const struct job_kind *kind,
                        const struct job_row *row, struct job **out, struct error *err) MUST_CHECK;

/* Runs one step on this thread, and sets *more if the job needs another. The job's members then say what that
 * one has to wait for. Without *more the table has been refreshed, and the job is ready for job_end(). */
enum status job_take_step(struct job *job, bool *more, struct error *err) MUST_CHECK;

/* Stores how the job has ended. `failure` is NULL after a success. `cancel_reason` is NULL unless somebody
 * has asked the job to stop. Returns false if state.db does not show that end, which a later job_save()
 * mends. */
bool job_end(struct job *job, const struct error *failure, const char *cancel_reason);
