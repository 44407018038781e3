/* What the scheduler knows of a turn while it runs: whether it is blocked by a catalog or a storage, and for
 * how long it has been. The turn's threads write it and the watchdog reads it, without the scheduler's lock.
 */
#pragma once

#include "base/blocking.h"

#include <semaphore.h>

/* Limits how many turns work at once. A turn starts only in a free slot, and gives it up while it is blocked.
 * It takes it back without asking, so `busy` can exceed `size` for a while. */
struct slots {
    int64_t size;
    _Atomic int64_t busy;
    sem_t *freed; /* posted when a turn gives up its slot */
};

struct turn_state {
    struct blocking blocking;
    struct slots *slots;
    atomic_bool holds_slot;
    int64_t began_us, block_began_us; /* by the steady clock */
    _Atomic int64_t blocked_us;       /* in all, but for the present time */
    _Atomic int64_t idle_bytes;       /* see idle_memory.h */
    _Atomic int64_t scratch_bytes;    /* reserved; see scratch_room.h */
};

bool slots_have_room(const struct slots *slots);

/* Both on the turn's thread. */
void turn_state_begin(struct turn_state *state, struct slots *slots);
void turn_state_end(struct turn_state *state);

/* Does nothing if the turn holds no slot. */
void turn_state_give_up_slot(struct turn_state *state);
