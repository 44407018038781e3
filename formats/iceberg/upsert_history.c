#include "formats/iceberg/upsert_history.h"

#include "formats/iceberg/commit.h"
#include "formats/iceberg/markers.h"

#include <strings.h>

struct branch {
    const struct snapshot *head;
    const struct snapshot *oldest; /* of the unbroken ancestry */
    size_t length;
    int64_t upserted_ms; /* of the last commit by a writer that validates all of it; INT64_MIN if none */
    bool has_equality_deletes;
};

static bool asks_for_upserts(const struct table *table)
{
    return strcasecmp(table_property(table, "write.upsert.enabled", ""), "true") == 0;
}

static bool adds(const struct snapshot *snapshot, const char *counter)
{
    return snapshot_counter(snapshot, counter, 0) > 0;
}

/* Such a writer adds a vector whenever a key comes twice between two commits, which may not have happened
 * yet. One that leaves no marker is known by both kinds of delete in one commit of the Java library. */
static bool is_upsert(const struct snapshot *snapshot, bool table_has_key)
{
    if (snapshot_summary(snapshot, FLINK_MARKER))
        return table_has_key || adds(snapshot, "added-delete-files");
    return adds(snapshot, "added-dvs") && adds(snapshot, "added-equality-delete-files") &&
           snapshot_summary(snapshot, "iceberg-version");
}

static struct branch *describe_branches(struct arena *arena, const struct table *table, size_t *count)
{
    *count = 0;
    if (table->format_version < FIRST_VERSION_WITH_LINEAGE)
        return NULL;
    const struct snapshot **tips = table_branch_heads(arena, table, count);
    struct branch *branches = ARENA_ARRAY(arena, struct branch, *count);
    bool has_key =
        asks_for_upserts(table) || json_length(json_get(table->schema->json, "identifier-field-ids")) > 0;

    for (size_t i = 0; i < *count; i++) {
        struct branch *branch = &branches[i];

        *branch = (struct branch){.head = tips[i], .upserted_ms = INT64_MIN};
        /* The count ends a chain that damaged metadata has made circular. */
        for (const struct snapshot *at = tips[i]; at && branch->length < table->snapshot_count;
             at = table_snapshot(table, at->parent_id)) {
            branch->oldest = at;
            branch->length++;
            branch->has_equality_deletes |= adds(at, "added-equality-delete-files");
            if (is_upsert(at, has_key))
                branch->upserted_ms = MAX(branch->upserted_ms, at->timestamp_ms);
        }
    }
    return branches;
}

static bool names_parent(const struct snapshot *snapshot)
{
    return json_get_int64(snapshot->json, "parent-snapshot-id", NO_SNAPSHOT) != NO_SNAPSHOT;
}

/* What is left of an ancestry that is already broken helps no writer. */
static bool is_validated(const struct branch *branch, int64_t since_ms)
{
    return branch->upserted_ms > since_ms && !names_parent(branch->oldest);
}

size_t upsert_history_keep(const struct table *table, int64_t since_ms, bool *removed)
{
    struct arena arena = {0};
    size_t count, kept_count = 0;
    const struct branch *branches = describe_branches(&arena, table, &count);

    for (size_t i = 0; i < count; i++) {
        const struct snapshot *at = branches[i].head;

        if (!is_validated(&branches[i], since_ms) || removed[at - table->snapshots])
            continue;
        for (size_t steps = 0; steps < branches[i].length;
             steps++, at = table_snapshot(table, at->parent_id)) {
            kept_count += removed[at - table->snapshots];
            removed[at - table->snapshots] = false;
        }
    }
    arena_release(&arena);
    return kept_count;
}

/* NULL where the whole branch goes. */
static const struct snapshot *oldest_kept(const struct table *table, const struct branch *branch,
                                          const bool *removed)
{
    const struct snapshot *kept = NULL, *at = branch->head;

    for (size_t steps = 0; steps < branch->length && !removed[at - table->snapshots]; steps++) {
        kept = at;
        at = table_snapshot(table, at->parent_id);
    }
    return kept;
}

void upsert_history_unlink(struct json *commit, const struct table *table, const bool *removed)
{
    struct arena arena = {0};
    size_t count;
    const struct branch *branches = describe_branches(&arena, table, &count);

    for (const struct branch *branch = branches; count > 0; branch++, count--) {
        const struct snapshot *kept = oldest_kept(table, branch, removed);
        bool may_get_upserts =
            asks_for_upserts(table) || branch->upserted_ms != INT64_MIN || branch->has_equality_deletes;

        if (may_get_upserts && kept && names_parent(kept))
            commit_unlink_parent(commit, kept->id);
    }
    arena_release(&arena);
}

size_t upsert_history_length(const struct table *table, int64_t since_ms)
{
    struct arena arena = {0};
    size_t count, length = 0;
    const struct branch *branches = describe_branches(&arena, table, &count);

    for (size_t i = 0; i < count; i++) {
        if (is_validated(&branches[i], since_ms))
            length = MAX(length, branches[i].length);
    }
    arena_release(&arena);
    return length;
}
