/* What follows from a runtime's state, and the thread that acts on it when its time comes. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/random.h"

/* A mark outlasts its refresh, so that a busy table's events are answered without a write to state.db. */
#define MARK_LINGER_MS (30 * SECOND_MS)

enum {
    TIMERS_PER_TURN = 1000
};

void registry_wake_by(struct registry *registry, int64_t due_ms)
{
    if (due_ms < registry->timer_wake_ms) {
        registry->timer_wake_ms = due_ms;
        pthread_cond_signal(&registry->timer_changed);
    }
}

void runtime_postpone_sweep(struct runtime *runtime, int64_t now_ms)
{
    int64_t interval_ms = MAX(runtime->record.fallback_interval_ms, SECOND_MS);

    runtime->sweep_ms =
        interval_ms == NEVER ? NEVER : clock_after(now_ms, interval_ms - random_below(interval_ms / 5));
}

static void submit(struct runtime *runtime)
{
    runtime->place = PLACE_POOL;
    runtime->users++;
    pool_submit(runtime->catalog->pool, &runtime->refresh, runtime->lane == LANE_SWEEP ? BACKGROUND : URGENT);
}

/* Submits as many as the lane's rate allows, and returns when it will allow the next. */
static int64_t drain_lane(struct registry *registry, enum lane lane, int64_t now_ms)
{
    while (registry->lanes[lane].first) {
        int64_t wait_ms = rate_wait_ms(&registry->lane_rates[lane], now_ms);

        if (wait_ms > 0)
            return now_ms + wait_ms;
        rate_spend(&registry->lane_rates[lane]);
        submit(CONTAINER_OF(list_take_first(&registry->lanes[lane]), struct runtime, refresh.link));
    }
    return NEVER;
}

static void queue_refresh(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->place == PLACE_POOL) {
        if (runtime->lane != LANE_SWEEP)
            pool_hasten(runtime->catalog->pool, &runtime->refresh);
    } else if (runtime->lane == LANE_URGENT) {
        list_remove(&runtime->refresh.link);
        submit(runtime);
    } else if (runtime->refresh.link.list != &registry->lanes[runtime->lane]) {
        runtime->place = PLACE_LANE;
        list_append(&registry->lanes[runtime->lane], &runtime->refresh.link);
        registry_wake_by(registry, drain_lane(registry, runtime->lane, now_ms));
    }
}

/* When a refresh has to suspend or resume the table's max-deferral. */
static int64_t deferral_due_ms(const struct runtime *runtime, int64_t now_ms)
{
    const struct writer_wait *wait = &runtime->record.writer_wait;

    if (!wait->memory.deferred_since_ms)
        return NEVER;
    struct wait_reason hold = runtime_wait_reason(runtime, now_ms);

    if (writer_wait_is_outdated(wait, wait_reason_stops_jobs(hold.kind)))
        return 0;
    return wait_reason_stops_jobs(hold.kind) ? hold.until_ms : NEVER;
}

/* Each of the three returns when to look again. */
static int64_t settle_refresh(struct runtime *runtime, int64_t now_ms)
{
    const struct table_record *record = &runtime->record;

    if (runtime->refreshing)
        return NEVER;
    if (!runtime->wants) {
        int64_t due_ms = record->config_hash != runtime->catalog->view->hash
                             ? 0
                             : MIN(runtime->sweep_ms, table_record_due_ms(record));

        due_ms = MIN(due_ms, deferral_due_ms(runtime, now_ms));
        if (due_ms > now_ms)
            return due_ms;
        runtime->wants = true;
        runtime->lane = LANE_SWEEP;
        runtime->not_before_ms = runtime->rested_ms;
    }
    if (runtime->not_before_ms > now_ms && runtime->place == PLACE_NONE)
        return runtime->not_before_ms;
    queue_refresh(runtime, now_ms);
    return NEVER;
}

static int64_t settle_mark(struct runtime *runtime, int64_t now_ms)
{
    if (!runtime->record.marked || runtime->wants || runtime->refreshing)
        return NEVER;
    if (runtime->rested_ms + MARK_LINGER_MS > now_ms)
        return runtime->rested_ms + MARK_LINGER_MS;
    runtime->record.marked = runtime->mark_saved = false;
    runtime_save(runtime);
    return NEVER;
}

static int64_t settle_job(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;
    bool needed = runtime->claim == CLAIM_NONE && runtime->record.evaluation.pending_count > 0;
    struct wait_reason hold =
        needed ? runtime_wait_reason(runtime, now_ms) : (struct wait_reason){.until_ms = NEVER};

    if (!needed || hold.kind != WAIT_REASON_NONE) {
        list_remove(&runtime->ready);
        /* A wait for other writers outlasts its time, until the refresh that is then due. */
        return hold.until_ms > now_ms ? hold.until_ms : NEVER;
    }
    if (!runtime->ready.list) {
        list_append(&registry->ready, &runtime->ready);
        registry->on_pending(registry->pending_context);
    }
    return NEVER;
}

void runtime_reschedule(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->dropped || !registry->started || registry->stopping)
        return;
    int64_t refresh_ms = settle_refresh(runtime, now_ms);
    int64_t mark_ms = settle_mark(runtime, now_ms);
    int64_t job_ms = settle_job(runtime, now_ms);
    int64_t housekeeping_ms = runtime_reschedule_housekeeping(runtime, now_ms);
    int64_t due_ms = MIN(MIN(refresh_ms, housekeeping_ms), MIN(mark_ms, job_ms));

    timers_set(&registry->timers, &runtime->timer, due_ms);
    registry_wake_by(registry, due_ms);
}

void registry_reschedule_all(struct registry *registry)
{
    int64_t now_ms = clock_now_ms();

    FOR_EACH_RUNTIME(runtime, registry)
    runtime_reschedule(runtime, now_ms);
}

static int64_t start_discoveries(struct registry *registry, int64_t now_ms)
{
    int64_t next_ms = NEVER;

    for (size_t i = 0; i < registry->catalog_count; i++) {
        struct catalog_slot *catalog = registry->catalogs[i];

        if (!catalog->view || catalog->discovering || registry->discovery_interval_ms == NEVER)
            continue;
        if (catalog->discovery_due_ms > now_ms) {
            next_ms = MIN(next_ms, catalog->discovery_due_ms);
            continue;
        }
        catalog->discovering = true;
        catalog->discovery_due_ms = NEVER;
        pool_submit(catalog->pool, &catalog->discovery, BACKGROUND);
    }
    return next_ms;
}

void *timing_run(void *argument)
{
    struct registry *registry = argument;

    pthread_mutex_lock(&registry->mutex);
    while (!registry->stopping) {
        int64_t now_ms = clock_now_ms();
        struct timer *timer;

        for (int i = 0; i < TIMERS_PER_TURN && (timer = timers_take_due(&registry->timers, now_ms)); i++)
            runtime_reschedule(CONTAINER_OF(timer, struct runtime, timer), now_ms);

        int64_t sweep_ms = drain_lane(registry, LANE_SWEEP, now_ms),
                recheck_ms = drain_lane(registry, LANE_RECHECK, now_ms);
        int64_t discovery_ms = start_discoveries(registry, now_ms);
        int64_t wake_ms =
            MIN(MIN(sweep_ms, recheck_ms), MIN(discovery_ms, timers_next_ms(&registry->timers)));

        /* Never at once, so that events get the lock between turns. */
        registry->timer_wake_ms = MAX(wake_ms, now_ms + 1);
        clock_wait(&registry->timer_changed, &registry->mutex, registry->timer_wake_ms);
    }
    pthread_mutex_unlock(&registry->mutex);
    return NULL;
}
