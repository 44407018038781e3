/* Counters with a limit, which any thread may change without a lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Adds the amount and returns true, unless that would take the total over `max`. */
static inline bool atomic_try_add(_Atomic int64_t *total, int64_t amount, int64_t max)
{
    int64_t seen = *total;

    while (amount <= max - seen) {
        if (atomic_compare_exchange_weak(total, &seen, seen + amount))
            return true;
    }
    return false;
}
