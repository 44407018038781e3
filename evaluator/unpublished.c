#include "evaluator/unpublished.h"

#include "base/clock.h"
#include "base/text.h"

#include <strings.h>

static const struct json *last_of(const struct table *table, const char *log_name)
{
    const struct json *log = json_get(table->json, log_name);

    return json_length(log) > 0 ? json_at(log, json_length(log) - 1) : NULL;
}

/* The count ends a chain that damaged metadata has made circular. */
static bool descends_from_main(const struct table *table, const struct snapshot *snapshot)
{
    for (size_t steps = 0; snapshot && steps < table->snapshot_count; steps++) {
        if (snapshot->parent_id == table->current->id)
            return true;
        if (snapshot->sequence_number < table->current->sequence_number)
            break;
        snapshot = table_snapshot(table, snapshot->parent_id);
    }
    return false;
}

/* When a branch that points at main's own snapshot was created, or 0 if it is not new. A new one may have its
 * first write running. Metadata does not date a branch, so the table's last change stands in for that, unless
 * that change moved main, as a fast-forward to the branch does. */
static int64_t created_ms(const struct table *table)
{
    int64_t main_moved_ms =
        json_get_int64(last_of(table, "snapshot-log"), "timestamp-ms", table->current->timestamp_ms);

    return table->last_updated_ms > main_moved_ms ? table->last_updated_ms : 0;
}

static void find_branch(const struct table *table, int64_t wait_ms, int64_t now_ms, struct unpublished *found)
{
    for (struct json_member ref = {0}; json_next(json_get(table->json, "refs"), &ref);) {
        const char *type = json_get_text(ref.value, "type");

        if (text_equal(ref.key, "main") || !type || strcasecmp(type, "branch") != 0)
            continue;
        const struct snapshot *tip = table_snapshot(table, table_ref_id(table, ref.key));

        if (!tip)
            continue;
        bool is_empty = tip == table->current;
        int64_t until_ms = clock_after(MAX(is_empty ? created_ms(table) : tip->timestamp_ms, 0), wait_ms);

        if (until_ms > MAX(now_ms, found->until_ms) && (is_empty || descends_from_main(table, tip)))
            *found = (struct unpublished){until_ms, ref.key, tip->id};
    }
}

/* Without a `wap.id`, a staged snapshot looks like that of a branch which has been dropped. But the drop is a
 * change of its own, so a snapshot that the table's last change has added is staged. */
static bool looks_staged(const struct table *table, const struct snapshot *snapshot, int64_t last_change_ms)
{
    if (snapshot->parent_id == table->current->id && snapshot->timestamp_ms > last_change_ms)
        return true;
    if (!snapshot_summary(snapshot, "wap.id"))
        return false;
    bool can_be_cherry_picked = text_equal(snapshot_summary(snapshot, "operation"), "append") ||
                                text_equal(snapshot_summary(snapshot, "replace-partitions"), "true");

    return snapshot->parent_id == table->current->id || can_be_cherry_picked;
}

static void add_id(struct arena *arena, struct map *ids, int64_t id)
{
    map_put(arena, ids, arena_copy(arena, bytes_of(&id, sizeof id)), ids);
}

/* The snapshots that have a ref, that main has or once had, and that were cherry-picked. */
static struct map *list_not_staged(struct arena *arena, const struct table *table)
{
    const struct json *log = json_get(table->json, "snapshot-log");
    const struct snapshot *ancestor = table->current;
    struct map *ids = map_in(arena);

    for (struct json_member ref = {0}; json_next(json_get(table->json, "refs"), &ref);)
        add_id(arena, ids, table_ref_id(table, ref.key));
    for (size_t i = 0; i < json_length(log); i++)
        add_id(arena, ids, json_get_int64(json_at(log, i), "snapshot-id", NO_SNAPSHOT));
    for (size_t steps = 0; ancestor && steps < table->snapshot_count; steps++) {
        add_id(arena, ids, ancestor->id);
        ancestor = table_snapshot(table, ancestor->parent_id);
    }
    for (size_t i = 0; i < table->snapshot_count; i++) {
        const char *source = snapshot_summary(&table->snapshots[i], "source-snapshot-id");
        int64_t id;

        if (source && text_to_int64(source, &id))
            add_id(arena, ids, id);
    }
    return ids;
}

static void find_staged(const struct table *table, int64_t wait_ms, int64_t now_ms, struct unpublished *found)
{
    /* The metadata log ends with the version before this one. */
    int64_t last_change_ms = json_get_int64(last_of(table, "metadata-log"), "timestamp-ms", NEVER);
    struct arena arena = {0};
    struct map *not_staged = NULL;

    for (const struct snapshot *snapshot = table->snapshots;
         snapshot < table->snapshots + table->snapshot_count; snapshot++) {
        int64_t until_ms = clock_after(MAX(snapshot->timestamp_ms, 0), wait_ms);

        if (until_ms <= MAX(now_ms, found->until_ms) || !looks_staged(table, snapshot, last_change_ms))
            continue;
        if (!not_staged)
            not_staged = list_not_staged(&arena, table);
        if (!map_find(not_staged, bytes_of(&snapshot->id, sizeof snapshot->id)))
            *found = (struct unpublished){until_ms, NULL, snapshot->id};
    }
    arena_release(&arena);
}

struct unpublished unpublished_find(const struct configured_table *configured, int64_t now_ms)
{
    int64_t wait_ms = configured->settings.publish_wait_ms;
    struct unpublished found = {0};

    if (wait_ms > 0 && configured->table->current) {
        find_branch(configured->table, wait_ms, now_ms, &found);
        find_staged(configured->table, wait_ms, now_ms, &found);
    }
    return found;
}
