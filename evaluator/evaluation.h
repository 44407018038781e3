/* Whether a table needs compaction. The first of three steps that can decide does:
 *
 * 1. Cached. The snapshot and the settings are those of the last evaluation, and no time trigger is due.
 *    Nothing is read.
 * 2. Gated. Only appends have landed, in an unbroken chain whose totals agree, and no trigger would be met
 *    even if all their files went to the fullest partition. Nothing is read. The numbers of files and bytes
 *    stay exact, and the health becomes an estimate.
 * 3. Scanned. The manifest list is read, and the manifests that have no cached summary. The pending
 *    partitions are ranked by the files removed for each byte rewritten, and are stored for the job. */
#pragma once

#include "evaluator/summary.h"

struct evaluation {
    enum reason reason;
    const char *explanation;
    const char *problems;   /* see problems_text() */
    const char *left_alone; /* see left_alone_save() */
    int64_t snapshot_id;
    /* The number of snapshots, and the time of the newest. If fewer are left up to that time, some have
     * expired. Their files then count as old, which can meet a time trigger. */
    int64_t snapshot_count;
    int64_t history_end_ms;
    uint64_t settings_hash;
    int64_t data_files;
    int64_t delete_files;
    int64_t bytes;
    int64_t excess_files;    /* how many a perfect compaction would remove; an estimate after the gate */
    int64_t small_manifests; /* that a rewrite would merge; an estimate after the gate */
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

/* `previous` may have REASON_NOT_EVALUATED, and is ignored unless `use` is USE_CACHE. A blocked table is a
 * result like any other, but a manifest that cannot be read is a failure. The result borrows from the arena
 * and from `previous`. *outside_folders is the survey's after a scan, and otherwise NULL. */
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
