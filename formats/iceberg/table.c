#include "formats/iceberg/table.h"

#include "base/arena_meter.h"
#include "base/text.h"
#include "base/units.h"

#include <strings.h>

enum status table_file_read(const struct storage *storage, struct arena *arena, const char *uri,
                            struct bytes *content, struct error *err)
{
    arena_meter(arena);
    return storage_read(storage, arena, uri, MAX_METADATA_BYTES, content, err);
}

enum status table_file_error(struct error *err, const char *kind, const char *uri)
{
    bool damaged = err->status == STATUS_NOT_FOUND || err->status == STATUS_INVALID;

    if (reservation_was_refused(err))
        err->status = STATUS_UNAVAILABLE;
    return error_recast(err, damaged ? STATUS_CORRUPT : err->status, "cannot read the %s %s", kind, uri);
}

const char *table_property(const struct table *table, const char *key, const char *fallback)
{
    const char *value = json_scalar_text(json_get(table->properties, key));

    return value ? value : fallback;
}

enum status table_property_count(const struct table *table, const char *key, int64_t min, int64_t max,
                                 int64_t *value, struct error *err)
{
    const char *text = table_property(table, key, NULL);

    if (text)
        TRY_IN(units_parse_count(text, min, max, value, err), "%s", key);
    return STATUS_OK;
}

const struct partition_spec *table_spec(const struct table *table, int id)
{
    for (size_t i = 0; i < table->spec_count; i++) {
        if (table->specs[i].id == id)
            return &table->specs[i];
    }
    return NULL;
}

const struct partition_spec *table_default_spec(const struct table *table)
{
    int id = 0;

    json_get_id(table->json, "default-spec-id", &id);
    return table_spec(table, id);
}

const struct snapshot *table_snapshot(const struct table *table, int64_t id)
{
    return id == NO_SNAPSHOT ? NULL : map_get(table->snapshots_by_id, bytes_of(&id, sizeof id));
}

int64_t table_next_row_id(const struct table *table)
{
    return json_get_int64(table->json, "next-row-id", -1);
}

int64_t table_commit_time_ms(const struct table *table, int64_t snapshot_id)
{
    const struct snapshot *snapshot = table_snapshot(table, snapshot_id);

    return snapshot ? MAX(snapshot->timestamp_ms, 0) : 0;
}

int64_t table_current_id(const struct table *table)
{
    return table->current ? table->current->id : NO_SNAPSHOT;
}

bool table_is_in_nessie(const struct table *table)
{
    return table_property(table, NESSIE_COMMIT_PROPERTY, NULL) != NULL;
}

int64_t table_ref_id(const struct table *table, const char *name)
{
    if (text_equal(name, "main"))
        return table_current_id(table);
    return json_get_int64(json_get(json_get(table->json, "refs"), name), "snapshot-id", NO_SNAPSHOT);
}

const struct snapshot **table_branch_heads(struct arena *arena, const struct table *table, size_t *count)
{
    const struct snapshot **tips = NULL;

    *count = 0;
    if (table->current)
        *ARENA_PUSH(arena, tips, *count) = table->current;
    for (struct json_member ref = {0}; json_next(json_get(table->json, "refs"), &ref);) {
        const struct snapshot *head = table_snapshot(table, table_ref_id(table, ref.key));
        const char *type = json_get_text(ref.value, "type");

        if (head && head != table->current && type && strcasecmp(type, "branch") == 0)
            *ARENA_PUSH(arena, tips, *count) = head;
    }
    return tips;
}

enum ancestry table_ancestry(const struct table *table, int64_t snapshot_id)
{
    const struct snapshot *wanted = table_snapshot(table, snapshot_id);
    int64_t id = table_current_id(table);

    /* The count ends a chain that damaged metadata has made circular. */
    for (size_t steps = 0; steps <= table->snapshot_count; steps++) {
        const struct snapshot *snapshot = table_snapshot(table, id);

        if (id == snapshot_id)
            return ANCESTRY_FOUND;
        if (id == NO_SNAPSHOT)
            return ANCESTRY_ABSENT;

        /* The snapshots are sorted in the order of their commits. */
        bool has_passed_it =
            snapshot && wanted && snapshot < wanted && snapshot->timestamp_ms <= wanted->timestamp_ms;

        if (has_passed_it)
            return ANCESTRY_ABSENT;
        if (!snapshot)
            break;
        /* PyIceberg erases the link to a parent that it expires, so only the first commit is sure to have
         * none. */
        bool may_have_lost_parent = snapshot->parent_id == NO_SNAPSHOT && snapshot->sequence_number != 1;

        if (!wanted && snapshot_id != NO_SNAPSHOT && may_have_lost_parent)
            break;
        id = snapshot->parent_id;
    }
    return ANCESTRY_EXPIRED;
}

const char *snapshot_summary(const struct snapshot *snapshot, const char *key)
{
    return json_scalar_text(json_get(json_get(snapshot->json, "summary"), key));
}

int64_t snapshot_counter(const struct snapshot *snapshot, const char *key, int64_t fallback)
{
    const char *text = snapshot_summary(snapshot, key);
    int64_t value;

    if (!text || !text_to_int64(text, &value))
        return fallback;
    /* The upper limit lets callers add counters without overflow. */
    return value >= 0 && value < INT64_MAX / 4 ? value : fallback;
}
