#include "jobs/step_state.h"

#include "base/budget.h"
#include "base/clock.h"
#include "base/memory.h"

#define MIN_WAITED_US 1000000

bool slots_have_room(const struct slots *slots)
{
    return slots->busy < slots->size;
}

static void take_slot(struct step_state *state)
{
    state->slots->busy++;
    state->holds_slot = true;
}

static bool leave_slot(struct step_state *state)
{
    bool held = atomic_exchange(&state->holds_slot, false);

    if (held)
        state->slots->busy--;
    return held;
}

void step_state_give_up_slot(struct step_state *state)
{
    if (leave_slot(state))
        sem_post(state->slots->freed);
}

static void on_blocking_changed(struct blocking *blocking, bool blocked)
{
    struct step_state *state = CONTAINER_OF(blocking, struct step_state, blocking);

    if (blocked) {
        state->block_began_us = clock_steady_us();
        step_state_give_up_slot(state);
    } else {
        state->blocked_us += clock_steady_us() - state->block_began_us;
        take_slot(state);
    }
}

void step_state_begin(struct step_state *state, struct slots *slots)
{
    *state = (struct step_state){
        .blocking = BLOCKING_INIT(on_blocking_changed), .slots = slots, .began_us = clock_steady_us()};
    take_slot(state);
    blocking_attach(&state->blocking);
}

void step_state_end(struct step_state *state)
{
    blocking_attach(NULL);
    leave_slot(state);
}

void step_state_reclaim_memory(struct step_state *state, int64_t now_us)
{
    int64_t waited_us = state->blocked_us + 1000 * blocking_duration_ms(&state->blocking);
    bool mostly_waits = waited_us >= MAX(MIN_WAITED_US, (now_us - state->began_us) / 2);

    if (mostly_waits && state->idle_bytes > 0)
        budget_release(BUDGET_JOBS, atomic_exchange(&state->idle_bytes, 0));
}
