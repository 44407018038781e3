/* A token bucket. Not locked. */
#pragma once

#include "base/memory.h"

#include <stdint.h>

struct rate {
    double per_second; /* above 0 */
    double burst;
    double spent; /* tokens missing from a full bucket at `at_ms` */
    int64_t at_ms;
};

/* How long until a token is free; 0 when one is. */
static inline int64_t rate_wait_ms(struct rate *rate, int64_t now_ms)
{
    double earned = (double)MAX(now_ms - rate->at_ms, 0) * rate->per_second / 1000;

    rate->spent = MAX(rate->spent - earned, 0);
    rate->at_ms = now_ms;
    double missing = rate->spent + 1 - rate->burst;
    return missing <= 0 ? 0 : 1 + (int64_t)(missing * 1000 / rate->per_second);
}

static inline void rate_spend(struct rate *rate)
{
    rate->spent++;
}

static inline void rate_refund(struct rate *rate)
{
    rate->spent = MAX(rate->spent - 1, 0);
}
