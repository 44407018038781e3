#include "tables/housekeeping_locks.h"

#include "base/clock.h"
#include "tables/runtime.h"

void housekeeping_watch(struct registry *registry, void (*on_due)(void *context), void *context)
{
    registry->on_housekeeping = on_due;
    registry->housekeeping_context = context;
}

struct runtime *housekeeping_lock_due(struct registry *registry, struct arena *arena,
                                      enum housekeeping_type *housekeeping)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *locked = NULL;

    registry_lock(registry);
    while (!locked && registry->housekeeping_ready.first) {
        struct runtime *runtime =
            CONTAINER_OF(list_take_first(&registry->housekeeping_ready), struct runtime, housekeeping_ready);

        if (runtime_next_housekeeping(runtime, now_ms, housekeeping) <= now_ms) {
            locked = runtime;
            runtime->housekeeping_locked = true;
            runtime_retain_locked(runtime, arena);
        }
        runtime_reschedule(runtime, now_ms);
    }
    registry_unlock(registry);
    return locked;
}

bool housekeeping_lock_try(struct runtime *runtime)
{
    registry_lock(runtime->catalog->registry);
    bool was_free = !runtime->housekeeping_locked;

    runtime->housekeeping_locked = true;
    list_remove(&runtime->housekeeping_ready);
    registry_unlock(runtime->catalog->registry);
    return was_free;
}

/* Rounded up, so that the next job is not early. 0 where the job has not asked to run again. */
static uint16_t hours_until_again(const struct housekeeping_outcome *outcome)
{
    if (!outcome->again_ms)
        return 0;
    int64_t hours = (outcome->again_ms - outcome->began_ms) / HOUR_MS + 1;

    return (uint16_t)CLAMP(hours, 1, UINT16_MAX);
}

void housekeeping_lock_release(struct runtime *runtime, const struct housekeeping_outcome *outcome,
                               bool hand_over)
{
    registry_lock(runtime->catalog->registry);
    runtime->housekeeping_locked = hand_over;
    if (outcome->began_ms && !runtime->dropped) {
        struct housekeeping_timing *timing = &runtime->record.housekeeping[outcome->housekeeping];

        timing->began_ms = outcome->began_ms;
        timing->again_hours = hours_until_again(outcome);
        if (!outcome->failed)
            timing->failures = 0;
        else if (timing->failures < INT16_MAX)
            timing->failures++;
        runtime_save(runtime);
    }
    runtime_reschedule(runtime, clock_now_ms());
    registry_unlock(runtime->catalog->registry);
}
