/* How often, and after what waits, a commit is tried again, by the table's `commit.retry.*` properties. */
#pragma once

#include "formats/iceberg/table.h"

struct retry_policy {
    int64_t retries;
    int64_t min_wait_ms;
    int64_t max_wait_ms;
    int64_t total_ms;
};

/* A bad property has its default. */
struct retry_policy commit_retry_policy(const struct table *table);

/* The jittered wait before retry number `retry`, counted from 0. */
int64_t retry_wait_ms(const struct retry_policy *policy, int64_t retry);
