#include "tables/housekeeping_locks.h"

#include "base/clock.h"
#include "tables/runtime.h"

void housekeeping_watch(struct registry *registry, void (*on_due)(void *context), void *context)
{
    registry->on_housekeeping = on_due;
    registry->housekeeping_context = context;
}

/* Returns when the chore that is due first may start. */
static int64_t first_housekeeping(const struct runtime *runtime, int64_t now_ms,
                                  enum housekeeping_type *first)
{
    int64_t first_ms = NEVER;

    for (enum housekeeping_type housekeeping = 0; housekeeping < HOUSEKEEPING_TYPE_COUNT; housekeeping++) {
        int64_t next_ms = housekeeping_next_ms(housekeeping, &runtime->record.housekeeping[housekeeping]);

        if (next_ms < first_ms) {
            first_ms = next_ms;
            *first = housekeeping;
        }
    }
    /* After a change of the configuration, the refresh that follows decides. */
    if (first_ms == NEVER || runtime->housekeeping_locked || !runtime->catalog->view ||
        runtime->record.config_hash != runtime->catalog->view->hash)
        return NEVER;
    if (first_ms > now_ms)
        return first_ms;
    struct wait_reason hold = runtime_wait_reason(runtime, now_ms);

    return wait_reason_stops_jobs(hold.kind) ? hold.until_ms : now_ms;
}

int64_t runtime_reschedule_housekeeping(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t due_ms = first_housekeeping(runtime, now_ms, &(enum housekeeping_type){0});

    if (due_ms > now_ms || !registry->on_housekeeping) {
        list_remove(&runtime->housekeeping_ready);
        return registry->on_housekeeping ? due_ms : NEVER;
    }
    if (!runtime->housekeeping_ready.list) {
        list_append(&registry->housekeeping_ready, &runtime->housekeeping_ready);
        registry->on_housekeeping(registry->housekeeping_context);
    }
    return NEVER;
}

struct runtime *housekeeping_lock_due(struct registry *registry, struct arena *arena,
                                      enum housekeeping_type *housekeeping)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *claimed = NULL;

    pthread_mutex_lock(&registry->mutex);
    while (!claimed && registry->housekeeping_ready.first) {
        struct runtime *runtime =
            CONTAINER_OF(list_take_first(&registry->housekeeping_ready), struct runtime, housekeeping_ready);

        if (first_housekeeping(runtime, now_ms, housekeeping) <= now_ms) {
            claimed = runtime;
            runtime->housekeeping_locked = true;
            runtime_retain_locked(runtime, arena);
        }
        runtime_reschedule(runtime, now_ms);
    }
    pthread_mutex_unlock(&registry->mutex);
    return claimed;
}

bool housekeeping_lock_try(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    bool unclaimed = !runtime->housekeeping_locked;

    runtime->housekeeping_locked = true;
    list_remove(&runtime->housekeeping_ready);
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
    return unclaimed;
}

void housekeeping_lock_release(struct runtime *runtime, const struct housekeeping_outcome *outcome,
                               bool hand_over)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->housekeeping_locked = hand_over;
    if (outcome->began_ms && !runtime->dropped) {
        struct housekeeping_timing *timing = &runtime->record.housekeeping[outcome->housekeeping];

        timing->began_ms = outcome->began_ms;
        timing->again_hours =
            outcome->again_ms
                ? (uint16_t)CLAMP((outcome->again_ms - outcome->began_ms) / HOUR_MS + 1, 1, UINT16_MAX)
                : 0;
        timing->failures = (int16_t)(outcome->failed ? MIN(timing->failures + 1, INT16_MAX) : 0);
        runtime_save(runtime);
    }
    runtime_reschedule(runtime, clock_now_ms());
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}
