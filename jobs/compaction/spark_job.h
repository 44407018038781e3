/* A compaction that is handed to Spark. It has one run (engine/spark/run.h), which takes all that is left of
 * the job and outlasts a restart of Sinter.
 *
 * A job that Spark is to take goes through these states:
 * - Waiting, while spark.max-runs others run. It then plans again.
 * - Prepared. The run's folder is made first, and then the job's row is stored durably with Spark as
 *   its engine. So a restart finds a job with no run, or one whose folder tells whether the run has begun,
 *   and no job is submitted twice.
 * - Running. The job has dropped its plan. Its steps only look at the folder, four times a second, and
 *   at the table for other writers, once a second. In between it holds no worker, and no memory of the
 *   budget.
 * - Ended. The catalog, and not Spark, tells what has been committed. The job fails if a commit that
 *   Spark reports is missing, is not a `replace`, or changes the number of rows where there were
 *   no deletes. */
#pragma once

#include "jobs/compaction/spark_runs.h"
#include "jobs/job.h"

/* spark_start.c */

/* After each plan: sets *more if the job now has a run or waits for one. Otherwise the plan is for a local
 * engine, or a dry run. */
enum status spark_job_start_if_chosen(struct step *step, const struct configured_table *configured,
                                      bool *more, struct error *err) MUST_CHECK;

/* If the job waits for a run and spark.max-runs are still running, this puts it to sleep and returns true. */
bool spark_job_keeps_waiting(struct job *job);

/* spark_job.c */

bool spark_job_has_run(const struct job *job);
void spark_job_sleep(struct job *job);

/* A step of a job that has a run. It takes no notice of the job's cancel token, since a run outlasts a
 * shutdown. */
enum status spark_job_follow(struct step *step, bool *more, struct error *err) MUST_CHECK;

/* Asks the job's run to stop, or a run that it starts later. Under the scheduler's lock. The reason is a
 * constant. */
void spark_job_stop(struct job *job, const char *reason);

/* For a job that is read back from state.db, and for one that has ended in whatever way. */
void spark_job_restore(struct job *job);
void spark_job_end(struct job *job);
