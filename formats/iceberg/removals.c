#include "formats/iceberg/removals.h"

#include "base/text.h"
#include "formats/iceberg/table.h"

static void add_id(struct arena *arena, struct map *ids, int64_t id)
{
    map_put(arena, ids, arena_copy(arena, bytes_of(&id, sizeof id)), ids);
}

static bool has_id(const struct map *ids, int64_t id)
{
    return map_get(ids, bytes_of(&id, sizeof id)) != NULL;
}

static bool names_one_of(const struct json *object, const void *ids)
{
    return has_id(ids, json_get_int64(object, "snapshot-id", NO_SNAPSHOT));
}

static void remove_ref(struct json *metadata, const char *name)
{
    if (text_equal(name, "main"))
        json_put_int64(metadata, "current-snapshot-id", NO_SNAPSHOT);
    if (json_get(metadata, "refs"))
        json_remove(json_get(metadata, "refs"), name);
}

static void remove_dangling_refs(struct arena *arena, struct json *metadata, const struct map *remaining)
{
    int64_t current_id = json_get_int64(metadata, "current-snapshot-id", NO_SNAPSHOT);
    struct strings dangling = {0};

    for (struct json_member ref = {0}; json_next(json_get(metadata, "refs"), &ref);) {
        if (!names_one_of(ref.value, remaining))
            strings_add(arena, &dangling, arena_strdup(arena, ref.key));
    }
    if (current_id != NO_SNAPSHOT && !has_id(remaining, current_id))
        strings_add(arena, &dangling, "main");
    for (size_t i = 0; i < dangling.count; i++)
        remove_ref(metadata, dangling.items[i]);
}

static void cut_snapshot_log(struct json *log, const struct map *remaining)
{
    size_t end = json_length(log);

    while (end > 0 && names_one_of(json_at(log, end - 1), remaining))
        end--;
    if (end > 0)
        json_remove_first(log, end);
}

static enum status remove_snapshots(struct arena *arena, struct json *metadata, const struct json *ids,
                                    struct error *err)
{
    struct map *removed = map_in(arena), *remaining = map_in(arena);
    struct json *snapshots = json_get(metadata, "snapshots");
    size_t before = json_length(snapshots);

    if (json_kind(ids) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "remove-snapshots has no list of snapshot-ids");
    for (size_t i = 0; i < json_length(ids); i++) {
        int64_t id;

        if (!json_int64(json_at(ids, i), &id))
            return error_set(err, STATUS_INVALID, "remove-snapshots has an id that is not a long");
        add_id(arena, removed, id);
    }
    json_remove_if(snapshots, names_one_of, removed);
    if (json_length(snapshots) == before)
        return STATUS_OK;
    for (size_t i = 0; i < json_length(snapshots); i++)
        add_id(arena, remaining, json_get_int64(json_at(snapshots, i), "snapshot-id", NO_SNAPSHOT));
    json_remove_if(json_get(metadata, "statistics"), names_one_of, removed);
    json_remove_if(json_get(metadata, "partition-statistics"), names_one_of, removed);
    remove_dangling_refs(arena, metadata, remaining);
    cut_snapshot_log(json_get(metadata, "snapshot-log"), remaining);
    return STATUS_OK;
}

enum status metadata_remove_snapshots(struct json *metadata, const struct json *update, struct error *err)
{
    struct arena arena = {0};
    enum status status = remove_snapshots(&arena, metadata, json_get(update, "snapshot-ids"), err);

    arena_release(&arena);
    return status;
}

enum status metadata_remove_ref(struct json *metadata, const struct json *update, struct error *err)
{
    const char *name = json_get_text(update, "ref-name");

    if (!name)
        return error_set(err, STATUS_INVALID, "remove-snapshot-ref names no ref");
    remove_ref(metadata, name);
    return STATUS_OK;
}

static bool names(const struct json *object, const void *id)
{
    return json_get_int64(object, "snapshot-id", NO_SNAPSHOT) == *(const int64_t *)id;
}

enum status metadata_unlink_parent(struct json *metadata, const struct json *update, struct error *err)
{
    const struct json *snapshots = json_get(metadata, "snapshots");
    int64_t id, parent_id;

    if (!json_int64(json_get(update, "snapshot-id"), &id))
        return error_set(err, STATUS_INVALID, "it names no snapshot");
    for (size_t i = 0; i < json_length(snapshots); i++) {
        struct json *snapshot = json_at(snapshots, i), *summary = json_get(snapshot, "summary");

        if (!names(snapshot, &id) || !json_int64(json_get(snapshot, "parent-snapshot-id"), &parent_id))
            continue;
        if (json_kind(summary) == JSON_OBJECT)
            json_put_digits(summary, EXPIRED_PARENT_PROPERTY, parent_id);
        json_remove(snapshot, "parent-snapshot-id");
    }
    return STATUS_OK;
}

enum status metadata_remove_statistics(struct json *metadata, const char *list, const struct json *update,
                                       struct error *err)
{
    int64_t id;

    if (!json_int64(json_get(update, "snapshot-id"), &id))
        return error_set(err, STATUS_INVALID, "remove-%s names no snapshot", list);
    json_remove_if(json_get(metadata, list), names, &id);
    return STATUS_OK;
}
