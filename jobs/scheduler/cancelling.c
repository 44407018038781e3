/* Asking jobs to stop. */
#include "jobs/scheduler/scheduling.h"

#include "base/text.h"

/* A job in a queue has nothing to clean up and ends at once, unless an earlier process began it or Spark has
 * it. */
static void cancel(struct scheduler *scheduler, struct job *job, const char *reason, bool backs_off)
{
    struct error err;

    job->cancel_reason = reason;
    job->backs_off |= backs_off && !job->request.dry_run;
    spark_job_stop(job, reason);
    cancel_request(&job->cancel);
    if (job->place == PLACE_WORKER)
        return;
    if (!job->interrupted && !spark_job_has_run(job)) {
        error_set(&err, STATUS_CANCELLED, "%s", reason);
        queue_retire(scheduler, job, &err);
    } else if (job->place == PLACE_OUTAGE_QUEUE || job->place == PLACE_ASLEEP) {
        queue_resume(scheduler, job);
    }
}

void scheduler_cancel(struct scheduler *scheduler, const char *id)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct job *job = queue_find(scheduler, id);

    if (job)
        cancel(scheduler, job, "cancelled on request", true);
    pthread_mutex_unlock(&scheduler->mutex);
}

static bool is_in_scope(const struct job *job, struct pause_scope scope)
{
    if (!job->table)
        return false;
    if (scope.table)
        return job->table == scope.table;
    return !scope.catalog || text_equal(job->catalog, scope.catalog);
}

void scheduler_cancel_scope(struct scheduler *scheduler, struct pause_scope scope)
{
    pthread_mutex_lock(&scheduler->mutex);
    FOR_EACH_JOB(job, scheduler)
    {
        if (!is_in_scope(job, scope))
            continue;
        if (job->place != PLACE_WORKER && !job->row.number)
            queue_withdraw(scheduler, job);
        else
            cancel(scheduler, job, "cancelled by a pause", false);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}
