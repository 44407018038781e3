/* What follows from a runtime's state, and the thread that acts on it when its time comes. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/random.h"

/* A mark outlasts its refresh, so that a busy table's events are answered without a write to state.db. */
#define MARK_LINGER_MS (30 * SECOND_MS)

enum {
    SWEEP_JITTER_DIVISOR = 5 /* a sweep comes up to a fifth early, so that tables drift apart */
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

    runtime->sweep_ms = NEVER;
    if (interval_ms != NEVER)
        runtime->sweep_ms =
            clock_after(now_ms, interval_ms - random_below(interval_ms / SWEEP_JITTER_DIVISOR));
}

static void submit(struct runtime *runtime)
{
    runtime->queued = IN_POOL;
    runtime->users++;
    pool_submit(runtime->catalog->pool, &runtime->refresh,
                runtime->priority == PRIORITY_SWEEP ? BACKGROUND : URGENT);
}

/* Submits as many as the queue's rate allows, and returns when it will allow the next. */
static int64_t drain_queue(struct registry *registry, enum refresh_priority priority, int64_t now_ms)
{
    while (registry->refresh_queues[priority].first) {
        int64_t wait_ms = rate_wait_ms(&registry->queue_rates[priority], now_ms);

        if (wait_ms > 0)
            return now_ms + wait_ms;
        rate_spend(&registry->queue_rates[priority]);
        submit(
            CONTAINER_OF(list_take_first(&registry->refresh_queues[priority]), struct runtime, refresh.link));
    }
    return NEVER;
}

static void queue_refresh(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->queued == IN_POOL) {
        if (runtime->priority != PRIORITY_SWEEP)
            pool_promote(runtime->catalog->pool, &runtime->refresh);
    } else if (runtime->priority == PRIORITY_URGENT) {
        list_remove(&runtime->refresh.link);
        submit(runtime);
    } else if (runtime->refresh.link.list != &registry->refresh_queues[runtime->priority]) {
        runtime->queued = IN_REFRESH_QUEUE;
        list_append(&registry->refresh_queues[runtime->priority], &runtime->refresh.link);
        registry_wake_by(registry, drain_queue(registry, runtime->priority, now_ms));
    }
}

/* When a refresh has to suspend or resume the table's max-deferral. */
static int64_t deferral_due_ms(const struct runtime *runtime, int64_t now_ms)
{
    const struct writer_wait *wait = &runtime->record.writer_wait;

    if (!wait->memory.deferred_since_ms)
        return NEVER;
    struct wait_reason reason = runtime_wait_reason(runtime, now_ms);

    if (writer_wait_is_outdated(wait, wait_reason_stops_jobs(reason.kind)))
        return 0;
    return wait_reason_stops_jobs(reason.kind) ? reason.until_ms : NEVER;
}

static bool has_old_configuration(const struct runtime *runtime)
{
    return runtime->record.config_hash != runtime->catalog->view->hash;
}

/* When the table needs a refresh even without an event. */
static int64_t next_refresh_ms(const struct runtime *runtime, int64_t now_ms)
{
    if (has_old_configuration(runtime))
        return 0;
    int64_t trigger_ms = table_record_due_ms(&runtime->record);
    int64_t deferral_ms = deferral_due_ms(runtime, now_ms);

    return MIN(runtime->sweep_ms, MIN(trigger_ms, deferral_ms));
}

/* This and the next three functions return when the table needs their attention again, or NEVER. */
static int64_t reschedule_refresh(struct runtime *runtime, int64_t now_ms)
{
    if (runtime->refreshing)
        return NEVER;
    if (!runtime->refresh_wanted) {
        int64_t due_ms = next_refresh_ms(runtime, now_ms);

        if (due_ms > now_ms)
            return due_ms;
        runtime->refresh_wanted = true;
        runtime->priority = PRIORITY_SWEEP;
        runtime->not_before_ms = runtime->cooldown_until_ms;
    }
    if (runtime->not_before_ms > now_ms && runtime->queued == NOT_QUEUED)
        return runtime->not_before_ms;
    queue_refresh(runtime, now_ms);
    return NEVER;
}

static int64_t reschedule_mark(struct runtime *runtime, int64_t now_ms)
{
    if (!runtime->record.marked || runtime->refresh_wanted || runtime->refreshing)
        return NEVER;
    if (runtime->cooldown_until_ms + MARK_LINGER_MS > now_ms)
        return runtime->cooldown_until_ms + MARK_LINGER_MS;
    runtime->record.marked = runtime->mark_saved = false;
    runtime_save(runtime);
    return NEVER;
}

static int64_t reschedule_compaction(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->job_lock != JOB_LOCK_FREE || runtime->record.evaluation.pending_count == 0) {
        list_remove(&runtime->ready);
        return NEVER;
    }
    struct wait_reason reason = runtime_wait_reason(runtime, now_ms);

    if (reason.kind != WAIT_REASON_NONE) {
        list_remove(&runtime->ready);
        /* A wait for other writers can be past its time. It ends with the refresh that is then due. */
        return reason.until_ms > now_ms ? reason.until_ms : NEVER;
    }
    if (!runtime->ready.list) {
        list_append(&registry->ready, &runtime->ready);
        registry->on_pending(registry->pending_context);
    }
    return NEVER;
}

static int64_t reschedule_housekeeping(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;
    enum housekeeping_type type;

    if (!registry->on_housekeeping)
        return NEVER;
    int64_t due_ms = runtime_next_housekeeping(runtime, now_ms, &type);

    if (due_ms > now_ms) {
        list_remove(&runtime->housekeeping_ready);
        return due_ms;
    }
    if (!runtime->housekeeping_ready.list) {
        list_append(&registry->housekeeping_ready, &runtime->housekeeping_ready);
        registry->on_housekeeping(registry->housekeeping_context);
    }
    return NEVER;
}

int64_t runtime_next_housekeeping(const struct runtime *runtime, int64_t now_ms, enum housekeeping_type *type)
{
    int64_t first_ms = NEVER;

    for (enum housekeeping_type each = 0; each < HOUSEKEEPING_TYPE_COUNT; each++) {
        int64_t next_ms = housekeeping_next_ms(each, &runtime->record.housekeeping[each]);

        if (next_ms < first_ms) {
            first_ms = next_ms;
            *type = each;
        }
    }
    if (first_ms == NEVER || runtime->housekeeping_locked || !runtime->catalog->view)
        return NEVER;
    /* After a change of the configuration, the refresh that follows decides. */
    if (has_old_configuration(runtime))
        return NEVER;
    if (first_ms > now_ms)
        return first_ms;
    struct wait_reason reason = runtime_wait_reason(runtime, now_ms);

    return wait_reason_stops_jobs(reason.kind) ? reason.until_ms : now_ms;
}

void runtime_reschedule(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->dropped || !registry->started || registry->stopping)
        return;
    int64_t refresh_ms = reschedule_refresh(runtime, now_ms);
    int64_t mark_ms = reschedule_mark(runtime, now_ms);
    int64_t job_ms = reschedule_compaction(runtime, now_ms);
    int64_t housekeeping_ms = reschedule_housekeeping(runtime, now_ms);
    int64_t due_ms = MIN(MIN(refresh_ms, housekeeping_ms), MIN(mark_ms, job_ms));

    timers_set(&registry->timers, &runtime->timer, due_ms);
    registry_wake_by(registry, due_ms);
}

void registry_reschedule_all(struct registry *registry)
{
    int64_t now_ms = clock_now_ms();
    struct runtime_scan scan;

    runtime_scan_begin(&scan, registry);
    for (struct runtime *runtime; (runtime = runtime_scan_next(&scan));)
        runtime_reschedule(runtime, now_ms);
    runtime_scan_end(&scan);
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

    registry_lock(registry);
    while (!registry->stopping) {
        int64_t now_ms = clock_now_ms();
        struct timer *timer;

        for (int i = 0; i < TABLES_PER_SLICE && (timer = timers_take_due(&registry->timers, now_ms)); i++)
            runtime_reschedule(CONTAINER_OF(timer, struct runtime, timer), now_ms);

        int64_t sweep_ms = drain_queue(registry, PRIORITY_SWEEP, now_ms);
        int64_t recheck_ms = drain_queue(registry, PRIORITY_RECHECK, now_ms);
        int64_t discovery_ms = start_discoveries(registry, now_ms);
        int64_t wake_ms =
            MIN(MIN(sweep_ms, recheck_ms), MIN(discovery_ms, timers_next_ms(&registry->timers)));

        /* Never at once, so that events get the lock between slices. */
        registry->timer_wake_ms = MAX(wake_ms, now_ms + 1);
        clock_wait(&registry->timer_changed, &registry->mutex, registry->timer_wake_ms);
    }
    registry_unlock(registry);
    return NULL;
}
