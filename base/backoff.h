/* Exponential back-off: how long to wait before trying something again. Any thread may call. */
#pragma once

#include <stdint.h>

#define BACKOFF_NO_CAP INT64_MAX

/* Jitter keeps callers that failed together from all retrying at the same moment. */
enum backoff_jitter {
    JITTER_NONE,
    JITTER_UPPER_HALF, /* anywhere from half of the wait to all of it */
    JITTER_FULL,       /* anywhere from the first wait to this one */
};

struct backoff_policy {
    int64_t first_ms;
    int64_t max_ms;
    enum backoff_jitter jitter;
};

/* The first wait, doubled `retry` times, capped and then jittered. Retries count from 0, and no count
 * overflows. */
int64_t backoff_wait_ms(struct backoff_policy policy, int64_t retry);
