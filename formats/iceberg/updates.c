/* The REST protocol's TableUpdate, with the effects that Java's TableMetadata.Builder gives each update.
 * Those that change schemas, specs and sort orders are in evolution.c. */
#include "formats/iceberg/edit.h"

#include "base/text.h"
#include "formats/iceberg/removals.h"

#include <inttypes.h>
#include <strings.h>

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
    /* A snapshot that replaces the table inherits no file, so its number need not follow those of the commits
     * that it raced. */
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

    /* In version 1 a snapshot may name its manifests itself (spec, "Snapshots"). */
    bool names_manifests =
        edit_format_version(edit) <= 1 && json_kind(json_get(snapshot, "manifests")) == JSON_ARRAY;

    if (edit->from_client && !json_get_text(snapshot, "manifest-list") && !names_manifests)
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
                            edit_last_logged_ms(edit->metadata, "snapshot-log"));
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
    struct json *refs = edit_object(edit->metadata, "refs");
    struct json *ref = edit->from_client ? json_put_object(refs, name) : edit_object(refs, name);

    json_put_int64(ref, "snapshot-id", id);
    json_put_text(ref, "type", is_branch ? "branch" : "tag");
    for (size_t i = 0; i < COUNT_OF(retention); i++) {
        if (!json_get(step, retention[i]))
            continue;

        bool is_for_branches = i > 0;
        bool is_valid = json_get_int64(step, retention[i], 0) > 0 && (is_branch || !is_for_branches);

        if (edit->from_client && !is_valid)
            return error_set(err, STATUS_INVALID, "%s must be a positive integer%s", retention[i],
                             is_for_branches ? ", and is for branches" : "");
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
        json_put_copy(edit_object(edit->metadata, "properties"), member.key, member.value);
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
        json_remove(edit_object(edit->metadata, "properties"), json_text(json_at(keys, i)));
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

/* Spec, "Appendix E: Format version changes". */
enum status edit_upgrade(struct edit *edit, const struct json *step, struct error *err)
{
    int64_t version = json_get_int64(step, "format-version", 0);

    if (version < 1 || version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_INVALID, "format-version must be from 1 to %d", NEWEST_PARSED_VERSION);
    if (version < edit_format_version(edit))
        return error_set(err, STATUS_INVALID, "a table of format version %lld cannot go back to %lld",
                         (long long)edit_format_version(edit), (long long)version);
    json_put_int64(edit->metadata, "format-version", version);
    if (version > 1) {
        edit_raise_counter(edit, "last-sequence-number", 0);
        json_remove(edit->metadata, "schema");
        json_remove(edit->metadata, "partition-spec");
    }
    if (version >= FIRST_VERSION_WITH_LINEAGE)
        edit_raise_counter(edit, "next-row-id", 0);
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

enum status edit_run_update(struct edit *edit, const struct json *step, struct error *err)
{
    const char *action = json_get_text(step, "action");

    for (size_t i = 0; i < COUNT_OF(updates); i++) {
        if (text_equal(action, updates[i].action)) {
            TRY_IN(updates[i].run(edit, step, err), "%s", action);
            return STATUS_OK;
        }
    }
    return error_set(err, STATUS_UNSUPPORTED, "the commit has an unknown action, %s",
                     action ? action : "null");
}
