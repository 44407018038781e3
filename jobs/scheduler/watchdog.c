/* One thread that wakes sleeping jobs and checks the steps that run. It keeps a slow step from holding up
 * others, and reports one that has stalled. With no job it sleeps.
 *
 * One table can be sick while the others of its lane are not. So the watchdog does this:
 *
 *                                   A flush that is not large      Any other step
 *   It is slow after                250 ms                         5 s blocked, or 1 s without a byte
 *   Slow steps that stop counting   16                             as many as the lane's limit
 *     against their lane
 *   It is broken off after          1 s without a byte             5 s without a byte
 *   It is reported as stalled after 5 s blocked                    1 min blocked
 *
 * Any flush is also reported once its step has lasted a minute.
 *
 * A step is broken off only if its lane is still full and jobs wait, or if it holds scratch space for which
 * another batch waits. Its job is then interrupted (lifecycle.h), and goes on in a lane of the tables that
 * have failed. There only a need for scratch space can break it off again, and that fails the job unless it
 * has a commit to settle. */
#include "jobs/scheduler/scheduling.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"

#define CHECK_MS 50

/* An ordinary flush takes milliseconds, while other jobs can wait long for a large file. */
#define SLOW_FLUSH_MS 250
#define SHORT_SILENCE_MS SECOND_MS
#define LONG_SILENCE_MS (5 * SECOND_MS)
#define SLOW_WAIT_MS (5 * SECOND_MS)
#define STALLED_FLUSH_MS (5 * SECOND_MS)
#define STALLED_MS MINUTE_MS

enum {
    MAX_SLOW_FLUSHES_PER_LANE = 16
};

void watchdog_watch_step(struct scheduler *scheduler, struct job_entry *entry)
{
    entry->is_slow = entry->stall_is_noted = false;
    queue_call_watchdog(scheduler, clock_now_ms() + CHECK_MS);
}

static bool is_ordinary_flush(const struct job_entry *entry)
{
    return entry->job->kind->is_urgent && !entry->lane->key.is_large;
}

static bool has_queue(const struct lane *lane)
{
    return lane->automatic.first || lane->runnable.first;
}

static bool is_slow(const struct job_entry *entry, int64_t step_ms, int64_t blocked_ms)
{
    if (is_ordinary_flush(entry))
        return step_ms >= SLOW_FLUSH_MS;
    return blocked_ms >= SLOW_WAIT_MS || blocking_silence_ms(&entry->job->step.blocking) >= SHORT_SILENCE_MS;
}

/* The job then has its next step in the lane of the tables that have failed, where it may take its time. */
static void interrupt_if_silent(struct job_entry *entry)
{
    int64_t max_silence_ms = is_ordinary_flush(entry) ? SHORT_SILENCE_MS : LONG_SILENCE_MS;

    if (blocking_silence_ms(&entry->job->step.blocking) >= max_silence_ms)
        blocking_interrupt(&entry->job->step.blocking);
}

static void make_way(struct scheduler *scheduler, struct job_entry *entry, int64_t step_ms,
                     int64_t blocked_ms)
{
    struct lane *lane = entry->lane;
    bool is_flush = is_ordinary_flush(entry), slow = is_slow(entry, step_ms, blocked_ms);
    bool has_room_for_slow = lane->slow < (is_flush ? MAX_SLOW_FLUSHES_PER_LANE : lane->width);

    if (slow && is_flush)
        step_state_give_up_slot(&entry->job->step);
    if (slow && !entry->is_slow && has_room_for_slow) {
        entry->is_slow = true;
        lane->running--;
        lane->slow++;
        worker_group_wake(worker_group_of(scheduler, entry->job->kind));
    }
    bool keeps_others_waiting = !has_room_for_slow && lane_is_full(lane) && has_queue(lane);

    if (keeps_others_waiting && !lane->key.has_failed)
        interrupt_if_silent(entry);
}

void watchdog_free_scratch(struct scheduler *scheduler)
{
    for (struct link *link = scheduler->on_workers.first; link; link = link->next) {
        if (ENTRY_OF(link)->job->step.scratch_bytes > 0)
            interrupt_if_silent(ENTRY_OF(link));
    }
}

static void note_stall(struct job_entry *entry, bool waits_for_peer, int64_t lasted_ms)
{
    struct arena arena = {0};
    struct time_text since = clock_format(clock_now_ms() - lasted_ms);
    const char *cause = "it has committed nothing";
    LOG_SCOPE(table_log_scope(entry->catalog, entry->name, entry->id));

    if (waits_for_peer)
        cause = arena_printf(&arena, "it has been waiting for catalog %s or for %s", entry->catalog,
                             entry->lane->key.storage);
    entry->stall_is_noted = true;
    entry_set_stall(entry, arena_printf(&arena, "the job has stalled: %s since %s", cause, since.text));
    log_warning("job %s has stalled: %s since %s", entry->id, cause, since.text);
    arena_release(&arena);
}

/* Jobs join a queue at its end, so those before one that is marked are marked too. */
static void mark_queue(const struct list *queue)
{
    for (struct link *link = queue->last; link && !ENTRY_OF(link)->stall; link = link->previous)
        entry_set_stall(ENTRY_OF(link), "the job waits behind stalled jobs of the same catalog and storage");
}

static void report(struct job_entry *entry, int64_t step_ms, int64_t blocked_ms)
{
    bool waits_too_long = blocked_ms >= (is_ordinary_flush(entry) ? STALLED_FLUSH_MS : STALLED_MS);
    bool runs_too_long = entry->job->kind->is_urgent && step_ms >= STALLED_MS;

    if (!waits_too_long && !runs_too_long) {
        /* A flush stays stalled until its step ends, since only then are its rows in the table. */
        if (!entry->job->kind->is_urgent)
            entry_set_stall(entry, NULL);
        return;
    }
    if (!entry->stall_is_noted || !entry->stall)
        note_stall(entry, waits_too_long, waits_too_long ? blocked_ms : step_ms);
    if (lane_is_full(entry->lane)) {
        mark_queue(&entry->lane->automatic);
        mark_queue(&entry->lane->runnable);
    }
}

static void check_steps(struct scheduler *scheduler)
{
    int64_t now_us = clock_steady_us();

    for (struct link *link = scheduler->on_workers.first; link; link = link->next) {
        struct job_entry *entry = ENTRY_OF(link);
        int64_t step_ms = (now_us - entry->job->step.began_us) / 1000;
        int64_t blocked_ms = blocking_duration_ms(&entry->job->step.blocking);

        make_way(scheduler, entry, step_ms, blocked_ms);
        step_state_reclaim_memory(&entry->job->step, now_us);
        report(entry, step_ms, blocked_ms);
    }
}

static void check_disks(struct scheduler *scheduler)
{
    struct error err;
    enum status status = queue_record_ends(scheduler, &err);

    if (status != STATUS_OK)
        error_wrap(&err, "state.db cannot be written");
    self_check_run(&scheduler->self_check, &scheduler->mutex, status == STATUS_OK ? NULL : &err);
}

static void *watch(void *argument)
{
    struct scheduler *scheduler = argument;
    struct watchdog *watchdog = &scheduler->watchdog;

    pthread_mutex_lock(&scheduler->mutex);
    while (!watchdog->stopping) {
        int64_t now_ms = clock_now_ms();

        for (struct timer *timer; (timer = timers_take_due(&scheduler->sleepers, now_ms));)
            queue_resume(scheduler, CONTAINER_OF(timer, struct job_entry, timer));
        check_steps(scheduler);
        if (scheduler->self_check.due_ms <= now_ms) {
            check_disks(scheduler);
            continue;
        }
        watchdog->wakes_ms = MIN(timers_next_ms(&scheduler->sleepers), scheduler->self_check.due_ms);
        if (scheduler->on_workers.first)
            watchdog->wakes_ms = MIN(watchdog->wakes_ms, now_ms + CHECK_MS);
        clock_wait(&watchdog->changed, &scheduler->mutex, watchdog->wakes_ms);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return NULL;
}

void watchdog_start(struct scheduler *scheduler)
{
    scheduler->watchdog.started = true;
    scheduler->watchdog.thread = thread_start("watchdog", watch, scheduler);
}

void watchdog_stop(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->watchdog.stopping = true;
    pthread_cond_signal(&scheduler->watchdog.changed);
    pthread_mutex_unlock(&scheduler->mutex);
    if (scheduler->watchdog.started)
        pthread_join(scheduler->watchdog.thread, NULL);
}
