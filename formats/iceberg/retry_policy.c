#include "formats/iceberg/retry_policy.h"

#include "base/clock.h"
#include "base/random.h"
#include "formats/iceberg/properties.h"

struct retry_policy commit_retry_policy(const struct table *table)
{
    /* More and quicker retries than Java's four: one costs a manifest list, and giving up costs the rewrite.
     */
    return (struct retry_policy){
        .retries = property_number(table, "commit.retry.num-retries", 30),
        .min_wait_ms = property_number(table, "commit.retry.min-wait-ms", 2),
        .max_wait_ms = property_number(table, "commit.retry.max-wait-ms", SECOND_MS),
        .total_ms = property_number(table, "commit.retry.total-timeout-ms", 30 * MINUTE_MS),
    };
}

int64_t retry_wait_ms(const struct retry_policy *policy, int64_t retry)
{
    int64_t ceiling = MIN(policy->min_wait_ms << MIN(retry, 30), policy->max_wait_ms);

    return policy->min_wait_ms + random_below(MAX(ceiling - policy->min_wait_ms, 0) + 1);
}
