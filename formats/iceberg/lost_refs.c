#include "formats/iceberg/lost_refs.h"

#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"

static bool has_any(const struct table *table, const struct json *ids)
{
    int64_t id;

    for (size_t i = 0; i < json_length(ids); i++) {
        if (json_int64(json_at(ids, i), &id) && table_snapshot(table, id))
            return true;
    }
    return false;
}

bool removal_has_landed(const struct table *head, const struct removal_request *request)
{
    return !has_any(head, request->snapshot_ids);
}

static bool lists_id(const struct json *ids, int64_t wanted)
{
    int64_t id;

    for (size_t i = 0; i < json_length(ids); i++) {
        if (json_int64(json_at(ids, i), &id) && id == wanted)
            return true;
    }
    return false;
}

static bool lists_name(const struct json *names, const char *wanted)
{
    for (size_t i = 0; i < json_length(names); i++) {
        if (text_equal(json_text(json_at(names, i)), wanted))
            return true;
    }
    return false;
}

static const char *logged_file(const struct json *log, size_t index)
{
    return json_get_text(json_at(log, index), "metadata-file");
}

/* Sets *replaced to the last version that has the snapshots, unless that is the base or cannot be found. */
static enum status find_replaced(struct arena *arena, const struct table *head,
                                 const struct removal_request *request, struct table **replaced,
                                 struct error *err)
{
    const struct json *log = json_get(head->json, "metadata-log");
    size_t first = json_length(log);
    const char *location = NULL;
    bool goes_on = true;

    *replaced = NULL;
    while (first > 0 && !text_equal(logged_file(log, first - 1), request->base_location))
        first--;
    for (size_t i = first; goes_on && i < json_length(log); i++) {
        struct arena scratch = {0};
        struct table *version;

        if (!logged_file(log, i))
            continue;
        enum status status = table_read(&scratch, head->storage, logged_file(log, i), &version, err);

        goes_on = status != STATUS_OK || has_any(version, request->snapshot_ids);
        arena_release(&scratch);
        if (status == STATUS_UNAVAILABLE || status == STATUS_CANCELLED)
            return status;
        if (status == STATUS_OK && goes_on)
            location = logged_file(log, i);
    }
    return location ? table_read(arena, head->storage, location, replaced, err) : STATUS_OK;
}

/* Of the summary only the totals are taken: a streaming writer's marker would pass for its newest. */
static struct json *copy_of(struct arena *arena, const struct table *head, const struct snapshot *lost,
                            int64_t sequence_number, int64_t now_ms)
{
    struct json *copy = json_copy(arena, lost->json), *summary = json_put_object(copy, "summary");

    json_put_int64(copy, "snapshot-id", 1 + random_below(INT64_MAX));
    json_put_int64(copy, "parent-snapshot-id", lost->id);
    json_put_int64(copy, "timestamp-ms", MAX(now_ms, head->last_updated_ms));
    if (head->format_version > 1)
        json_put_int64(copy, "sequence-number", sequence_number);
    if (head->format_version >= FIRST_VERSION_WITH_LINEAGE) {
        json_put_int64(copy, "first-row-id", table_next_row_id(head));
        json_put_int64(copy, "added-rows", 0);
    }
    json_put_text(summary, "operation", "replace");
    for (struct json_member member = {0}; json_next(json_get(lost->json, "summary"), &member);) {
        if (text_starts_with(member.key, "total-"))
            json_put_copy(summary, member.key, member.value);
    }
    return copy;
}

enum status lost_refs_restore(struct arena *arena, const struct table *head,
                              const struct removal_request *request, int64_t now_ms, struct json **commit,
                              struct strings *names, struct error *err)
{
    struct table *replaced;
    int64_t sequence_number = head->last_sequence_number;

    *commit = NULL;
    TRY(find_replaced(arena, head, request, &replaced, err));
    for (struct json_member ref = {0}; replaced && json_next(json_get(replaced->json, "refs"), &ref);) {
        const struct snapshot *lost = table_snapshot(replaced, table_ref_id(replaced, ref.key));

        if (!lost || !lists_id(request->snapshot_ids, lost->id))
            continue;
        /* The ref was meant to go, or has been made again since. */
        if (lists_name(request->ref_names, ref.key) || table_ref_id(head, ref.key) != NO_SNAPSHOT)
            continue;
        if (!*commit) {
            *commit = commit_begin(arena, head);
            /* Another writer's commit takes the sequence number, which not every catalog calls a conflict. */
            commit_assert_refs(*commit, head);
        }
        commit_add_ref(*commit, ref.key, ref.value, copy_of(arena, head, lost, ++sequence_number, now_ms));
        strings_add(arena, names, ref.key);
    }
    return STATUS_OK;
}
