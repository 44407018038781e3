/* What the stalled checks of a catalog's tables say about its other tables. A check asks the catalog and may
 * then read the storage, so either can be at fault. The catalog is taken to be silent if it has answered no
 * other call since the check began.
 *
 * A check times out after a second, or after up to three for a table that is always slow to load. Once a
 * check has stalled on a bucket, each other table there is still waited for once, but from 0.1 s, since a
 * bucket may be silent for some folders only.
 *
 * The mutex of the metadata checks guards all of this. */
#pragma once

#include "base/map.h"
#include "ingest/cached_metadata.h"

struct catalog_stalls {
    struct arena *arena;
    size_t count; /* of stalled checks */
    bool silent;
    int64_t answered_call_ms; /* when the latest call that was answered began */
    int64_t answer_ms;        /* when the last answer came */
    struct map *by_bucket;    /* a size_t for each bucket that has had a stall */
};

/* A stalled check. Zeroed, it is none. */
struct stall {
    struct catalog_stalls *catalog;
    size_t *bucket_count;
    int64_t since_ms;
};

/* How long posts wait for a check. */
struct check_timeout {
    int64_t ms;
    size_t *bucket_count; /* the stalls on the table's bucket, or NULL if it has none */
    bool shortened;       /* so running out of it says nothing about the catalog */
};

/* `metadata` is the table's last known, or NULL. */
struct check_timeout stalls_timeout(struct catalog_stalls *stalls, const struct cached_metadata *metadata);

void stalls_note_answer(struct catalog_stalls *stalls, int64_t begun_ms);

/* For a check that has got no answer since `begun_ms`. Does nothing to one that has stalled already. */
void stall_begin(struct stall *stall, struct catalog_stalls *stalls, const struct check_timeout *timeout,
                 int64_t begun_ms);
void stall_end(struct stall *stall);
