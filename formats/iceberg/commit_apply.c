/* Applying a commit: copies the metadata, checks the requirements, runs the updates, and adds the version
 * that it replaces to the metadata log. */
#include "formats/iceberg/commit.h"

#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/edit.h"
#include "formats/iceberg/properties.h"

enum {
    DEFAULT_PREVIOUS_VERSIONS = 100
};

static enum status run_steps(struct edit *edit, const struct json *commit, struct error *err)
{
    const struct json *list = json_get(commit, "updates");

    TRY(edit_check_requirements(edit, json_get(commit, "requirements"), err));
    for (size_t i = 0; i < json_length(list); i++)
        TRY(edit_run_update(edit, json_at(list, i), err));
    return STATUS_OK;
}

static void log_previous_version(struct edit *edit)
{
    int64_t logged_ms = MAX(edit->base->last_updated_ms, edit_last_logged_ms(edit->metadata, "metadata-log"));
    struct json *log = edit_array(edit, "metadata-log");
    struct json *entry = json_put_object(log, NULL);

    json_put_int64(entry, "timestamp-ms", logged_ms);
    json_put_text(entry, "metadata-file", edit->base->metadata_location);
    /* The limit is that of the new version, which the commit itself may have set. */
    struct table next = {.properties = json_get(edit->metadata, "properties")};
    const char *key = "write.metadata.previous-versions-max";
    /* The files that leave the log may be deleted, so under a bad limit all stay. */
    int64_t fallback = table_property(&next, key, NULL) ? INT32_MAX : DEFAULT_PREVIOUS_VERSIONS;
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
        MAX(edit_last_logged_ms(base->json, "snapshot-log"), edit_last_logged_ms(base->json, "metadata-log"));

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
        struct json *ref = json_put_object(edit_object(edit->metadata, "refs"), "main");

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
