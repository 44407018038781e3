#include "base/backoff.h"

#include "base/memory.h"
#include "base/random.h"

int64_t backoff_wait_ms(struct backoff_policy policy, int64_t retry)
{
    int64_t wait_ms = MIN(policy.first_ms, policy.max_ms);

    for (; retry > 0 && wait_ms > 0 && wait_ms < policy.max_ms; retry--)
        wait_ms = wait_ms > policy.max_ms / 2 ? policy.max_ms : 2 * wait_ms;

    switch (policy.jitter) {
    case JITTER_NONE:
        break;
    case JITTER_UPPER_HALF:
        return wait_ms / 2 + random_below(wait_ms / 2 + 1);
    case JITTER_FULL:
        return policy.first_ms + random_below(wait_ms - policy.first_ms + 1);
    }
    return wait_ms;
}
