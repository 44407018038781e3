#include "ingest/stalls.h"

#include "base/clock.h"
#include "ingest/metadata_cache.h"

enum {
    USUAL_PATIENCE_MS = 1000,
    SHORT_PATIENCE_MS = 100,
    MAX_PATIENCE_MS = 3000,
    PATIENCE_PER_LOAD = 3,
};

static size_t *bucket_count_of(struct catalog_stalls *stalls, const struct cached_metadata *metadata)
{
    const char *location = metadata ? metadata->configured.table->location : NULL;
    const char *scheme_end = location && storage_is_remote(location) ? strstr(location, "://") : NULL;

    if (!scheme_end)
        return NULL;
    const char *name = scheme_end + strlen("://");
    struct bytes bucket = bytes_of(name, strcspn(name, "/"));

    if (!stalls->by_bucket)
        stalls->by_bucket = map_in(stalls->arena);
    if (!map_get(stalls->by_bucket, bucket))
        map_put(stalls->arena, stalls->by_bucket, arena_copy(stalls->arena, bucket),
                ARENA_NEW(stalls->arena, size_t));
    return map_get(stalls->by_bucket, bucket);
}

/* A table that is always slow to load is waited for longer. One whose bucket has stalled another check still
 * gets the time of a healthy check, since a bucket may be silent for some folders only. */
struct client_timeouts stalls_patience(struct catalog_stalls *stalls, const struct cached_metadata *metadata)
{
    struct client_timeouts patience = {.bucket_count = bucket_count_of(stalls, metadata)};
    int64_t for_load_ms =
        metadata ? MIN(PATIENCE_PER_LOAD * cached_metadata_load_ms(metadata), MAX_PATIENCE_MS) : 0;

    patience.shortened = patience.bucket_count && *patience.bucket_count > 0;
    patience.ms = MAX(for_load_ms, patience.shortened ? SHORT_PATIENCE_MS : USUAL_PATIENCE_MS);
    return patience;
}

void stalls_note_answer(struct catalog_stalls *stalls, int64_t begun_ms)
{
    stalls->silent = false;
    stalls->answered_call_ms = MAX(stalls->answered_call_ms, begun_ms);
    stalls->answer_ms = clock_now_ms();
}

void stall_begin(struct stall *stall, struct catalog_stalls *stalls, const struct client_timeouts *patience,
                 int64_t begun_ms)
{
    if (stall->catalog)
        return;
    *stall = (struct stall){stalls, patience->bucket_count, clock_now_ms()};
    stalls->count++;
    if (stall->bucket_count)
        (*stall->bucket_count)++;
    if (!patience->shortened && stalls->answered_call_ms <= begun_ms)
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
