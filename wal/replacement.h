/* Finding a REPLACE TABLE that the current version of a table does not show, in the earlier versions that its
 * metadata log names. Up to 200 of them are read. They show a root that has since expired, and they clear a
 * snapshot that only looks like a root because PyIceberg has expired its parent.
 *
 * A table that had a snapshot counts as replaced if `main` has lost it, or has a new root. A table that had
 * none counts as replaced if one commit:
 * - changes a type in a way that schema evolution cannot, or drops every column;
 * - adds the first snapshot, and also drops a column or a partition field;
 * - sets `owner`, along with a first snapshot, a new schema or a first compression codec;
 * - is the first overwrite of an unpartitioned table by Spark 4.1 or later;
 * - or, in a table of Spark's, does what no other statement does at once: it drops and adds columns, changes
 *   both schema and partitioning, changes either or the sort order along with the first rows, or changes
 *   nothing.
 *
 * Java's REPLACE is also recognised when its commit passes through /iceberg; see commit_replaced_uuid(). */
#pragma once

#include "wal/incarnation.h"

#include <pthread.h>

struct replacement {
    bool found;
    bool ruled_out;    /* every version since `seen` has been accounted for, and none is a replacement */
    int64_t before_ms; /* the `last-updated-ms` of the last version of the old table */
    int64_t at_ms;     /* when it was replaced at the latest, by the writer's clock */
};

/* The result of the last search from one version, so that its queries do not each read the same files. The
 * mutex guards the other members, and is not held during a search. */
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
