/* How a job enters the scheduler, moves between its places, and leaves. */
#include "jobs/scheduler/scheduling.h"

#include "base/clock.h"
#include "base/log.h"
#include "jobs/lifecycle.h"

struct worker_group *worker_group_of(struct scheduler *scheduler, const struct job_kind *kind)
{
    return &scheduler->worker_groups[kind->workers];
}

void worker_group_wake(void *group)
{
    sem_post(&((struct worker_group *)group)->wake);
}

struct job_entry *queue_find(struct scheduler *scheduler, const char *id)
{
    return MAP_FIND(&scheduler->jobs, bytes_of_text(id), struct job_entry, by_id);
}

struct job_entry *queue_first_on(const struct worker_group *group, const char *table_key)
{
    return MAP_FIND(&group->by_table, bytes_of_text(table_key), struct job_entry, by_table);
}

void queue_call_watchdog(struct scheduler *scheduler, int64_t due_ms)
{
    if (due_ms >= scheduler->watchdog.wakes_ms)
        return;
    scheduler->watchdog.wakes_ms = due_ms;
    pthread_cond_signal(&scheduler->watchdog.changed);
}

static struct job_entry *enter(struct scheduler *scheduler, struct job *job)
{
    struct job_entry *entry = entry_new(job);

    map_add(&scheduler->jobs, &entry->by_id, bytes_of_text(entry->id));
    scheduler->unfinished_count++;
    return entry;
}

static void leave_place(struct scheduler *scheduler, struct job_entry *entry)
{
    list_remove(&entry->in_queue);
    timers_set(&scheduler->sleepers, &entry->timer, NEVER);
}

static void put_in_lane(struct scheduler *scheduler, struct job_entry *entry)
{
    leave_place(scheduler, entry);
    entry->job->wakes_ms = 0;
    if (!entry->lane || !lanes_keep(entry))
        lanes_join(&worker_group_of(scheduler, entry->job->kind)->lanes, entry);
    lanes_queue(entry);
}

void queue_resume(struct scheduler *scheduler, struct job_entry *entry)
{
    put_in_lane(scheduler, entry);
    worker_group_wake(worker_group_of(scheduler, entry->job->kind));
}

void queue_put_to_sleep(struct scheduler *scheduler, struct job_entry *entry)
{
    leave_place(scheduler, entry);
    entry->place = PLACE_ASLEEP;
    timers_set(&scheduler->sleepers, &entry->timer, entry->job->wakes_ms);
    queue_call_watchdog(scheduler, entry->job->wakes_ms);
}

static void make_first(struct worker_group *group, struct job_entry *entry, bool has_table_lock)
{
    map_add(&group->by_table, &entry->by_table, bytes_of_text(entry->job->table_key));
    entry->has_table_lock = has_table_lock;
    put_in_lane(group->scheduler, entry);
}

void queue_add(struct scheduler *scheduler, struct job *job)
{
    struct worker_group *group = worker_group_of(scheduler, job->kind);
    struct job_entry *first = queue_first_on(group, job->table_key);
    struct job_entry *entry = enter(scheduler, job);

    if (first) {
        entry->place = PLACE_BEHIND;
        list_append(&first->behind, &entry->in_queue);
        scheduler->behind_count++;
    } else {
        make_first(group, entry, job->kind->lock_table(job));
        worker_group_wake(group);
    }
}

struct lane *queue_add_due(struct worker_group *group)
{
    struct job *job;

    while ((job = group->take_due(&group->scheduler->context))) {
        struct job_entry *first = queue_first_on(group, job->table_key);

        if (!first) {
            struct job_entry *entry = enter(group->scheduler, job);

            make_first(group, entry, true);
            return entry->lane;
        }
        /* That job was still asking for the table's lock, and will do this one's work. */
        first->has_table_lock = true;
        job_free(job);
    }
    return NULL;
}

void queue_remove(struct scheduler *scheduler, struct job_entry *entry)
{
    entry_set_stall(entry, NULL);
    leave_place(scheduler, entry);
    lanes_leave(entry);
    map_remove(&scheduler->jobs, &entry->by_id);
    scheduler->unfinished_count--;
    if (entry->place == PLACE_BEHIND)
        scheduler->behind_count--;
    else
        map_remove(&worker_group_of(scheduler, entry->job->kind)->by_table, &entry->by_table);
}

/* For a table's first job, once it is removed. */
static void hand_over_table(struct scheduler *scheduler, struct job_entry *entry)
{
    struct worker_group *group = worker_group_of(scheduler, entry->job->kind);
    struct link *next = list_take_first(&entry->behind);

    if (entry->has_table_lock)
        entry->job->kind->unlock_table(entry->job, entry->backs_off, next != NULL);
    if (!next)
        return;
    while (entry->behind.first)
        list_append(&ENTRY_OF(next)->behind, entry->behind.first);
    scheduler->behind_count--;
    make_first(group, ENTRY_OF(next), entry->has_table_lock);
    worker_group_wake(group);
}

/* A job whose end is not stored still pins history, and a client may be waiting for it. So this is tried
 * before each step and each read of the jobs. */
enum status queue_record_ends(struct scheduler *scheduler, struct error *err)
{
    while (scheduler->unrecorded.first) {
        TRY(job_save(ENTRY_OF(scheduler->unrecorded.first)->job, err));
        entry_free(ENTRY_OF(list_take_first(&scheduler->unrecorded)));
    }
    return STATUS_OK;
}

/* A job that never got into state.db needs no end there. One of them is kept all the same, because the
 * attempts to store it tell when state.db can be written again. */
void queue_put_away(struct scheduler *scheduler, struct job_entry *entry, bool recorded)
{
    if (recorded || (!entry->job->row.number && scheduler->unrecorded.first)) {
        entry_free(entry);
        return;
    }
    list_append(&scheduler->unrecorded, &entry->in_queue);
    queue_call_watchdog(scheduler, self_check_request(&scheduler->self_check));
}

/* The history may be a hundredth too long, so that it need not be cut after every job. */
static void prune(struct scheduler *scheduler)
{
    int64_t history = scheduler->job_history + scheduler->flush_all_count;
    struct error err;

    if (++scheduler->ended_since_pruning <= history / 100)
        return;
    scheduler->ended_since_pruning = 0;
    if (job_rows_prune(scheduler->context.state, history, &err) != STATUS_OK)
        log_warning("cannot shorten the history of jobs: %s", err.message);
}

void queue_retire(struct scheduler *scheduler, struct job_entry *entry, const struct error *failure)
{
    struct job *job = entry->job;

    queue_remove(scheduler, entry);
    if (entry->began_us)
        metrics_observe(TIME_JOB, clock_steady_us() - entry->began_us);
    bool recorded = job_end(job, failure, entry->cancel_reason);

    if (entry->place != PLACE_BEHIND)
        hand_over_table(scheduler, entry);
    if (job->kind->is_urgent) {
        flush_waiters_wake(&scheduler->flush_waiters, job->table_key, failure);
        if (job->row.state == JOB_FAILED)
            queue_call_watchdog(scheduler, self_check_request(&scheduler->self_check));
    }
    queue_put_away(scheduler, entry, recorded);
    prune(scheduler);
}

void queue_withdraw(struct scheduler *scheduler, struct job_entry *entry)
{
    queue_remove(scheduler, entry);
    entry->job->row.state = JOB_CANCELLED;
    hand_over_table(scheduler, entry);
    entry_free(entry);
}
