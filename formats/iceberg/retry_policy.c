#include "formats/iceberg/retry_policy.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "formats/iceberg/properties.h"

struct retry_policy commit_retry_policy(const struct table *table)
{
    /* Java retries four times. Sinter retries more often and sooner, because a retry costs only a new
     * manifest list, while giving up loses the whole rewrite. */
    return (struct retry_policy){
        .retries = property_number(table, "commit.retry.num-retries", 30),
        .min_wait_ms = property_number(table, "commit.retry.min-wait-ms", 2),
        .max_wait_ms = property_number(table, "commit.retry.max-wait-ms", SECOND_MS),
        .total_ms = property_number(table, "commit.retry.total-timeout-ms", 30 * MINUTE_MS),
    };
}

int64_t retry_wait_ms(const struct retry_policy *policy, int64_t retry)
{
    /* Where the properties put the maximum below the minimum, the minimum wins. */
    int64_t max_ms = MAX(policy->max_wait_ms, policy->min_wait_ms);

    return backoff_wait_ms((struct backoff_policy){policy->min_wait_ms, max_ms, JITTER_FULL}, retry);
}
