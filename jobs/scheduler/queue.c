/* How a job enters the scheduler, moves between its places, and leaves. */
#include "jobs/scheduler/scheduling.h"

#include "base/clock.h"
#include "base/log.h"
#include "jobs/lifecycle.h"

struct worker_group *worker_group_of(struct scheduler *scheduler, const struct job_kind *kind)
{
    if (kind == &compact_kind)
        return &scheduler->worker_groups[COMPACTION_WORKER_GROUP];
    return &scheduler->worker_groups[kind == &flush_kind ? FLUSH_WORKER_GROUP : HOUSEKEEPING_WORKER_GROUP];
}

void worker_group_wake(void *worker_group)
{
    sem_post(&((struct worker_group *)worker_group)->wake);
}

struct job *queue_find(struct scheduler *scheduler, const char *id)
{
    return MAP_FIND(&scheduler->jobs, bytes_of_text(id), struct job, by_id);
}

struct job *queue_first_on(const struct worker_group *worker_group, const char *table_key)
{
    return MAP_FIND(&worker_group->by_table, bytes_of_text(table_key), struct job, by_table);
}

static void enter(struct scheduler *scheduler, struct job *job)
{
    job->id = job->row.id;
    job->catalog = job->row.catalog;
    job->name = job->row.name;
    job->is_requested = job->row.request != NULL;
    map_add(&scheduler->jobs, &job->by_id, bytes_of_text(job->id));
    scheduler->unfinished_count++;
}

static void leave_place(struct scheduler *scheduler, struct job *job)
{
    list_remove(&job->in_queue);
    timers_set(&scheduler->sleepers, &job->timer, NEVER);
}

static void put_in_lane(struct scheduler *scheduler, struct job *job)
{
    leave_place(scheduler, job);
    job->wakes_ms = 0;
    if (!job->lane || !lanes_keep(job))
        lanes_join(&worker_group_of(scheduler, job->kind)->lanes, job);
    lanes_queue(job);
}

void queue_resume(struct scheduler *scheduler, struct job *job)
{
    put_in_lane(scheduler, job);
    worker_group_wake(worker_group_of(scheduler, job->kind));
}

void queue_put_to_sleep(struct scheduler *scheduler, struct job *job)
{
    leave_place(scheduler, job);
    job->place = PLACE_ASLEEP;
    timers_set(&scheduler->sleepers, &job->timer, job->wakes_ms);
    watchdog_expect(scheduler, job->wakes_ms);
}

static void make_first(struct worker_group *worker_group, struct job *job, bool has_table_lock)
{
    map_add(&worker_group->by_table, &job->by_table, bytes_of_text(job->table_key));
    job->has_table_lock = has_table_lock;
    put_in_lane(worker_group->scheduler, job);
}

void queue_add(struct scheduler *scheduler, struct job *job)
{
    struct worker_group *worker_group = worker_group_of(scheduler, job->kind);
    struct job *first = queue_first_on(worker_group, job->table_key);

    enter(scheduler, job);
    if (first) {
        job->place = PLACE_BEHIND;
        list_append(&first->behind, &job->in_queue);
        scheduler->behind_count++;
    } else {
        make_first(worker_group, job, job->kind->claim(job));
        worker_group_wake(worker_group);
    }
}

struct lane *queue_add_due(struct worker_group *worker_group)
{
    for (struct job *job; (job = worker_group->kind->take_due(&worker_group->scheduler->context));) {
        struct job *first = queue_first_on(worker_group, job->table_key);

        if (!first) {
            enter(worker_group->scheduler, job);
            make_first(worker_group, job, true);
            return job->lane;
        }
        /* That job was still asking for the claim, and will do this one's work. */
        first->has_table_lock = true;
        job_free(job);
    }
    return NULL;
}

void queue_remove(struct scheduler *scheduler, struct job *job)
{
    watchdog_set_stall(job, NULL);
    leave_place(scheduler, job);
    lanes_leave(job);
    map_remove(&scheduler->jobs, &job->by_id);
    scheduler->unfinished_count--;
    if (job->place == PLACE_BEHIND)
        scheduler->behind_count--;
    else
        map_remove(&worker_group_of(scheduler, job->kind)->by_table, &job->by_table);
}

/* For a table's first job, once it is removed. */
static void hand_over_table(struct scheduler *scheduler, struct job *job)
{
    struct worker_group *worker_group = worker_group_of(scheduler, job->kind);
    struct link *next = list_take_first(&job->behind);

    if (job->has_table_lock)
        job->kind->release(job, next != NULL);
    if (!next)
        return;
    while (job->behind.first)
        list_append(&JOB_OF(next)->behind, job->behind.first);
    scheduler->behind_count--;
    make_first(worker_group, JOB_OF(next), job->has_table_lock);
    worker_group_wake(worker_group);
}

/* Such a job pins history, and a client may wait for it. So this is tried before each step and each look. */
enum status queue_record_ends(struct scheduler *scheduler, struct error *err)
{
    while (scheduler->unrecorded.first) {
        TRY(job_save(JOB_OF(scheduler->unrecorded.first), err));
        job_free(JOB_OF(list_take_first(&scheduler->unrecorded)));
    }
    return STATUS_OK;
}

/* Of the jobs that state.db has never had, one is enough to tell when it can be written again. */
void queue_put_away(struct scheduler *scheduler, struct job *job, bool recorded)
{
    if (recorded || (!job->row.number && scheduler->unrecorded.first)) {
        job_free(job);
        return;
    }
    list_append(&scheduler->unrecorded, &job->in_queue);
    watchdog_expect(scheduler, self_check_request(&scheduler->self_check));
}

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

void queue_retire(struct scheduler *scheduler, struct job *job, const struct error *failure)
{
    queue_remove(scheduler, job);
    bool recorded = job_end(job, failure);

    if (job->row.state == JOB_CANCELLED && job->backs_off)
        job->outcome.end = JOB_RESULT_CANCELLED;
    if (job->place != PLACE_BEHIND)
        hand_over_table(scheduler, job);
    if (job->kind == &flush_kind)
        flush_waiters_wake(&scheduler->flush_waiters, job->table_key, failure);
    if (job->kind == &flush_kind && job->row.state == JOB_FAILED)
        watchdog_expect(scheduler, self_check_request(&scheduler->self_check));
    queue_put_away(scheduler, job, recorded);
    prune(scheduler);
}

void queue_withdraw(struct scheduler *scheduler, struct job *job)
{
    queue_remove(scheduler, job);
    job->row.state = JOB_CANCELLED;
    hand_over_table(scheduler, job);
    job_free(job);
}
