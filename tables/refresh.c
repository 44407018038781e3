#include "tables/refresh.h"

#include "base/backoff.h"
#include "base/blocking.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/reservation.h"
#include "base/text.h"
#include "tables/refresh_load.h"

/* An event may arrive before its commit is visible. It is followed up after each of these waits. */
static const int64_t early_event_waits_ms[] = {100, 400, 1500, 5000, 15000};

static const struct backoff_policy after_failure = {.first_ms = SECOND_MS, .max_ms = 5 * MINUTE_MS};

/* The next refresh of a table waits twice as long as the last one took, so that a burst of events coalesces.
 */
#define MAX_COOLDOWN_MS (5 * SECOND_MS)
enum {
    COOLDOWN_FACTOR = 2,
    MIN_COOLDOWN_AFTER_MISS_MS = 10,
    LONG_WAIT_US = 100 * 1000, /* for another refresh of the table */
};

/* Jobs and events have gone on changing the runtime's own record, so their members are taken from it. A new
 * table under the old name inherits nothing from the jobs. */
static void keep_result(struct runtime *runtime, struct refresh *refresh)
{
    static const struct table_record blank;
    const struct table_record *inherited = refresh->is_other_table ? &blank : &runtime->record;
    struct table_record *next = &refresh->record;

    next->marked = runtime->record.marked;
    next->writer_wait.memory.statement_began_ms = inherited->writer_wait.memory.statement_began_ms;
    next->planned_ms = inherited->planned_ms;
    next->backoff = inherited->backoff;
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++) {
        struct housekeeping_timing timing = inherited->housekeeping[i];

        timing.interval_s = next->housekeeping[i].interval_s;
        timing.due_ms = next->housekeeping[i].due_ms;
        next->housekeeping[i] = timing;
    }
    runtime_assign(runtime, next);
    runtime_save(runtime);
}

static void want_again(struct runtime *runtime, const struct refresh *refresh, int64_t at_ms)
{
    runtime->refresh_wanted = true;
    runtime->priority = refresh->awaited ? PRIORITY_RECHECK : PRIORITY_SWEEP;
    runtime->not_before_ms = MAX(at_ms, runtime->cooldown_until_ms);
    runtime->awaited = (uint8_t)refresh->awaited;
    runtime->awaited_value = refresh->awaited_value;
    runtime->retries = (uint8_t)MIN(runtime->retries + 1, UINT8_MAX);
}

static void schedule_next(struct runtime *runtime, const struct refresh *refresh, bool failed,
                          int64_t elapsed_us)
{
    int64_t now_ms = clock_now_ms();
    int64_t min_cooldown_ms = runtime->missed ? MIN_COOLDOWN_AFTER_MISS_MS : 0;
    bool event_was_early = refresh->awaited && !refresh->found_awaited;

    runtime->cooldown_until_ms =
        now_ms + CLAMP(COOLDOWN_FACTOR * elapsed_us / 1000, min_cooldown_ms, MAX_COOLDOWN_MS);
    runtime_postpone_sweep(runtime, now_ms);
    if (runtime->refresh_wanted)
        runtime->not_before_ms = runtime->cooldown_until_ms;
    else if (failed)
        want_again(runtime, refresh, now_ms + backoff_wait_ms(after_failure, runtime->retries));
    else if (event_was_early && runtime->retries < COUNT_OF(early_event_waits_ms))
        want_again(runtime, refresh, now_ms + early_event_waits_ms[runtime->retries]);
    else
        runtime->retries = 0;
}

static void apply_outcome(struct runtime *runtime, struct refresh *refresh, const struct error *failure,
                          int64_t elapsed_us)
{
    memory_replace_text(&runtime->refresh_error, failure ? failure->message : NULL);
    runtime->denied = failure && failure->denied;
    runtime->was_cut_short = failure && (reservation_was_refused(failure) || blocking_is_interrupted());
    if (refresh->loaded)
        keep_result(runtime, refresh);
    if (refresh->awaited || refresh->changed)
        runtime->missed = failure || !refresh->changed;
    schedule_next(runtime, refresh, failure != NULL, elapsed_us);
    /* If a job may still come of this refresh, its cause replaces that of any event that arrived meanwhile.
     */
    if (runtime->record.evaluation.pending_count > 0 || failure)
        runtime->cause_us = refresh->cause_us;
    else if (!runtime->refresh_wanted)
        runtime->cause_us = 0;
}

static void release_committed(void *committed)
{
    committed_metadata_free(committed);
}

/* Copies what the refresh needs, and takes over what the events so far have asked for. */
static void begin(struct runtime *runtime, struct refresh *refresh, int64_t start_us)
{
    refresh->view = catalog_view_retain(runtime->catalog->view, &refresh->arena);
    refresh->name = runtime_name(runtime);
    refresh->record = table_record_copy(&refresh->arena, &runtime->record);
    refresh->jobs_stopped = wait_reason_stops_jobs(runtime_wait_reason(runtime, clock_now_ms()).kind);
    refresh->completes_imports = runtime->catalog->registry->completes_imports;
    refresh->awaited = runtime->awaited;
    refresh->awaited_value = runtime->awaited_value;
    refresh->cause_us = runtime->cause_us ? runtime->cause_us : start_us;
    refresh->committed = runtime->committed;
    arena_defer(&refresh->arena, release_committed, refresh->committed);

    runtime->committed = NULL;
    runtime->outdated = false;
    runtime->refreshing = true;
    runtime->refresh_wanted = false;
    runtime->awaited = AWAIT_NOTHING;
    /* A table with work pending can get its job during this refresh, and that job needs the cause. */
    if (runtime->record.evaluation.pending_count == 0)
        runtime->cause_us = 0;
    if (runtime->queued == IN_REFRESH_QUEUE) {
        list_remove(&runtime->refresh.link);
        runtime->queued = NOT_QUEUED;
    }
}

/* What to log about the outcome, or NULL. A problem that the runtime has already is not logged again. */
static const char *new_warning(const struct runtime *runtime, struct refresh *refresh, enum status status,
                               const struct error *err)
{
    const struct evaluation *before = &runtime->record.evaluation, *after = &refresh->record.evaluation;

    if (runtime->dropped || status == STATUS_NOT_FOUND)
        return NULL;
    if (status != STATUS_OK && !text_equal(runtime->refresh_error, err->message))
        return arena_printf(&refresh->arena, "cannot refresh the table: %s", err->message);
    if (!refresh->loaded)
        return NULL;
    if (reason_blocks(after->reason) && !text_equal(after->explanation, before->explanation))
        return arena_printf(&refresh->arena, "the table is blocked: %s", after->explanation);
    if (after->problems && !text_equal(after->problems, before->problems))
        return "the table has problems with its properties or files; sinter explain lists them";
    return NULL;
}

/* Needs the lock, and releases it meanwhile. The caller retains the runtime. */
static enum status run(struct runtime *runtime, struct refresh *refresh, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t start_us = clock_steady_us();
    bool was_outdated = runtime->outdated;
    LOG_SCOPE(table_log_scope(runtime->catalog->name, runtime_name(runtime), NULL));

    begin(runtime, refresh, start_us);
    registry_unlock(registry);

    enum status status = refresh_load(refresh, err);
    int64_t elapsed_us = clock_steady_us() - start_us;

    metrics_observe(TIME_REFRESH, elapsed_us);
    registry_lock(registry);
    const char *warning = new_warning(runtime, refresh, status, err);

    /* The line is written before the outcome is applied, so whoever sees the problem finds it in the log. */
    if (warning) {
        registry_unlock(registry);
        log_warning("%s", warning);
        registry_lock(registry);
    }
    runtime->refreshing = false;
    if (status != STATUS_OK && (was_outdated || refresh->changed))
        runtime->outdated = true;
    pthread_cond_broadcast(&registry->refreshed);
    if (runtime->dropped)
        return status;
    /* An event that has arrived since the load may be of the table's creation, so the runtime then stays. */
    if (status == STATUS_NOT_FOUND && !runtime->refresh_wanted) {
        runtime_drop(runtime);
        return status;
    }
    if (status != STATUS_NOT_FOUND)
        apply_outcome(runtime, refresh, status == STATUS_OK ? NULL : err, elapsed_us);
    runtime_update_examined(runtime);
    runtime_reschedule(runtime, clock_now_ms());
    return status;
}

/* The tables of a storage that does not answer wait on a timer, rather than each on a thread. */
static bool postpone(struct runtime *runtime)
{
    if (!runtime->record.location || runtime->committed)
        return false;
    const struct storage *storage = catalog_storage(runtime->catalog->view->client);
    int64_t wait_ms = storage_postponement_ms(storage, runtime->record.location);
    int64_t now_ms = clock_now_ms();

    if (wait_ms == 0)
        return false;
    runtime->not_before_ms = now_ms + wait_ms / 2 + random_below(wait_ms / 2);
    runtime_reschedule(runtime, now_ms);
    return true;
}

void refresh_run_task(struct task *task)
{
    struct runtime *runtime = CONTAINER_OF(task, struct runtime, refresh);
    struct registry *registry = runtime->catalog->registry;
    struct refresh refresh = {.depth = REFRESH_IF_CHANGED, .may_use_committed = true};
    struct error err;

    registry_lock(registry);
    runtime->queued = NOT_QUEUED;
    /* A refresh on another thread may have done this one's work. If one is running, it queues the next. */
    bool is_needed = runtime->refresh_wanted && !runtime->refreshing && !runtime->dropped;

    if (is_needed && !registry->stopping && !postpone(runtime))
        run(runtime, &refresh, &err);
    runtime_release(runtime);
    registry_unlock(registry);
    arena_release(&refresh.arena);
}

/* Needs the lock, and releases it meanwhile.
 *
 * blocking_wait() ends the thread's blocked state each time it returns, and the scheduler decides by how long
 * a job has been blocked without a break. So a long wait is wrapped in a blocked state of its own. That is
 * begun and ended without the lock, since it may take the scheduler's. */
static enum status wait_for_other_refresh(struct runtime *runtime, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t since_us = clock_steady_us();

    while (runtime->refreshing) {
        if (clock_steady_us() - since_us < LONG_WAIT_US) {
            TRY(blocking_wait(&registry->refreshed, &registry->mutex, since_us, err));
            continue;
        }
        enum status status = STATUS_OK;

        registry_unlock(registry);
        blocking_begin();
        registry_lock(registry);
        while (runtime->refreshing && status == STATUS_OK)
            status = blocking_wait(&registry->refreshed, &registry->mutex, since_us, err);
        registry_unlock(registry);
        blocking_end();
        registry_lock(registry);
        TRY(status);
    }
    return STATUS_OK;
}

enum status runtime_refresh(struct runtime *runtime, enum refresh_depth depth, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    struct refresh refresh = {.depth = depth};

    registry_lock(registry);
    enum status status = wait_for_other_refresh(runtime, err);

    if (status != STATUS_OK)
        error_wrap(err, "another refresh of the table is under way");
    else if (runtime->dropped)
        status = error_set(err, STATUS_NOT_FOUND, "catalog %s has no table %s", runtime->catalog->name,
                           table_name_text(&refresh.arena, runtime_name(runtime)));
    else
        status = run(runtime, &refresh, err);
    registry_unlock(registry);
    arena_release(&refresh.arena);
    return status;
}
