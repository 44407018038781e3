#include "tables/job_locks.h"

#include "base/clock.h"
#include "tables/runtime.h"

/* The first wait, which doubles with each back-off in a row. */
#define FAILURE_WAIT_MS (30 * SECOND_MS)
#define CANCEL_WAIT_MS (10 * MINUTE_MS)
#define MAX_WAIT_MS (6 * HOUR_MS)

struct runtime *job_lock_pending(struct registry *registry, struct arena *arena, int64_t *cause_us)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *claimed = NULL;

    pthread_mutex_lock(&registry->mutex);
    while (!claimed && registry->ready.first) {
        struct runtime *runtime = CONTAINER_OF(list_take_first(&registry->ready), struct runtime, ready);

        /* A window may have closed while it waited. */
        if (runtime_wait_reason(runtime, now_ms).kind == WAIT_REASON_NONE) {
            claimed = runtime;
            runtime->claim = CLAIM_QUEUED;
            runtime->record.planned_ms = now_ms;
            *cause_us = runtime->cause_us;
            runtime->cause_us = 0;
            runtime_save(runtime);
            runtime_retain_locked(runtime, arena);
        }
        runtime_reschedule(runtime, now_ms);
    }
    pthread_mutex_unlock(&registry->mutex);
    return claimed;
}

bool job_lock_try(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    bool unclaimed = runtime->claim == CLAIM_NONE;

    if (unclaimed) {
        runtime->claim = CLAIM_QUEUED;
        list_remove(&runtime->ready);
    }
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
    return unclaimed;
}

void job_lock_begin(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->claim = CLAIM_RUNNING;
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}

static struct backoff next_backoff(const struct backoff *last, const struct job_outcome *outcome,
                                   int64_t now_ms)
{
    int64_t first_ms = outcome->end == JOB_RESULT_CANCELLED ? CANCEL_WAIT_MS : FAILURE_WAIT_MS;

    if (outcome->end == JOB_RESULT_SUCCEEDED)
        return (struct backoff){0};
    return (struct backoff){last->count + 1, now_ms + MIN(first_ms << MIN(last->count, 20), MAX_WAIT_MS),
                            outcome->message};
}

void job_lock_release(struct runtime *runtime, const struct job_outcome *outcome, bool hand_over)
{
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->claim = hand_over ? CLAIM_QUEUED : CLAIM_NONE;
    if (outcome->end != JOB_RESULT_UNUSED && !runtime->dropped) {
        struct table_record record = runtime->record;

        record.backoff = next_backoff(&record.backoff, outcome, now_ms);
        runtime_assign(runtime, &record);
        runtime_save(runtime);
    }
    runtime_reschedule(runtime, now_ms);
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}
