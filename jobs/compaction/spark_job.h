/* A compaction that is handed to Spark. It has one run, which takes all that is left of the job. Its steps
 * then only look at the run's folder, so it holds neither a worker nor memory of the budget.
 *
 * The folder is prepared, then the job's row is stored durably with Spark as its engine, and then the run is
 * launched. So a restart finds a job with no run, or one whose folder tells whether the run has begun. */
#pragma once

#include "engine/spark/spark.h"
#include "state/job_rows.h"

#include <stdatomic.h>
#include <sys/types.h>

struct job;
struct configured_table;
struct step;

/* What all such jobs share. */
struct spark_runs {
    const struct spark_config *config;
    const char *folder; /* with one for each run */
    _Atomic int64_t running, waiting;
};

/* A job's own. */
struct spark_standing {
    bool runs, waits; /* it is among the site's */
    pid_t supervisor; /* where this process has launched it and not yet reaped it */
    bool launched;
    int64_t commits_seen;
    int failed_looks;
    int64_t writers_check_ms; /* when to look for other writers next */
    _Atomic(const char *) stop_reason;
};

/* spark_start.c */

/* After each plan: sets *more if the job now has a run or waits for one. Otherwise the plan is for a local
 * engine, or a dry run. */
enum status spark_job_offer(struct step *step, const struct configured_table *configured, bool *more,
                            struct error *err) MUST_CHECK;

/* True, and the job sleeps, if it waits for a run and as many go on as may. */
bool spark_job_keeps_waiting(struct job *job);

/* spark_job.c */

bool spark_job_has_run(const struct job *job);
const char *spark_job_folder(const struct job *job, struct arena *arena);
void spark_job_sleep(struct job *job);

/* A step of a job that has a run. It takes no notice of the job's cancel token, since a run outlasts a
 * shutdown. */
enum status spark_job_follow(struct step *step, bool *more, struct error *err) MUST_CHECK;

/* Has the run ended, if there is or comes to be one. Under the scheduler's lock. The reason is a constant. */
void spark_job_stop(struct job *job, const char *reason);

/* For a job that is read back from state.db, and for one that has ended in whatever way. */
void spark_job_restore(struct job *job);
void spark_job_end(struct job *job);

/* Ends and removes the runs that no unfinished job has. Before any worker starts. */
enum status spark_runs_remove_stale(const struct spark_runs *site, struct database *state,
                                    struct error *err) MUST_CHECK;
