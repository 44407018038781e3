/* The threads that run jobs' turns. Slots and lanes limit the turns, and a crew has as many threads as those
 * need. The threads that blocked turns have added end once they are idle. */
#include "jobs/scheduling.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/pool.h"
#include "jobs/lifecycle.h"
#include "tables/reports.h"

#define POSTPONE_MS 50

static void *work(void *argument);

static void add_thread(struct crew *crew)
{
    crew->thread_count++;
    thread_start(crew->kind->type, work, crew);
}

/* Tables that are due stay with the registry or the log until a slot is free. Those whose lanes are full then
 * move there, to make way for the tables behind them. */
static struct job *take_next(struct crew *crew)
{
    if (slots_have_room(&crew->lanes.slots) && !lanes_can_start_automatic(&crew->lanes)) {
        for (const struct lane *lane; (lane = queue_add_due(crew)) && !lane_can_start_automatic(lane);)
            continue;
    }
    return lanes_take(&crew->lanes);
}

/* A pause may have begun, or a window closed, while an automatic job waited in its lane. */
static bool is_no_longer_wanted(const struct job *job)
{
    if (!job->table || job->row.number)
        return false;
    struct arena arena = {0};
    bool is_held = hold_stops_jobs(runtime_report(job->table, &arena).hold.kind);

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
    if (!job->has_claim)
        job->has_claim = job->kind->claim(job);
    return !job->has_claim || flush_yields_to_statement(scheduler, job) || waits_for_scratch(scheduler, job);
}

/* An outage can be long, so nobody waits for such a job. */
static void stand_by(struct scheduler *scheduler, struct job *job)
{
    struct error err;

    error_set(&err, STATUS_UNAVAILABLE, "%s",
              cutoff_has_come() ? "Sinter is stopping" : "the catalog is down");
    watchdog_set_stall(job, err.message);
    standby_add(&scheduler->standby, job);
    lanes_leave(job);
    if (job->kind == &flush_kind)
        flush_waiters_wake(&scheduler->flush_waiters, job->table_key, &err);
}

static void begin_turn(struct crew *crew, struct job *job)
{
    struct scheduler *scheduler = crew->scheduler;

    job->place = PLACE_WORKER;
    job->lane->running++;
    list_append(&scheduler->on_workers, &job->in_queue);
    scheduler->on_workers_count++;
    turn_state_begin(&job->turn, job->lane->slots);
    watchdog_watch_turn(scheduler, job);
    if (++crew->busy_threads == crew->thread_count)
        add_thread(crew);
    else
        crew_wake(crew); /* one wake-up may have stood for several jobs */
}

static void end_turn(struct crew *crew, struct job *job)
{
    struct scheduler *scheduler = crew->scheduler;

    crew->busy_threads--;
    turn_state_end(&job->turn);
    if (job->is_slow)
        job->lane->slow--;
    else
        job->lane->running--;
    list_remove(&job->in_queue);
    scheduler->on_workers_count--;
    pthread_cond_broadcast(&scheduler->turn_ended);
}

static void run_turn(struct crew *crew, struct job *job)
{
    struct scheduler *scheduler = crew->scheduler;
    struct error err;
    bool more;

    queue_record_ends(scheduler, &err);
    begin_turn(crew, job);
    pthread_mutex_unlock(&scheduler->mutex);
    enum status status = job_take_turn(job, &more, &err);
    pthread_mutex_lock(&scheduler->mutex);
    end_turn(crew, job);

    bool goes_on_after_restart = status == STATUS_CANCELLED && scheduler->stopping && !job->cancel_reason;

    if (job->stands_by && !job->cancel_reason) {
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
static void wait_for_work(struct crew *crew)
{
    pthread_mutex_unlock(&crew->scheduler->mutex);
    sem_wait(&crew->wake);
    while (sem_trywait(&crew->wake) == 0)
        continue;
    pthread_mutex_lock(&crew->scheduler->mutex);
}

/* Releases the lock. */
static void end_thread(struct crew *crew)
{
    bool joins = crew->has_ended_thread;
    pthread_t previous = crew->ended_thread;

    crew->has_ended_thread = true;
    crew->ended_thread = pthread_self();
    crew->thread_count--;
    crew_wake(crew); /* for the next thread, if all are to end */
    pthread_cond_broadcast(&crew->scheduler->thread_ended);
    pthread_mutex_unlock(&crew->scheduler->mutex);
    if (joins)
        pthread_join(previous, NULL);
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    struct scheduler *scheduler = crew->scheduler;

    pthread_mutex_lock(&scheduler->mutex);
    while (!scheduler->stopping) {
        struct job *job = take_next(crew);
        bool is_surplus = crew->thread_count - crew->busy_threads > crew->lanes.slots.size + 1;

        if (!job && is_surplus)
            break;
        if (!job) {
            wait_for_work(crew);
        } else if (is_no_longer_wanted(job)) {
            queue_withdraw(scheduler, job);
        } else if (has_to_wait(scheduler, job)) {
            job->wakes_ms = clock_now_ms() + POSTPONE_MS;
            queue_put_to_sleep(scheduler, job);
        } else {
            run_turn(crew, job);
        }
    }
    end_thread(crew);
    return NULL;
}

void workers_start(struct crew *crew)
{
    while (crew->thread_count < crew->lanes.width)
        add_thread(crew);
}

void workers_join(struct crew *crew)
{
    struct scheduler *scheduler = crew->scheduler;

    crew_wake(crew);
    pthread_mutex_lock(&scheduler->mutex);
    while (crew->thread_count > 0)
        pthread_cond_wait(&scheduler->thread_ended, &scheduler->mutex);
    pthread_mutex_unlock(&scheduler->mutex);
    if (crew->has_ended_thread)
        pthread_join(crew->ended_thread, NULL);
}
