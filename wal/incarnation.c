#include "wal/incarnation.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>

/* The steps are counted, since damaged metadata may have a cycle. */
static const struct snapshot *oldest_ancestor(const struct table *table)
{
    const struct snapshot *oldest = table->current;

    for (size_t steps = 0; steps < table->snapshot_count; steps++) {
        const struct snapshot *parent = table_snapshot(table, oldest->parent_id);

        if (!parent)
            break;
        oldest = parent;
    }
    return oldest;
}

/* PyIceberg erases the link to a parent that it expires, but then the totals show that something came before,
 * unless all of it had been deleted. */
static bool is_root(const struct snapshot *snapshot)
{
    if (snapshot->parent_id != NO_SNAPSHOT || snapshot_counter(snapshot, "deleted-data-files", 0) != 0)
        return false;
    return snapshot_counter(snapshot, "total-data-files", 0) ==
           snapshot_counter(snapshot, "added-data-files", 0);
}

static bool has_summary_prefix(const struct snapshot *snapshot, const char *prefix)
{
    for (struct json_member member = {0}; json_next(json_get(snapshot->json, "summary"), &member);) {
        if (text_starts_with(member.key, prefix))
            return true;
    }
    return false;
}

/* Spark 4.1 and later write both REPLACE TABLE AS SELECT and INSERT OVERWRITE as an overwrite. They mark most
 * overwrites that keep other rows, but not that of a named partition. So the result says nothing of a
 * partitioned table. With earlier releases and other engines, an overwrite may be a MERGE or an upsert. */
static bool replaces_content(const struct snapshot *root)
{
    const char *version = snapshot_summary(root, "engine-version");
    bool by_recent_spark = text_equal(snapshot_summary(root, "engine-name"), "spark") && version &&
                           strverscmp(version, "4.1") >= 0;
    bool overwrites = text_equal(snapshot_summary(root, "operation"), "overwrite") &&
                      snapshot_counter(root, "added-data-files", 0) > 0;
    bool may_keep_rows =
        snapshot_summary(root, "replace-partitions") || has_summary_prefix(root, "spark.merge-into.");

    return by_recent_spark && overwrites && !may_keep_rows;
}

/* The time of the entry before this snapshot's in the snapshot log, or 0. */
static int64_t logged_before(const struct table *table, int64_t snapshot_id)
{
    const struct json *log = json_get(table->json, "snapshot-log");

    for (size_t i = 0; i < json_length(log); i++) {
        if (json_get_int64(json_at(log, i), "snapshot-id", NO_SNAPSHOT) == snapshot_id)
            return i > 0 ? json_get_int64(json_at(log, i - 1), "timestamp-ms", 0) : 0;
    }
    return 0;
}

size_t partition_field_count(const struct table *table)
{
    const struct partition_spec *spec = table_default_spec(table);

    return spec ? spec->field_count : 0;
}

struct table_incarnation incarnation_of(const struct table *table)
{
    struct table_incarnation incarnation = {.state = {.snapshot_id = table_current_id(table),
                                                      .root_id = NO_SNAPSHOT,
                                                      .sequence_number = table->last_sequence_number,
                                                      .updated_ms = table->last_updated_ms},
                                            .begun_ms = table->current ? 0 : NEVER,
                                            .has_metadata_log =
                                                json_length(json_get(table->json, "metadata-log")) > 0};

    if (!table->current)
        return incarnation;
    const struct snapshot *oldest = oldest_ancestor(table);

    incarnation.state.snapshot_ms = MAX(table->current->timestamp_ms, 1);
    incarnation.oldest = *oldest;
    incarnation.oldest.json = NULL;
    if (is_root(oldest)) {
        incarnation.state.root_id = oldest->id;
        incarnation.begun_ms = oldest->timestamp_ms;
        incarnation.previous_ms = logged_before(table, oldest->id);
        incarnation.root_replaces = partition_field_count(table) == 0 && replaces_content(oldest);
    }
    return incarnation;
}

/* Sequence numbers do not depend on any writer's clock, but format version 1 has none. */
static bool is_newer(const struct snapshot *snapshot, const struct table_state *seen)
{
    if (snapshot->sequence_number > 0 && seen->sequence_number > 0)
        return snapshot->sequence_number > seen->sequence_number;
    return snapshot->timestamp_ms > seen->snapshot_ms;
}

enum descent incarnation_judge(const struct table_incarnation *incarnation, const struct table_state *seen,
                               int64_t accepted_ms)
{
    const struct table_state *now = &incarnation->state;
    const struct snapshot *oldest = &incarnation->oldest;

    /* Where the table had no snapshot, a root is usually just its first commit. */
    if (!seen->snapshot_ms) {
        if (incarnation->root_replaces || incarnation->previous_ms > accepted_ms)
            return DESCENT_BROKEN;
        return now->updated_ms == seen->updated_ms ? DESCENT_UNBROKEN : DESCENT_UNKNOWN;
    }
    if (!now->snapshot_ms)
        return DESCENT_BROKEN;
    if (now->snapshot_id == seen->snapshot_id)
        return DESCENT_UNBROKEN;
    /* The root has expired. A replacement can hide only between `seen` and the oldest snapshot that is left.
     */
    if (now->root_id == NO_SNAPSHOT) {
        bool follows = oldest->parent_id != NO_SNAPSHOT && oldest->parent_id == seen->snapshot_id;

        return follows || !is_newer(oldest, seen) ? DESCENT_UNBROKEN : DESCENT_UNKNOWN;
    }
    if (now->root_id == seen->root_id)
        return DESCENT_UNBROKEN;
    /* A replacement takes its sequence number when it begins. So it may have the same number as a commit that
     * it raced with, and the time is compared too. */
    if (is_newer(oldest, seen) || oldest->timestamp_ms > seen->snapshot_ms)
        return DESCENT_BROKEN;
    return DESCENT_UNKNOWN;
}

int64_t incarnation_replaced_ms(const struct table_incarnation *incarnation)
{
    return incarnation->state.root_id == NO_SNAPSHOT ? incarnation->state.updated_ms : incarnation->begun_ms;
}
