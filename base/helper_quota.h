/* Bounds the threads that help with one kind of work, across the process. Any thread may call.
 *
 * Blocked work (base/blocking.h) never gives its helpers back. So that it cannot starve the rest, other work
 * then gets helpers beyond the maximum: an eighth of the maximum each, and up to three times it in all.
 * The quota's mutex also guards its shares. */
#pragma once

#include "base/blocking.h"
#include "base/list.h"

struct helper_quota {
    pthread_mutex_t mutex;
    struct list shares;
    size_t count;
};

#define HELPER_QUOTA_INIT                                                                                    \
    {                                                                                                        \
        .mutex = PTHREAD_MUTEX_INITIALIZER                                                                   \
    }

/* The helpers of one piece of work. It starts zeroed. */
struct helper_share {
    struct link link;
    const struct blocking *blocking;
    size_t count;
};

/* Whether this thread may start one more helper, where `max` may be at work in the process. */
bool helper_quota_take(struct helper_quota *quota, size_t max, struct helper_share *share);

/* Gives back all that the share has taken. */
void helper_quota_return(struct helper_quota *quota, struct helper_share *share);
