/* A table incarnation lasts from one CREATE or REPLACE TABLE to the next. Each batch records the version that
 * it was checked against, and its rows belong to that incarnation only.
 *
 * REPLACE TABLE keeps the UUID, and shows only in the history: the main branch begins anew, either with no
 * snapshot or with a root, which is a snapshot without a parent. This file compares two versions. Where they
 * do not tell, replacement.h reads the versions in between. */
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

/* How this version descends from `seen`, the version that a batch accepted at that time was checked against.
 */
enum descent incarnation_judge(const struct table_incarnation *incarnation, const struct table_state *seen,
                               int64_t accepted_ms);

/* If the table has been replaced: the latest time at which that can have happened, by the writer's clock. */
int64_t incarnation_replaced_ms(const struct table_incarnation *incarnation);
