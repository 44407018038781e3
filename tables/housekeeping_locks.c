#include "tables/housekeeping_locks.h"

#include "base/clock.h"
#include "tables/runtime.h"

void chores_watch(struct registry *registry, void (*on_due)(void *context), void *context)
{
    registry->on_chore = on_due;
    registry->chore_context = context;
}

/* Returns when the chore that is due first may start. */
static int64_t first_chore(const struct runtime *runtime, int64_t now_ms, enum chore *first)
{
    int64_t first_ms = NEVER;

    for (enum chore chore = 0; chore < CHORE_COUNT; chore++) {
        int64_t next_ms = chore_next_ms(chore, &runtime->record.chores[chore]);

        if (next_ms < first_ms) {
            first_ms = next_ms;
            *first = chore;
        }
    }
    /* After a change of the configuration, the refresh that follows decides. */
    if (first_ms == NEVER || runtime->chore_claimed || !runtime->catalog->view ||
        runtime->record.config_hash != runtime->catalog->view->hash)
        return NEVER;
    if (first_ms > now_ms)
        return first_ms;
    struct hold hold = runtime_hold_on_jobs(runtime, now_ms);

    return hold_stops_jobs(hold.kind) ? hold.until_ms : now_ms;
}

int64_t runtime_settle_chores(struct runtime *runtime, int64_t now_ms)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t due_ms = first_chore(runtime, now_ms, &(enum chore){0});

    if (due_ms > now_ms || !registry->on_chore) {
        list_remove(&runtime->chore_ready);
        return registry->on_chore ? due_ms : NEVER;
    }
    if (!runtime->chore_ready.list) {
        list_append(&registry->chores_ready, &runtime->chore_ready);
        registry->on_chore(registry->chore_context);
    }
    return NEVER;
}

struct runtime *chore_claim_due(struct registry *registry, struct arena *arena, enum chore *chore)
{
    int64_t now_ms = clock_now_ms();
    struct runtime *claimed = NULL;

    pthread_mutex_lock(&registry->mutex);
    while (!claimed && registry->chores_ready.first) {
        struct runtime *runtime =
            CONTAINER_OF(list_take_first(&registry->chores_ready), struct runtime, chore_ready);

        if (first_chore(runtime, now_ms, chore) <= now_ms) {
            claimed = runtime;
            runtime->chore_claimed = true;
            runtime_hold_locked(runtime, arena);
        }
        runtime_settle(runtime, now_ms);
    }
    pthread_mutex_unlock(&registry->mutex);
    return claimed;
}

bool chore_claim(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    bool unclaimed = !runtime->chore_claimed;

    runtime->chore_claimed = true;
    list_remove(&runtime->chore_ready);
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
    return unclaimed;
}

void chore_release(struct runtime *runtime, const struct chore_outcome *outcome, bool hand_over)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime->chore_claimed = hand_over;
    if (outcome->began_ms && !runtime->dropped) {
        struct chore_timing *timing = &runtime->record.chores[outcome->chore];

        timing->began_ms = outcome->began_ms;
        timing->again_hours =
            outcome->again_ms
                ? (uint16_t)CLAMP((outcome->again_ms - outcome->began_ms) / HOUR_MS + 1, 1, UINT16_MAX)
                : 0;
        timing->failures = (int16_t)(outcome->failed ? MIN(timing->failures + 1, INT16_MAX) : 0);
        runtime_save(runtime);
    }
    runtime_settle(runtime, clock_now_ms());
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}
