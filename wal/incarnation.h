/* Whether two versions of a table's metadata are of the same table. REPLACE TABLE keeps the UUID, and shows
 * only in the history: the main branch begins anew, with no snapshot or with a root, which has no parent. */
#pragma once

#include "formats/iceberg/table.h"
#include "wal/table_state.h"

struct table_incarnation {
    struct table_state state; /* without `checked_ms` */
    struct snapshot oldest;   /* the current snapshot's oldest ancestor that is listed, without its JSON */
    int64_t begun_ms;    /* the root's time; 0 where there is none, and NEVER for a table with no snapshot */
    int64_t previous_ms; /* when the snapshot that was current before the root became so, or 0 */
    bool root_replaces;  /* the root is an overwrite of the whole table, as far as can be told */
    bool has_metadata_log;
    struct replacement_cache *cache; /* or NULL; see replacement.h */
};

struct table_incarnation incarnation_of(const struct table *table);

/* Of the default spec. */
size_t partition_field_count(const struct table *table);

enum descent {
    DESCENT_UNBROKEN,
    DESCENT_BROKEN,  /* it was replaced, unless the versions in between show that an expiry cut its history */
    DESCENT_UNKNOWN, /* only the versions in between can tell */
};

/* How a version descends from the one that a batch saw, when it was accepted at that time. */
enum descent incarnation_judge(const struct table_incarnation *incarnation, const struct table_state *seen,
                               int64_t accepted_ms);

/* For a version that has been replaced: when at the latest, by the writer's clock. */
int64_t incarnation_replaced_ms(const struct table_incarnation *incarnation);
