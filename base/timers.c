#include "base/timers.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdlib.h>

static void place(struct timers *timers, struct timer *timer, size_t index)
{
    timers->heap[index] = timer;
    timer->slot = index + 1;
}

/* Moves the free place at `index` up or down the binary heap to where the timer belongs, and puts it there.
 */
static void sift(struct timers *timers, struct timer *timer, size_t index)
{
    struct timer **heap = timers->heap;

    for (; index > 0 && heap[(index - 1) / 2]->due_ms > timer->due_ms; index = (index - 1) / 2)
        place(timers, heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < timers->count; index = child) {
        if (child + 1 < timers->count && heap[child + 1]->due_ms < heap[child]->due_ms)
            child++;
        if (heap[child]->due_ms >= timer->due_ms)
            break;
        place(timers, heap[child], index);
    }
    place(timers, timer, index);
}

static void disarm(struct timers *timers, struct timer *timer)
{
    struct timer *last = timers->heap[--timers->count];

    if (last != timer)
        sift(timers, last, timer->slot - 1);
    timer->slot = 0;
}

void timers_set(struct timers *timers, struct timer *timer, int64_t due_ms)
{
    if (timer->slot)
        disarm(timers, timer);
    timer->due_ms = due_ms;
    if (due_ms == NEVER)
        return;
    if (timers->count == timers->capacity) {
        timers->capacity = MAX(timers->capacity * 2, 64);
        timers->heap = memory_resize(timers->heap, timers->capacity * sizeof(struct timer *));
    }
    sift(timers, timer, timers->count++);
}

int64_t timers_next_ms(const struct timers *timers)
{
    return timers->count ? timers->heap[0]->due_ms : NEVER;
}

struct timer *timers_take_due(struct timers *timers, int64_t now_ms)
{
    if (timers->count == 0 || timers->heap[0]->due_ms > now_ms)
        return NULL;

    struct timer *timer = timers->heap[0];
    disarm(timers, timer);
    return timer;
}

void timers_free(struct timers *timers)
{
    free(timers->heap);
    *timers = (struct timers){0};
}
