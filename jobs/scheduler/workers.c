/* The threads that run jobs' steps. Slots and lanes limit the steps, and a worker group has as many threads
 * as those need. The threads that blocked steps have added end once they are idle. */
#include "jobs/scheduler/scheduling.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/pool.h"
#include "jobs/lifecycle.h"
#include "tables/reports.h"

#define POSTPONE_MS 50

static void *work(void *argument);

static void add_thread(struct worker_group *worker_group)
{
    worker_group->thread_count++;
    thread_start(worker_group->kind->type, work, worker_group);
}

/* Tables that are due stay with the registry or the log until a slot is free. Those whose lanes are full then
 * move there, to make way for the tables behind them. */
static struct job *take_next(struct worker_group *worker_group)
{
    if (slots_have_room(&worker_group->lanes.slots) && !lanes_can_start_automatic(&worker_group->lanes)) {
        for (const struct lane *lane;
             (lane = queue_add_due(worker_group)) && !lane_can_start_automatic(lane);)
            continue;
    }
    return lanes_take(&worker_group->lanes);
}

/* A pause may have begun, or a window closed, while an automatic job waited in its lane. */
static bool is_no_longer_wanted(const struct job *job)
{
    if (!job->table || job->row.number)
        return false;
    struct arena arena = {0};
    bool is_held = wait_reason_stops_jobs(runtime_report(job->table, &arena).wait_reason.kind);

    arena_release(&arena);
    return is_held;
}

static bool waits_for_scratch(struct scheduler *scheduler, const struct job *job)
{
    if (job->cancel_reason || scratch_room_has(&scheduler->scratch_room, job->awaited_scratch_bytes))
        return false;
    watchdog_free_scratch(scheduler);
    return true;
}

static bool has_to_wait(struct scheduler *scheduler, struct job *job)
{
    if (!job->has_table_lock)
        job->has_table_lock = job->kind->claim(job);
    return !job->has_table_lock || flush_yields_to_statement(scheduler, job) ||
           waits_for_scratch(scheduler, job);
}

/* An outage can be long, so nobody waits for such a job. */
static void stand_by(struct scheduler *scheduler, struct job *job)
{
    struct error err;

    error_set(&err, STATUS_UNAVAILABLE, "%s",
              cutoff_has_come() ? "Sinter is stopping" : "the catalog is down");
    watchdog_set_stall(job, err.message);
    outage_queue_add(&scheduler->outage_queue, job);
    lanes_leave(job);
    if (job->kind == &flush_kind)
        flush_waiters_wake(&scheduler->flush_waiters, job->table_key, &err);
}

static void begin_step(struct worker_group *worker_group, struct job *job)
{
    struct scheduler *scheduler = worker_group->scheduler;

    job->place = PLACE_WORKER;
    job->lane->running++;
    list_append(&scheduler->on_workers, &job->in_queue);
    scheduler->on_workers_count++;
    step_state_begin(&job->step, job->lane->slots);
    watchdog_watch_step(scheduler, job);
    if (++worker_group->busy_threads == worker_group->thread_count)
        add_thread(worker_group);
    else
        worker_group_wake(worker_group); /* one wake-up may have stood for several jobs */
}

static void end_step(struct worker_group *worker_group, struct job *job)
{
    struct scheduler *scheduler = worker_group->scheduler;

    worker_group->busy_threads--;
    step_state_end(&job->step);
    if (job->is_slow)
        job->lane->slow--;
    else
        job->lane->running--;
    list_remove(&job->in_queue);
    scheduler->on_workers_count--;
    pthread_cond_broadcast(&scheduler->step_ended);
}

static void run_step(struct worker_group *worker_group, struct job *job)
{
    struct scheduler *scheduler = worker_group->scheduler;
    struct error err;
    bool more;

    queue_record_ends(scheduler, &err);
    begin_step(worker_group, job);
    pthread_mutex_unlock(&scheduler->mutex);
    enum status status = job_take_step(job, &more, &err);
    pthread_mutex_lock(&scheduler->mutex);
    end_step(worker_group, job);

    bool goes_on_after_restart = status == STATUS_CANCELLED && scheduler->stopping && !job->cancel_reason;

    if (job->awaits_catalog && !job->cancel_reason) {
        stand_by(scheduler, job);
    } else if (!more && !goes_on_after_restart) {
        queue_retire(scheduler, job, status == STATUS_OK ? NULL : &err);
    } else {
        watchdog_set_stall(job, NULL);
        if (job->wakes_ms && (!job->cancel_reason || spark_job_has_run(job)))
            queue_put_to_sleep(scheduler, job);
        else
            queue_resume(scheduler, job);
    }
}

/* The caller looks at everything that has been posted so far. */
static void wait_for_work(struct worker_group *worker_group)
{
    pthread_mutex_unlock(&worker_group->scheduler->mutex);
    sem_wait(&worker_group->wake);
    while (sem_trywait(&worker_group->wake) == 0)
        continue;
    pthread_mutex_lock(&worker_group->scheduler->mutex);
}

/* Releases the lock. */
static void end_thread(struct worker_group *worker_group)
{
    struct ended_thread previous = ended_thread_replace(&worker_group->last_ended);

    worker_group->thread_count--;
    worker_group_wake(worker_group); /* for the next thread, if all are to end */
    pthread_cond_broadcast(&worker_group->scheduler->thread_ended);
    pthread_mutex_unlock(&worker_group->scheduler->mutex);
    ended_thread_join(previous);
}

static void *work(void *argument)
{
    struct worker_group *worker_group = argument;
    struct scheduler *scheduler = worker_group->scheduler;

    pthread_mutex_lock(&scheduler->mutex);
    while (!scheduler->stopping) {
        struct job *job = take_next(worker_group);
        bool is_surplus =
            worker_group->thread_count - worker_group->busy_threads > worker_group->lanes.slots.size + 1;

        if (!job && is_surplus)
            break;
        if (!job) {
            wait_for_work(worker_group);
        } else if (is_no_longer_wanted(job)) {
            queue_withdraw(scheduler, job);
        } else if (has_to_wait(scheduler, job)) {
            job->wakes_ms = clock_now_ms() + POSTPONE_MS;
            queue_put_to_sleep(scheduler, job);
        } else {
            run_step(worker_group, job);
        }
    }
    end_thread(worker_group);
    return NULL;
}

void workers_start(struct worker_group *worker_group)
{
    while (worker_group->thread_count < worker_group->lanes.width)
        add_thread(worker_group);
}

void workers_join(struct worker_group *worker_group)
{
    struct scheduler *scheduler = worker_group->scheduler;

    worker_group_wake(worker_group);
    pthread_mutex_lock(&scheduler->mutex);
    while (worker_group->thread_count > 0)
        pthread_cond_wait(&scheduler->thread_ended, &scheduler->mutex);
    pthread_mutex_unlock(&scheduler->mutex);
    ended_thread_join(worker_group->last_ended);
}
