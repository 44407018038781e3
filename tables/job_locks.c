#include "tables/job_locks.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "tables/runtime.h"

static const struct backoff_policy after_failure = {.first_ms = 30 * SECOND_MS, .max_ms = 6 * HOUR_MS};
static const struct backoff_policy after_cancellation = {.first_ms = 10 * MINUTE_MS, .max_ms = 6 * HOUR_MS};

struct runtime *job_lock_pending(struct registry *registry, struct arena *arena, int64_t *cause_us)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *locked = NULL;

    registry_lock(registry);
    while (!locked && registry->ready.first) {
        struct runtime *runtime = CONTAINER_OF(list_take_first(&registry->ready), struct runtime, ready);

        /* A window may have closed while it waited. */
        if (runtime_wait_reason(runtime, now_ms).kind == WAIT_REASON_NONE) {
            locked = runtime;
            runtime->job_lock = JOB_LOCK_QUEUED;
            runtime->record.planned_ms = now_ms;
            *cause_us = runtime->cause_us;
            runtime->cause_us = 0;
            runtime_save(runtime);
            runtime_retain_locked(runtime, arena);
        }
        runtime_reschedule(runtime, now_ms);
    }
    registry_unlock(registry);
    return locked;
}

bool job_lock_try(struct runtime *runtime)
{
    registry_lock(runtime->catalog->registry);
    bool was_free = runtime->job_lock == JOB_LOCK_FREE;

    if (was_free) {
        runtime->job_lock = JOB_LOCK_QUEUED;
        list_remove(&runtime->ready);
    }
    registry_unlock(runtime->catalog->registry);
    return was_free;
}

void job_lock_begin(struct runtime *runtime)
{
    registry_lock(runtime->catalog->registry);
    runtime->job_lock = JOB_LOCK_RUNNING;
    registry_unlock(runtime->catalog->registry);
}

static struct backoff next_backoff(const struct backoff *last, const struct job_outcome *outcome,
                                   int64_t now_ms)
{
    if (outcome->end == JOB_RESULT_SUCCEEDED)
        return (struct backoff){0};
    struct backoff_policy policy = outcome->end == JOB_RESULT_CANCELLED ? after_cancellation : after_failure;

    return (struct backoff){last->count + 1, now_ms + backoff_wait_ms(policy, last->count), outcome->message};
}

void job_lock_release(struct runtime *runtime, const struct job_outcome *outcome, bool hand_over)
{
    int64_t now_ms = clock_now_ms();

    registry_lock(runtime->catalog->registry);
    runtime->job_lock = hand_over ? JOB_LOCK_QUEUED : JOB_LOCK_FREE;
    if (outcome->end != JOB_RESULT_UNUSED && !runtime->dropped) {
        struct table_record record = runtime->record;

        record.backoff = next_backoff(&record.backoff, outcome, now_ms);
        runtime_assign(runtime, &record);
        runtime_save(runtime);
    }
    runtime_reschedule(runtime, now_ms);
    registry_unlock(runtime->catalog->registry);
}
