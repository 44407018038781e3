/* Finding a REPLACE TABLE that the current version of a table no longer shows, or never did, in the earlier
 * versions that its metadata log names. */
#pragma once

#include "wal/incarnation.h"

#include <pthread.h>

struct replacement {
    bool found;
    bool ruled_out;    /* every version since `seen` has been accounted for, and none is a replacement */
    int64_t before_ms; /* the `last-updated-ms` of the last version of the old table */
    int64_t at_ms;     /* when it was replaced at the latest, by the writer's clock */
};

/* The last search from one version, so that its queries do not each read the same files. */
struct replacement_cache {
    pthread_mutex_t mutex;
    bool filled;
    int64_t since_ms;
    struct replacement replacement;
};

/* The newest replacement since the version `seen`, as far back as the files still exist. The table may be cut
 * down to its current snapshot. Waits on storage. */
enum status replacement_find(const struct table *table, const struct table_incarnation *incarnation,
                             const struct table_state *seen, struct replacement *replacement,
                             struct error *err) MUST_CHECK;

/* The table's UUID if the body of a REST commit is a REPLACE TABLE, and otherwise NULL. */
const char *commit_replaced_uuid(const struct json *commit);
