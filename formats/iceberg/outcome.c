#include "formats/iceberg/outcome.h"

#include "formats/iceberg/commit.h"
#include "formats/iceberg/manifest.h"

struct snapshot commit_sent_snapshot(const struct json *commit)
{
    const struct json *json = commit_snapshot(commit);

    return (struct snapshot){json_get_int64(json, "snapshot-id", NO_SNAPSHOT),
                             json_get_int64(json, "parent-snapshot-id", NO_SNAPSHOT),
                             json_get_int64(json, "sequence-number", 0), 0, json};
}

static bool precedes(const struct snapshot *a, const struct snapshot *b)
{
    return a->sequence_number < b->sequence_number || (a < b && a->timestamp_ms <= b->timestamp_ms);
}

/* A root that is not the table's first commit may have lost its parent, or have it hidden. Format version 1
 * has no sequence numbers, but the summary counts the files that came before. */
static bool is_late_root(const struct snapshot *snapshot)
{
    bool follows_files =
        snapshot_counter(snapshot, "deleted-data-files", 0) > 0 ||
        snapshot_counter(snapshot, "total-data-files", 0) > snapshot_counter(snapshot, "added-data-files", 0);

    return snapshot->parent_id == NO_SNAPSHOT && (snapshot->sequence_number > 1 || follows_files);
}

/* The head's own line is not enough: after a rollback, a tag or a branch can descend from such a commit. */
bool table_has_whole_history_since(const struct table *head, int64_t base_id)
{
    const struct snapshot *base = table_snapshot(head, base_id);

    for (size_t i = 0; i < head->snapshot_count; i++) {
        const struct snapshot *snapshot = &head->snapshots[i];
        bool linked = snapshot->parent_id == base_id || table_snapshot(head, snapshot->parent_id);

        if (base_id == NO_SNAPSHOT && is_late_root(snapshot))
            return false;

        bool is_after_base = snapshot != base && !(base && precedes(snapshot, base));

        if (!linked && is_after_base)
            return false;
    }
    return table_ancestry(head, base_id) == ANCESTRY_FOUND;
}

/* No two snapshots of a table have one sequence number. In format version 1 all are 0. */
static bool took_its_place(int64_t id, int64_t sequence_number, const struct snapshot *sent)
{
    return sent->sequence_number > 0 && sequence_number == sent->sequence_number && id != sent->id;
}

/* A manifest names the snapshot that added it, and outlives that snapshot. */
static enum commit_outcome outcome_by_manifests(const struct table *head, const struct snapshot *sent)
{
    enum commit_outcome outcome = COMMIT_UNPROVEN;
    struct arena arena = {0};
    struct manifest_reader reader = manifest_reader_in(&arena, head);
    struct manifest_list list;
    struct error ignored;

    if (manifest_list_read(&reader, head->current, &list, &ignored) != STATUS_OK)
        list.count = 0;
    for (size_t i = 0; i < list.count && outcome != COMMIT_LANDED; i++) {
        const struct manifest *manifest = &list.items[i];

        if (manifest->added_snapshot_id == sent->id)
            outcome = COMMIT_LANDED;
        else if (took_its_place(manifest->added_snapshot_id, manifest->sequence_number, sent))
            outcome = COMMIT_OVERTAKEN;
    }
    arena_release(&arena);
    return outcome;
}

/* Another branch can take the sequence number and the row ids without moving this one. After an upgrade of
 * the format, the snapshot has none. */
static bool can_still_apply(const struct table *head, const struct snapshot *sent)
{
    if (head->format_version > 1 && sent->sequence_number <= head->last_sequence_number)
        return false;
    if (head->format_version >= FIRST_VERSION_WITH_LINEAGE &&
        json_get_int64(sent->json, "first-row-id", -1) < table_next_row_id(head))
        return false;
    return table_current_id(head) == sent->parent_id;
}

enum commit_outcome commit_outcome(const struct table *head, const struct snapshot *sent)
{
    if (head->format_version > NEWEST_PARSED_VERSION)
        return COMMIT_UNPROVEN;
    if (table_snapshot(head, sent->id))
        return COMMIT_LANDED;
    if (table_has_whole_history_since(head, sent->parent_id))
        return can_still_apply(head, sent) ? COMMIT_OPEN : COMMIT_OVERTAKEN;
    for (size_t i = 0; i < head->snapshot_count; i++) {
        if (took_its_place(head->snapshots[i].id, head->snapshots[i].sequence_number, sent))
            return COMMIT_OVERTAKEN;
    }
    return outcome_by_manifests(head, sent);
}
