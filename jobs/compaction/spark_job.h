/* A compaction that is handed to Spark. It has one run, which takes all that is left of the job. Its steps
 * then only look at the run's folder, so it holds neither a worker nor memory of the budget.
 *
 * The folder is prepared, then the job's row is stored durably with Spark as its engine, and then the run is
 * launched. So a restart finds a job with no run, or one whose folder tells whether the run has begun. */
#pragma once

#include "jobs/compaction/spark_runs.h"
#include "jobs/job.h"

/* spark_start.c */

/* After each plan: sets *more if the job now has a run or waits for one. Otherwise the plan is for a local
 * engine, or a dry run. */
enum status spark_job_offer(struct step *step, const struct configured_table *configured, bool *more,
                            struct error *err) MUST_CHECK;

/* True, and the job sleeps, if it waits for a run and as many go on as may. */
bool spark_job_keeps_waiting(struct job *job);

/* spark_job.c */

bool spark_job_has_run(const struct job *job);
void spark_job_sleep(struct job *job);

/* A step of a job that has a run. It takes no notice of the job's cancel token, since a run outlasts a
 * shutdown. */
enum status spark_job_follow(struct step *step, bool *more, struct error *err) MUST_CHECK;

/* Has the run ended, if there is or comes to be one. Under the scheduler's lock. The reason is a constant. */
void spark_job_stop(struct job *job, const char *reason);

/* For a job that is read back from state.db, and for one that has ended in whatever way. */
void spark_job_restore(struct job *job);
void spark_job_end(struct job *job);
