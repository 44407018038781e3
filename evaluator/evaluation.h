/* Whether a table needs compaction, decided by the cheapest step that can:
 *
 * 1. Cached: the snapshot and the settings are those of the last evaluation, and no time trigger is due.
 * 2. Gated: only appends have landed, and no trigger is met even if all went to the fullest partition.
 * 3. Scanned: the manifest list is read, and the manifests that have no cached summary. */
#pragma once

#include "evaluator/summary.h"

struct evaluation {
    enum reason reason;
    const char *explanation;
    const char *problems;   /* see problems_text() */
    const char *left_alone; /* see left_alone_save() */
    int64_t snapshot_id;
    /* The table had so many snapshots, none later than that. Fewer means expiry, which makes files count as
     * old. */
    int64_t snapshot_count;
    int64_t history_end_ms;
    uint64_t settings_hash;
    int64_t data_files;
    int64_t delete_files;
    int64_t bytes;
    int64_t excess_files;    /* how many a perfect compaction would remove; an estimate after the gate */
    int64_t small_manifests; /* that a rewrite would merge; likewise */
    int64_t due_ms;          /* when time alone can change the verdict, or NEVER */

    /* The pending partitions, best first. `pending` has the keys of as many as one job can take. */
    int64_t pending_count;
    struct bytes pending;

    /* Bounds on what any one partition holds, for the gate. */
    int64_t fullest_tier;
    int64_t max_undersized_files;
    int64_t max_undersized_bytes;
    int64_t oldest_undersized_ms;
};

/* `previous` may be one of REASON_NOT_EVALUATED; with READ_AGAIN it is ignored. What blocks the table is a
 * verdict, and a manifest that cannot be read a failure. The result borrows from the arena and from
 * `previous`. *outside_folders is the survey's where the snapshot was scanned, and otherwise NULL. */
enum status evaluate(struct arena *arena, const struct configured_table *configured,
                     const struct evaluation *previous, enum cache_use use, int64_t now_ms,
                     struct evaluation *result, const char **outside_folders, struct error *err) MUST_CHECK;

/* Whether the evaluation was made for this snapshot and these settings, and time has not overtaken it. */
bool evaluation_is_current(const struct evaluation *evaluation, const struct configured_table *configured,
                           int64_t now_ms);

/* Whether there are enough small manifests for an automatic rewrite. */
bool evaluation_needs_manifest_rewrite(const struct evaluation *evaluation, const struct settings *settings);

/* From 0 to 100: the share of files that a perfect compaction would leave, damped for tables of few files. 0
 * where the metadata cannot be read. */
int evaluation_health(const struct evaluation *evaluation);

/* Puts the keys of `pending` in a map_in(). */
struct map *evaluation_pending_keys(struct arena *arena, const struct evaluation *evaluation);

/* Whether the current snapshot is that one, or follows from it by appends alone. */
bool only_appends_since(const struct table *table, int64_t snapshot_id);
