#include "tables/job_locks.h"

#include "base/clock.h"
#include "tables/runtime.h"

/* The first wait, which doubles with each setback in a row. */
#define FAILURE_WAIT_MS (30 * SECOND_MS)
#define CANCEL_WAIT_MS (10 * MINUTE_MS)
#define MOST_WAIT_MS (6 * HOUR_MS)

struct runtime *claim_pending(struct registry *registry, struct arena *arena, int64_t *cause_us)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *claimed = NULL;

    pthread_mutex_lock(&registry->mutex);
    while (!claimed && registry->ready.first) {
        struct runtime *runtime = CONTAINER_OF(list_take_first(&registry->ready), struct runtime, ready);

        /* A window may have closed while it waited. */
        if (runtime_hold_on_jobs(runtime, now_ms).kind == HOLD_NONE) {
            claimed = runtime;
            runtime->claim = CLAIM_QUEUED;
            runtime->record.planned_ms = now_ms;
            *cause_us = runtime->cause_us;
            runtime->cause_us = 0;
            runtime_save(runtime);
            runtime_hold_locked(runtime, arena);
        }
        runtime_settle(runtime, now_ms);
    }
    pthread_mutex_unlock(&registry->mutex);
    return claimed;
}

bool claim_table(struct runtime *runtime)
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

void claim_begin(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->claim = CLAIM_RUNNING;
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}

static struct setback next_setback(const struct setback *last, const struct claim_outcome *outcome,
                                   int64_t now_ms)
{
    int64_t first_ms = outcome->end == CLAIM_CANCELLED ? CANCEL_WAIT_MS : FAILURE_WAIT_MS;

    if (outcome->end == CLAIM_SUCCEEDED)
        return (struct setback){0};
    return (struct setback){last->count + 1, now_ms + MIN(first_ms << MIN(last->count, 20), MOST_WAIT_MS),
                            outcome->message};
}

void claim_release(struct runtime *runtime, const struct claim_outcome *outcome, bool hand_over)
{
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->claim = hand_over ? CLAIM_QUEUED : CLAIM_NONE;
    if (outcome->end != CLAIM_UNUSED && !runtime->dropped) {
        struct table_record record = runtime->record;

        record.setback = next_setback(&record.setback, outcome, now_ms);
        runtime_assign(runtime, &record);
        runtime_save(runtime);
    }
    runtime_settle(runtime, now_ms);
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}
