/* Asking jobs to stop. */
#include "jobs/scheduler/scheduling.h"

#include "base/text.h"

/* A job that is not on a worker ends at once. It needs another step only if it has to recover from an
 * interruption, or to stop another process. */
static void cancel(struct scheduler *scheduler, struct job_entry *entry, const char *reason, bool backs_off)
{
    struct error err;

    entry->cancel_reason = reason;
    if (backs_off && !entry->job->dry_run)
        entry->backs_off = true;
    if (entry->job->kind->cancel)
        entry->job->kind->cancel(entry->job, reason);
    cancel_request(&entry->job->cancel);
    if (entry->place == PLACE_WORKER)
        return;
    if (!entry->job->interrupted && !job_runs_elsewhere(entry->job)) {
        error_set(&err, STATUS_CANCELLED, "%s", reason);
        queue_retire(scheduler, entry, &err);
    } else if (entry->place == PLACE_OUTAGE_QUEUE || entry->place == PLACE_ASLEEP) {
        queue_resume(scheduler, entry);
    }
}

void scheduler_cancel(struct scheduler *scheduler, const char *id)
{
    pthread_mutex_lock(&scheduler->mutex);
    struct job_entry *entry = queue_find(scheduler, id);

    if (entry)
        cancel(scheduler, entry, "cancelled on request", true);
    pthread_mutex_unlock(&scheduler->mutex);
}

static bool is_in_scope(const struct job_entry *entry, struct pause_scope scope)
{
    /* Flushes have no runtime, and no pause stops them. */
    if (!entry->job->table)
        return false;
    if (scope.table)
        return entry->job->table == scope.table;
    return !scope.catalog || text_equal(entry->catalog, scope.catalog);
}

void scheduler_cancel_scope(struct scheduler *scheduler, struct pause_scope scope)
{
    pthread_mutex_lock(&scheduler->mutex);
    FOR_EACH_ENTRY(entry, scheduler)
    {
        if (!is_in_scope(entry, scope))
            continue;
        if (entry->place != PLACE_WORKER && !entry->job->row.number)
            queue_withdraw(scheduler, entry);
        else
            cancel(scheduler, entry, "cancelled by a pause", false);
    }
    pthread_mutex_unlock(&scheduler->mutex);
}
