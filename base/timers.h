/* A queue of timers that are embedded in their owners, earliest first. It has no thread and no lock: its
 * owner sleeps until timers_next_ms(). A zeroed timer is not armed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct timer {
    int64_t due_ms;
    size_t slot; /* 1 + its place in the heap */
};

struct timers {
    struct timer **heap;
    size_t count;
    size_t capacity;
};

/* Arms or moves the timer; NEVER disarms it. */
void timers_set(struct timers *timers, struct timer *timer, int64_t due_ms);

/* NEVER when no timer is armed. */
int64_t timers_next_ms(const struct timers *timers);

/* Disarms and returns the earliest timer that is due, or NULL. */
struct timer *timers_take_due(struct timers *timers, int64_t now_ms);

void timers_free(struct timers *timers);
