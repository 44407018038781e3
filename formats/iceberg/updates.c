/* Applying a commit: the REST protocol's TableUpdate, with the effects that Java's TableMetadata.Builder
 * gives them. */
#include "formats/iceberg/commit.h"

#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/edit.h"
#include "formats/iceberg/properties.h"
#include "formats/iceberg/removals.h"

#include <inttypes.h>
#include <strings.h>

struct json *edit_array(struct edit *edit, const char *key)
{
    struct json *array = json_get(edit->metadata, key);

    return json_kind(array) == JSON_ARRAY ? array : json_put_array(edit->metadata, key);
}

static struct json *object_of(struct json *parent, const char *key)
{
    return json_kind(json_get(parent, key)) == JSON_OBJECT ? json_get(parent, key)
                                                           : json_put_object(parent, key);
}

static int64_t last_logged_ms(const struct json *metadata, const char *key)
{
    const struct json *log = json_get(metadata, key);

    return json_get_int64(json_at(log, json_length(log) - 1), "timestamp-ms", 0);
}

static const struct json *added_snapshot(const struct edit *edit, int64_t id)
{
    return map_get(edit->added, bytes_of(&id, sizeof id));
}

static bool has_snapshot(const struct edit *edit, int64_t id)
{
    const struct json *snapshots = json_get(edit->metadata, "snapshots");

    for (size_t i = json_length(snapshots); i-- > 0;) {
        if (json_get_int64(json_at(snapshots, i), "snapshot-id", NO_SNAPSHOT) == id)
            return true;
    }
    return false;
}

static enum status take_sequence_number(struct edit *edit, const struct json *snapshot, struct error *err)
{
    int64_t number = json_get_int64(snapshot, "sequence-number", 0),
            last = json_get_int64(edit->metadata, "last-sequence-number", 0);
    /* A replacement inherits no file, so its number need not follow those of the commits that it raced. */
    bool replaces = edit->from_client && number > 0 && !json_get(snapshot, "parent-snapshot-id");

    if (number <= last && !replaces)
        return error_set(err, STATUS_CONFLICT, "another commit has taken sequence number %" PRId64, number);
    json_put_int64(edit->metadata, "last-sequence-number", MAX(number, last));
    return STATUS_OK;
}

static enum status take_row_ids(struct edit *edit, const struct json *snapshot, struct error *err)
{
    int64_t first = json_get_int64(snapshot, "first-row-id", -1),
            rows = json_get_int64(snapshot, "added-rows", -1), next;

    if (first < 0 || rows < 0)
        return error_set(err, STATUS_CONFLICT,
                         "the table has been upgraded, and a snapshot needs first-row-id and added-rows");
    if (first < json_get_int64(edit->metadata, "next-row-id", -1) ||
        __builtin_add_overflow(first, rows, &next))
        return error_set(err, STATUS_CONFLICT, "another commit has taken the snapshot's row ids");
    json_put_int64(edit->metadata, "next-row-id", next);
    return STATUS_OK;
}

static enum status add_snapshot(struct edit *edit, const struct json *step, struct error *err)
{
    const struct json *snapshot = json_get(step, "snapshot");
    int64_t id = json_get_int64(snapshot, "snapshot-id", NO_SNAPSHOT), added_ms;

    if (id == NO_SNAPSHOT || !json_int64(json_get(snapshot, "timestamp-ms"), &added_ms))
        return error_set(err, STATUS_INVALID, "the snapshot needs a snapshot-id and a timestamp-ms");
    if (edit->from_client && !json_get_text(snapshot, "manifest-list") &&
        (edit_format_version(edit) > 1 || json_kind(json_get(snapshot, "manifests")) != JSON_ARRAY))
        return error_set(err, STATUS_INVALID, "the snapshot has no manifest-list");
    if (has_snapshot(edit, id))
        return error_set(err, STATUS_CONFLICT, "the table already has snapshot %" PRId64, id);
    if (edit_format_version(edit) > 1)
        TRY(take_sequence_number(edit, snapshot, err));
    if (edit_format_version(edit) >= FIRST_VERSION_WITH_LINEAGE)
        TRY(take_row_ids(edit, snapshot, err));
    json_put_copy(edit_array(edit, "snapshots"), NULL, snapshot);
    map_put(edit->arena, edit->added, arena_copy(edit->arena, bytes_of(&id, sizeof id)), snapshot);
    edit->now_ms = MAX(edit->now_ms, added_ms);
    return STATUS_OK;
}

/* No reader has seen a snapshot that became current and was replaced within one commit. */
static bool was_never_current(const struct json *entry, const void *edit)
{
    return added_snapshot(edit, json_get_int64(entry, "snapshot-id", NO_SNAPSHOT)) != NULL;
}

static void make_current(struct edit *edit, int64_t id)
{
    struct json *log = edit_array(edit, "snapshot-log");

    json_remove_if(log, was_never_current, edit);
    int64_t logged_ms = MAX(json_get_int64(added_snapshot(edit, id), "timestamp-ms", edit->now_ms),
                            last_logged_ms(edit->metadata, "snapshot-log"));
    struct json *entry = json_put_object(log, NULL);

    json_put_int64(entry, "timestamp-ms", logged_ms);
    json_put_int64(entry, "snapshot-id", id);
    json_put_int64(edit->metadata, "current-snapshot-id", id);
}

static enum status set_ref(struct edit *edit, const struct json *step, struct error *err)
{
    static const char *const retention[] = {"max-ref-age-ms", "min-snapshots-to-keep", "max-snapshot-age-ms"};
    const char *name = json_get_text(step, "ref-name"), *type = json_get_text(step, "type");
    int64_t id = json_get_int64(step, "snapshot-id", NO_SNAPSHOT);
    bool is_branch = type && strcasecmp(type, "branch") == 0;

    if (!name || id == NO_SNAPSHOT || !has_snapshot(edit, id))
        return error_set(err, STATUS_INVALID, "it names no ref, or an unknown snapshot");
    if (!is_branch && (text_equal(name, "main") || !type || strcasecmp(type, "tag") != 0))
        return error_set(err, STATUS_INVALID, "type must be branch or, for any ref but main, tag");

    /* What Sinter's own update leaves out stays, so that a retention setting changed a moment ago is not
     * lost. A client's replaces the ref. */
    struct json *refs = object_of(edit->metadata, "refs");
    struct json *ref = edit->from_client ? json_put_object(refs, name) : object_of(refs, name);

    json_put_int64(ref, "snapshot-id", id);
    json_put_text(ref, "type", is_branch ? "branch" : "tag");
    for (size_t i = 0; i < COUNT_OF(retention); i++) {
        if (!json_get(step, retention[i]))
            continue;
        if (edit->from_client && (json_get_int64(step, retention[i], 0) <= 0 || (i > 0 && !is_branch)))
            return error_set(err, STATUS_INVALID, "%s must be a positive integer%s", retention[i],
                             i > 0 ? ", and is for branches" : "");
        json_put_copy(ref, retention[i], json_get(step, retention[i]));
    }
    if (text_equal(name, "main") && id != json_get_int64(edit->metadata, "current-snapshot-id", NO_SNAPSHOT))
        make_current(edit, id);
    return STATUS_OK;
}

static enum status set_properties(struct edit *edit, const struct json *step, struct error *err)
{
    if (json_kind(json_get(step, "updates")) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "updates must be an object");
    for (struct json_member member = {0}; json_next(json_get(step, "updates"), &member);) {
        if (!json_text(member.value))
            return error_set(err, STATUS_INVALID, "the value of %s is not a string", member.key);
        json_put_copy(object_of(edit->metadata, "properties"), member.key, member.value);
    }
    return STATUS_OK;
}

static enum status remove_properties(struct edit *edit, const struct json *step, struct error *err)
{
    const struct json *keys = json_get(step, "removals");

    if (json_kind(keys) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "removals must be a list");
    for (size_t i = 0; i < json_length(keys); i++) {
        if (!json_text(json_at(keys, i)))
            return error_set(err, STATUS_INVALID, "removals must hold strings");
        json_remove(object_of(edit->metadata, "properties"), json_text(json_at(keys, i)));
    }
    return STATUS_OK;
}

/* Readers take a table with another UUID for another table, and unflushed rows are filed under it. */
static enum status assign_uuid(struct edit *edit, const struct json *step, struct error *err)
{
    const char *uuid = json_get_text(step, "uuid"), *known = edit->base ? edit->base->uuid : NULL;

    if (!text_is_uuid(uuid))
        return error_set(err, STATUS_INVALID, "uuid must be a UUID");
    if (known && strcasecmp(known, uuid) != 0)
        return error_set(err, STATUS_INVALID, "a table's UUID cannot be changed");
    json_put_text(edit->metadata, "table-uuid", known ? known : uuid);
    return STATUS_OK;
}

static enum status set_location(struct edit *edit, const struct json *step, struct error *err)
{
    const char *location = json_get_text(step, "location");
    size_t size = location ? strlen(location) : 0;

    while (size > 0 && location[size - 1] == '/')
        size--;
    if (size == 0)
        return error_set(err, STATUS_INVALID, "location must be a URI");
    json_put_text(edit->metadata, "location", arena_strndup(edit->arena, location, size));
    return STATUS_OK;
}

static enum status put_statistics(struct edit *edit, const char *list, const struct json *file,
                                  struct error *err)
{
    if (!json_get_text(file, "statistics-path") || json_get_int64(file, "file-size-in-bytes", -1) < 0 ||
        metadata_remove_statistics(edit->metadata, list, file, err) != STATUS_OK)
        return error_set(err, STATUS_INVALID, "%s needs snapshot-id, statistics-path and file-size-in-bytes",
                         list);
    json_put_copy(edit_array(edit, list), NULL, file);
    return STATUS_OK;
}

static enum status set_statistics(struct edit *edit, const struct json *step, struct error *err)
{
    const struct json *file = json_get(step, "statistics");

    if (json_get_int64(file, "file-footer-size-in-bytes", -1) < 0 ||
        json_kind(json_get(file, "blob-metadata")) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "statistics needs file-footer-size-in-bytes and blob-metadata");
    return put_statistics(edit, "statistics", file, err);
}

static enum status set_partition_statistics(struct edit *edit, const struct json *step, struct error *err)
{
    return put_statistics(edit, "partition-statistics", json_get(step, "partition-statistics"), err);
}

static bool is_key(const struct json *key, const void *id)
{
    return text_equal(json_get_text(key, "key-id"), id);
}

static enum status add_key(struct edit *edit, const struct json *step, struct error *err)
{
    const struct json *key = json_get(step, "encryption-key");

    if (!json_get_text(key, "key-id") || !json_get_text(key, "encrypted-key-metadata"))
        return error_set(err, STATUS_INVALID, "encryption-key needs key-id and encrypted-key-metadata");
    struct json *keys = edit_array(edit, "encryption-keys");

    for (size_t i = 0; i < json_length(keys); i++) {
        if (is_key(json_at(keys, i), json_get_text(key, "key-id")))
            return STATUS_OK;
    }
    json_put_copy(keys, NULL, key);
    return STATUS_OK;
}

static enum status remove_key(struct edit *edit, const struct json *step, struct error *err)
{
    if (!json_get_text(step, "key-id"))
        return error_set(err, STATUS_INVALID, "key-id must be a string");
    json_remove_if(json_get(edit->metadata, "encryption-keys"), is_key, json_get_text(step, "key-id"));
    return STATUS_OK;
}

static enum status remove_snapshots(struct edit *edit, const struct json *step, struct error *err)
{
    return metadata_remove_snapshots(edit->metadata, step, err);
}

static enum status remove_ref(struct edit *edit, const struct json *step, struct error *err)
{
    return metadata_remove_ref(edit->metadata, step, err);
}

static enum status unlink_parent(struct edit *edit, const struct json *step, struct error *err)
{
    if (edit->from_client)
        return error_set(err, STATUS_UNSUPPORTED, "it is not part of the REST protocol");
    return metadata_unlink_parent(edit->metadata, step, err);
}

static enum status remove_statistics(struct edit *edit, const struct json *step, struct error *err)
{
    return metadata_remove_statistics(edit->metadata, "statistics", step, err);
}

static enum status remove_partition_statistics(struct edit *edit, const struct json *step, struct error *err)
{
    return metadata_remove_statistics(edit->metadata, "partition-statistics", step, err);
}

static const struct {
    const char *action;
    edit_step *run;
} updates[] = {
    {"add-snapshot", add_snapshot},
    {"set-snapshot-ref", set_ref},
    {"remove-snapshots", remove_snapshots},
    {"remove-snapshot-ref", remove_ref},
    {"set-properties", set_properties},
    {"remove-properties", remove_properties},
    {"assign-uuid", assign_uuid},
    {"set-location", set_location},
    {"upgrade-format-version", edit_upgrade},
    {"add-schema", edit_add_schema},
    {"set-current-schema", edit_set_schema},
    {"remove-schemas", edit_remove_schemas},
    {"add-spec", edit_add_spec},
    {"set-default-spec", edit_set_spec},
    {"remove-partition-specs", edit_remove_specs},
    {"add-sort-order", edit_add_order},
    {"set-default-sort-order", edit_set_order},
    {"set-statistics", set_statistics},
    {"remove-statistics", remove_statistics},
    {"set-partition-statistics", set_partition_statistics},
    {"remove-partition-statistics", remove_partition_statistics},
    {"add-encryption-key", add_key},
    {"remove-encryption-key", remove_key},
    {"sinter-unlink-parent", unlink_parent},
};

static enum status run_update(struct edit *edit, const struct json *step, struct error *err)
{
    const char *action = json_get_text(step, "action");

    for (size_t i = 0; i < COUNT_OF(updates); i++) {
        if (text_equal(action, updates[i].action))
            return updates[i].run(edit, step, err) == STATUS_OK ? STATUS_OK : error_wrap(err, "%s", action);
    }
    return error_set(err, STATUS_UNSUPPORTED, "the commit has an unknown action, %s",
                     action ? action : "null");
}

static enum status run_steps(struct edit *edit, const struct json *commit, struct error *err)
{
    const struct json *list = json_get(commit, "updates");

    TRY(edit_check_requirements(edit, json_get(commit, "requirements"), err));
    for (size_t i = 0; i < json_length(list); i++)
        TRY(run_update(edit, json_at(list, i), err));
    return STATUS_OK;
}

static void log_previous_version(struct edit *edit)
{
    int64_t logged_ms = MAX(edit->base->last_updated_ms, last_logged_ms(edit->metadata, "metadata-log"));
    struct json *log = edit_array(edit, "metadata-log");
    struct json *entry = json_put_object(log, NULL);

    json_put_int64(entry, "timestamp-ms", logged_ms);
    json_put_text(entry, "metadata-file", edit->base->metadata_location);
    /* The limit is that of the new version, which the commit itself may have set. */
    struct table next = {.properties = json_get(edit->metadata, "properties")};
    const char *key = "write.metadata.previous-versions-max";
    /* The files that leave the log may be deleted, so under a bad limit all stay. */
    int64_t fallback = table_property(&next, key, NULL) ? INT32_MAX : 100;
    size_t kept = (size_t)MAX(property_number(&next, key, fallback), 1);
    if (json_length(log) > kept)
        json_remove_first(log, json_length(log) - kept);
}

static enum status begin(struct arena *arena, const struct table *base, int64_t now_ms, struct edit *edit,
                         struct error *err)
{
    *edit = (struct edit){
        .arena = arena, .base = base, .added = map_in(arena), .last_added = {-1, -1, -1}, .now_ms = now_ms};
    if (!base) {
        edit->metadata = json_new_object(arena);
        return STATUS_OK;
    }
    if (base->format_version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "Sinter does not write to tables of format version %d",
                         base->format_version);
    int64_t logged_ms =
        MAX(last_logged_ms(base->json, "snapshot-log"), last_logged_ms(base->json, "metadata-log"));

    edit->now_ms = MAX(now_ms, MAX(base->last_updated_ms, logged_ms));
    return json_copy_large(arena, base->json, &edit->metadata, err);
}

static void finish(struct edit *edit)
{
    json_put_int64(edit->metadata, "last-updated-ms", edit->now_ms);
    if (edit->base)
        log_previous_version(edit);
}

enum status commit_apply(struct arena *arena, const struct table *base, const struct json *commit,
                         int64_t now_ms, struct json **metadata, struct error *err)
{
    struct edit edit;

    TRY(begin(arena, base, now_ms, &edit, err));
    *metadata = edit.metadata;
    TRY(run_steps(&edit, commit, err));
    finish(&edit);
    return STATUS_OK;
}

/* A new table has the format version of the first update that names one. */
static enum status fill_empty(struct edit *edit, const struct json *list, struct error *err)
{
    static const char *const lists[] = {"snapshots", "snapshot-log", "metadata-log"};
    struct json *upgrade = json_new_object(edit->arena);

    json_put_int64(upgrade, "format-version", DEFAULT_FORMAT_VERSION);
    for (size_t i = json_length(list); i-- > 0;) {
        if (text_equal(json_get_text(json_at(list, i), "action"), "upgrade-format-version"))
            upgrade = json_at(list, i);
    }
    TRY(edit_upgrade(edit, upgrade, err));
    /* These two come early, where orphan removal finds them without reading the whole file. */
    json_put_text(edit->metadata, "table-uuid", random_uuid().text);
    json_put_int64(edit->metadata, "last-updated-ms", edit->now_ms);
    json_put_int64(edit->metadata, "last-partition-id", FIRST_PARTITION_FIELD_ID - 1);
    json_put_int64(edit->metadata, "current-snapshot-id", NO_SNAPSHOT);
    json_put_object(edit->metadata, "properties");
    json_put_object(edit->metadata, "refs");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        edit_array(edit, lists[i]);
    return STATUS_OK;
}

/* Older writers leave these out. */
static void fill_gaps(struct edit *edit)
{
    const struct table *base = edit->base;

    edit_complete_layout(edit);
    if (!json_get(edit->metadata, "table-uuid"))
        json_put_text(edit->metadata, "table-uuid", random_uuid().text);
    if (base && base->current && !json_get(json_get(base->json, "refs"), "main")) {
        struct json *ref = json_put_object(object_of(edit->metadata, "refs"), "main");

        json_put_int64(ref, "snapshot-id", base->current->id);
        json_put_text(ref, "type", "branch");
    }
}

enum status commit_apply_request(struct arena *arena, const struct table *base, const struct json *commit,
                                 int64_t now_ms, struct json **metadata, struct error *err)
{
    struct edit edit;

    *metadata = NULL;
    if (json_kind(json_get(commit, "requirements")) != JSON_ARRAY ||
        json_kind(json_get(commit, "updates")) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "a commit needs the lists requirements and updates");
    TRY(begin(arena, base, now_ms, &edit, err));
    edit.from_client = true;
    if (!base)
        TRY(fill_empty(&edit, json_get(commit, "updates"), err));
    fill_gaps(&edit);
    TRY(run_steps(&edit, commit, err));
    TRY(edit_finish_layout(&edit, err));
    if (base && json_equal(base->json, edit.metadata))
        return STATUS_OK;
    /* From version 3 on, -1 no longer stands for none. */
    if (edit_format_version(&edit) >= FIRST_VERSION_WITH_LINEAGE &&
        json_get_int64(edit.metadata, "current-snapshot-id", 0) == NO_SNAPSHOT)
        json_remove(edit.metadata, "current-snapshot-id");
    *metadata = edit.metadata;
    finish(&edit);
    return STATUS_OK;
}
