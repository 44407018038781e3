#include "base/helper_quota.h"

#include "base/memory.h"

enum {
    /* While blocked work has the helpers, other work gets a part of the maximum, up to a multiple of it. */
    PARTS_BEYOND_MAX = 8,
    MAX_MULTIPLE = 3,
};

static size_t count_unblocked(const struct helper_quota *quota)
{
    size_t count = 0;

    for (struct link *link = quota->shares.first; link; link = link->next) {
        const struct helper_share *share = CONTAINER_OF(link, struct helper_share, link);

        if (blocking_duration_ms(share->blocking) < 0)
            count += share->count;
    }
    return count;
}

bool helper_quota_take(struct helper_quota *quota, size_t max, struct helper_share *share)
{
    pthread_mutex_lock(&quota->mutex);
    bool may_go_beyond = share->count < max / PARTS_BEYOND_MAX && quota->count < MAX_MULTIPLE * max;
    bool granted = quota->count < max || (may_go_beyond && count_unblocked(quota) < max);

    if (granted) {
        share->blocking = blocking_current();
        share->count++;
        quota->count++;
        list_append(&quota->shares, &share->link);
    }
    pthread_mutex_unlock(&quota->mutex);
    return granted;
}

void helper_quota_return(struct helper_quota *quota, struct helper_share *share)
{
    if (share->count == 0)
        return;
    pthread_mutex_lock(&quota->mutex);
    quota->count -= share->count;
    list_remove(&share->link);
    pthread_mutex_unlock(&quota->mutex);
}
