#include "formats/iceberg/commit.h"

#include "base/arena_meter.h"
#include "base/codec.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/locations.h"
#include "formats/iceberg/statistics.h"

#include <stdlib.h>
#include <strings.h>

static struct json *add_step(struct json *commit, const char *list, const char *tag, const char *name)
{
    struct json *step = json_put_object(json_get(commit, list), NULL);

    json_put_text(step, tag, name);
    return step;
}

struct json *commit_begin(struct arena *arena, const struct table *table)
{
    struct json *commit = json_new_object(arena);

    json_put_array(commit, "requirements");
    json_put_array(commit, "updates");
    if (table->uuid)
        json_put_text(add_step(commit, "requirements", "type", "assert-table-uuid"), "uuid", table->uuid);
    return commit;
}

void commit_advance_main(struct json *commit, const struct table *table, const struct json *snapshot)
{
    static const char *const retention[] = {"min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"};
    const struct json *ref = json_get(json_get(table->json, "refs"), "main");
    struct json *assertion = add_step(commit, "requirements", "type", "assert-ref-snapshot-id");

    json_put_text(assertion, "ref", "main");
    json_put_copy(assertion, "snapshot-id",
                  table->current ? json_get(table->current->json, "snapshot-id") : NULL);
    json_put_copy(add_step(commit, "updates", "action", "add-snapshot"), "snapshot", snapshot);

    /* This update replaces the whole ref. */
    struct json *update = add_step(commit, "updates", "action", "set-snapshot-ref");
    json_put_text(update, "ref-name", "main");
    json_put_text(update, "type", "branch");
    json_put_copy(update, "snapshot-id", json_get(snapshot, "snapshot-id"));
    for (size_t i = 0; i < COUNT_OF(retention); i++) {
        if (json_get(ref, retention[i]))
            json_put_copy(update, retention[i], json_get(ref, retention[i]));
    }
    statistics_carry(commit, table, snapshot);
}

static void add_ref_assertion(struct json *commit, const struct table *table, const char *name)
{
    struct json *assertion = add_step(commit, "requirements", "type", "assert-ref-snapshot-id");
    const struct snapshot *snapshot = table_snapshot(table, table_ref_id(table, name));

    json_put_text(assertion, "ref", name);
    json_put_copy(assertion, "snapshot-id", snapshot ? json_get(snapshot->json, "snapshot-id") : NULL);
}

void commit_assert_refs(struct json *commit, const struct table *table)
{
    add_ref_assertion(commit, table, "main");
    for (struct json_member ref = {0}; json_next(json_get(table->json, "refs"), &ref);) {
        if (!text_equal(ref.key, "main"))
            add_ref_assertion(commit, table, ref.key);
    }
}

void commit_assert_version(struct json *commit, const struct table *table)
{
    json_put_text(add_step(commit, "requirements", "type", "sinter-assert-metadata-location"), "location",
                  table->metadata_location);
}

void commit_remove_ref(struct json *commit, const char *name)
{
    json_put_text(add_step(commit, "updates", "action", "remove-snapshot-ref"), "ref-name", name);
}

void commit_add_ref(struct json *commit, const char *name, const struct json *ref,
                    const struct json *snapshot)
{
    struct json *assertion = add_step(commit, "requirements", "type", "assert-ref-snapshot-id");

    json_put_text(assertion, "ref", name);
    json_put_copy(assertion, "snapshot-id", NULL);
    json_put_copy(add_step(commit, "updates", "action", "add-snapshot"), "snapshot", snapshot);

    struct json *update = add_step(commit, "updates", "action", "set-snapshot-ref");
    for (struct json_member member = {0}; json_next(ref, &member);)
        json_put_copy(update, member.key, member.value);
    json_put_text(update, "ref-name", name);
    json_put_copy(update, "snapshot-id", json_get(snapshot, "snapshot-id"));
}

void commit_unlink_parent(struct json *commit, int64_t snapshot_id)
{
    json_put_int64(add_step(commit, "updates", "action", "sinter-unlink-parent"), "snapshot-id", snapshot_id);
}

static void add_statistics_moves(struct json *commit, const struct table *table, const bool *removed)
{
    struct arena arena = {0};
    const struct json *moves = statistics_moves(&arena, table, removed);

    for (size_t i = 0; i < json_length(moves); i++)
        json_put_copy(json_get(commit, "updates"), NULL, json_at(moves, i));
    arena_release(&arena);
}

static void add_statistics_removals(struct json *commit, const struct table *table, const bool *removed,
                                    const char *key, const char *action)
{
    const struct json *files = json_get(table->json, key);

    for (size_t i = 0; i < json_length(files); i++) {
        const struct snapshot *snapshot =
            table_snapshot(table, json_get_int64(json_at(files, i), "snapshot-id", NO_SNAPSHOT));

        if (snapshot && removed[snapshot - table->snapshots])
            json_put_int64(add_step(commit, "updates", "action", action), "snapshot-id", snapshot->id);
    }
}

void commit_remove_snapshots(struct json *commit, const struct table *table, const bool *removed, bool singly)
{
    struct json *ids = NULL;

    add_statistics_moves(commit, table, removed);
    add_statistics_removals(commit, table, removed, "statistics", "remove-statistics");
    add_statistics_removals(commit, table, removed, "partition-statistics", "remove-partition-statistics");
    for (size_t i = 0; i < table->snapshot_count; i++) {
        if (!removed[i])
            continue;
        if (singly || !ids)
            ids = json_put_array(add_step(commit, "updates", "action", "remove-snapshots"), "snapshot-ids");
        json_put_int64(ids, NULL, table->snapshots[i].id);
    }
}

void commit_set_property(struct json *commit, const char *key, const char *value)
{
    json_put_text(json_put_object(add_step(commit, "updates", "action", "set-properties"), "updates"), key,
                  value);
}

const struct json *commit_find_step(const struct json *steps, const char *key, const char *kind)
{
    for (size_t i = 0; i < json_length(steps); i++) {
        if (text_equal(json_get_text(json_at(steps, i), key), kind))
            return json_at(steps, i);
    }
    return NULL;
}

const char *commit_property(const struct json *commit, const char *key)
{
    const struct json *updates = json_get(commit, "updates");
    const char *value = NULL;

    for (size_t i = 0; !value && i < json_length(updates); i++)
        value = json_get_text(json_get(json_at(updates, i), "updates"), key);
    return value;
}

struct json *commit_snapshot(const struct json *commit)
{
    return json_get(commit_find_step(json_get(commit, "updates"), "action", "add-snapshot"), "snapshot");
}

/* Catalogs name the files "00012-<uuid>.metadata.json". Any other name is followed by version 0. */
static long next_version(const char *location)
{
    const char *slash = strrchr(location, '/');
    char *end;
    long version = strtol(slash ? slash + 1 : location, &end, 10);

    return *end == '-' && version >= 0 && version < INT32_MAX ? version + 1 : 0;
}

static struct bytes file_content(struct arena *arena, const struct json *metadata, size_t size, bool gzip)
{
    char *text = arena_alloc(arena, size);

    json_print_to(metadata, text);
    if (!gzip)
        return bytes_of(text, size);
    struct buffer *compressed = buffer_in(arena);

    codec_compress(CODEC_GZIP, bytes_of(text, size), compressed);
    arena_charge(arena, compressed->size);
    return buffer_bytes(compressed);
}

enum status metadata_write(struct arena *arena, const struct table *base, const struct json *metadata,
                           const struct file_recorder *recorder, const char **uri, struct error *err)
{
    bool gzip = strcasecmp(table_property(base, "write.metadata.compression-codec", "none"), "gzip") == 0;
    size_t size = json_printed_size(metadata);
    struct arena scratch = {0};

    arena_meter(&scratch);
    enum status status = arena_reserve(&scratch, size, err);

    if (status != STATUS_OK) {
        arena_release(&scratch);
        return status;
    }
    *uri = location_of_metadata(arena, base,
                                arena_printf(arena, "%05ld-%s%s.metadata.json",
                                             next_version(base->metadata_location), random_uuid().text,
                                             gzip ? ".gz" : ""));
    status = storage_write(base->storage, recorder, *uri, file_content(&scratch, metadata, size, gzip), err);
    arena_release(&scratch);
    return status;
}
