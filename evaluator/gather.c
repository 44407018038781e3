#include "evaluator/gather.h"

#include "base/clock.h"
#include "base/helper_quota.h"
#include "base/pool.h"

#include <stdatomic.h>

enum {
    MAX_HELPERS = 3,         /* in the whole process, since each holds a manifest in memory */
    MAX_REMOTE_HELPERS = 64, /* in the whole process too; these mostly wait for the network */
    MAX_REMOTE_READS = 32,   /* that one evaluation has in flight */
    REMOTE_BYTES = 16 * MIB, /* of manifests that one evaluation has in flight */
    HELP_AFTER_US = 2000,    /* most evaluations are over by then, and start no thread */
};

struct gathering {
    const struct manifest_list *list;
    struct summary_kind kind;
    enum cache_use use;
    const struct summary **summaries;
    atomic_size_t next; /* manifests are taken in order, so all before a failure are finished */
    struct blocking *blocking;
};

struct gatherer {
    struct gathering *gathering;
    struct manifest_reader reader;
    size_t failed_index; /* SIZE_MAX for none */
    struct error err;
    struct arena arena; /* a helper's own */
    pthread_t thread;
};

struct helper_limits {
    struct helper_quota *quota;
    size_t max_busy; /* in the whole process */
    size_t max_own;  /* for this call */
};

static struct helper_limits limits_for(const struct manifest_list *list)
{
    static struct helper_quota local = HELPER_QUOTA_INIT, remote = HELPER_QUOTA_INIT;
    int64_t longest = 1;

    if (list->count == 0 || !storage_is_remote(list->items[0].path))
        return (struct helper_limits){&local, (size_t)MIN(core_count() - 1, MAX_HELPERS), MAX_HELPERS};
    for (size_t i = 0; i < list->count; i++)
        longest = MAX(longest, list->items[i].length);
    size_t reads = (size_t)CLAMP(REMOTE_BYTES / longest, MAX_HELPERS + 1, MAX_REMOTE_READS);

    return (struct helper_limits){&remote, MAX_REMOTE_HELPERS, MIN(reads, list->count) - 1};
}

/* Returns whether there may be more to take. */
static bool take_one(struct gatherer *gatherer)
{
    struct gathering *gathering = gatherer->gathering;
    size_t index = gathering->next++, count = gathering->list->count;

    if (index >= count)
        return false;
    const struct manifest *manifest = &gathering->list->items[index];
    bool is_skipped = manifest->key_metadata.size > 0 || !manifest_may_be_live(manifest);

    if (is_skipped || summary_get(&gatherer->reader, manifest, gathering->kind, gathering->use,
                                  &gathering->summaries[index], &gatherer->err) == STATUS_OK)
        return index + 1 < count;
    gatherer->failed_index = index;
    gathering->next = count;
    return false;
}

static void *take_rest(void *argument)
{
    struct gatherer *gatherer = argument;

    blocking_attach(gatherer->gathering->blocking);
    while (take_one(gatherer))
        continue;
    return NULL;
}

static struct gatherer *start_helper(struct manifest_reader *reader, struct gathering *gathering)
{
    struct gatherer *helper = ARENA_NEW(reader->arena, struct gatherer);

    arena_defer_release(reader->arena, &helper->arena);
    helper->gathering = gathering;
    helper->reader = manifest_reader_in(&helper->arena, reader->table);
    helper->failed_index = SIZE_MAX;
    helper->thread = thread_start("gather", take_rest, helper);
    return helper;
}

enum status gather_summaries(struct manifest_reader *reader, const struct manifest_list *list,
                             struct summary_kind kind, enum cache_use use, const struct summary ***summaries,
                             struct error *err)
{
    *summaries = ARENA_ARRAY(reader->arena, const struct summary *, list->count);

    struct gathering gathering = {list, kind, use, *summaries, 0, blocking_current()};
    struct gatherer own = {.gathering = &gathering, .reader = *reader, .failed_index = SIZE_MAX};
    struct gatherer *helpers[MAX_REMOTE_READS], *first_failed = &own;
    int64_t help_us = clock_steady_us() + HELP_AFTER_US;
    struct helper_limits limits = limits_for(list);
    struct helper_share share = {0};
    size_t helper_count = 0;

    while (take_one(&own)) {
        if (clock_steady_us() < help_us)
            continue;
        while (helper_count < limits.max_own && gathering.next < list->count &&
               helper_quota_take(limits.quota, limits.max_busy, &share))
            helpers[helper_count++] = start_helper(reader, &gathering);
        take_rest(&own);
    }
    for (size_t i = 0; i < helper_count; i++) {
        pthread_join(helpers[i]->thread, NULL);
        if (helpers[i]->failed_index < first_failed->failed_index)
            first_failed = helpers[i];
    }
    helper_quota_return(limits.quota, &share);
    if (first_failed->failed_index == SIZE_MAX)
        return STATUS_OK;
    *err = first_failed->err;
    return err->status;
}
