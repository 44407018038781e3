#include "ingest/stalls.h"

#include "base/clock.h"
#include "ingest/metadata_cache.h"

enum {
    USUAL_TIMEOUT_MS = 1000,
    SHORT_TIMEOUT_MS = 100,
    MAX_TIMEOUT_MS = 3000,
    TIMEOUT_PER_LOAD = 3,
};

static size_t *bucket_count_of(struct catalog_stalls *stalls, const struct cached_metadata *metadata)
{
    const char *location = metadata ? metadata->configured.table->location : NULL;

    if (!location)
        return NULL;
    struct bytes bucket = storage_bucket(location);

    if (!bucket.data)
        return NULL;
    if (!stalls->by_bucket)
        stalls->by_bucket = map_in(stalls->arena);
    if (!map_get(stalls->by_bucket, bucket))
        map_put(stalls->arena, stalls->by_bucket, arena_copy(stalls->arena, bucket),
                ARENA_NEW(stalls->arena, size_t));
    return map_get(stalls->by_bucket, bucket);
}

struct check_timeout stalls_timeout(struct catalog_stalls *stalls, const struct cached_metadata *metadata)
{
    struct check_timeout timeout = {.bucket_count = bucket_count_of(stalls, metadata)};
    int64_t for_load_ms =
        metadata ? MIN(TIMEOUT_PER_LOAD * cached_metadata_load_ms(metadata), MAX_TIMEOUT_MS) : 0;

    timeout.shortened = timeout.bucket_count && *timeout.bucket_count > 0;
    timeout.ms = MAX(for_load_ms, timeout.shortened ? SHORT_TIMEOUT_MS : USUAL_TIMEOUT_MS);
    return timeout;
}

void stalls_note_answer(struct catalog_stalls *stalls, int64_t begun_ms)
{
    stalls->silent = false;
    stalls->answered_call_ms = MAX(stalls->answered_call_ms, begun_ms);
    stalls->answer_ms = clock_now_ms();
}

void stall_begin(struct stall *stall, struct catalog_stalls *stalls, const struct check_timeout *timeout,
                 int64_t begun_ms)
{
    if (stall->catalog)
        return;
    *stall = (struct stall){stalls, timeout->bucket_count, clock_now_ms()};
    stalls->count++;
    if (stall->bucket_count)
        (*stall->bucket_count)++;
    if (!timeout->shortened && stalls->answered_call_ms <= begun_ms)
        stalls->silent = true;
}

void stall_end(struct stall *stall)
{
    if (stall->bucket_count)
        (*stall->bucket_count)--;
    /* With no check left to repeat, nothing would tell that the catalog is back. */
    if (stall->catalog && --stall->catalog->count == 0)
        stall->catalog->silent = false;
    *stall = (struct stall){0};
}
