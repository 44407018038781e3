/* What the stalled checks of a catalog's tables say about its other tables. A check asks the catalog and may
 * then read the storage, so either can be at fault. It is the catalog if that has answered no other call
 * since the check began. Not locked. */
#pragma once

#include "base/map.h"
#include "ingest/cached_metadata.h"

struct catalog_stalls {
    struct arena *arena;
    size_t count;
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

/* How long a post waits for a check of the table. `head` is the last known one, or NULL. */
struct client_timeouts {
    int64_t ms;
    size_t *bucket_count; /* or NULL */
    bool shortened;       /* so its end says nothing about the catalog */
};

struct client_timeouts stalls_patience(struct catalog_stalls *stalls, const struct cached_metadata *metadata);

void stalls_note_answer(struct catalog_stalls *stalls, int64_t begun_ms);

/* For a check that has got no answer since `begun_ms`. Does nothing to one that has stalled already. */
void stall_begin(struct stall *stall, struct catalog_stalls *stalls, const struct client_timeouts *patience,
                 int64_t begun_ms);
void stall_end(struct stall *stall);
