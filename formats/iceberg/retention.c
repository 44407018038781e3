#include "formats/iceberg/retention.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/iceberg/markers.h"

#include <strings.h>

struct pass {
    struct arena *arena;
    const struct table *table;
    const struct retention_policy *policy;
    int64_t now_ms;
    int64_t ref_age_ms;
    struct retention *result;
    bool *referenced;              /* a ref that is kept now leads to it */
    const struct snapshot **chain; /* of the branch at hand, newest first */
};

static int64_t aged_at(const struct snapshot *snapshot, int64_t age_ms)
{
    int64_t sum;

    if (age_ms == NEVER || __builtin_add_overflow(snapshot->timestamp_ms, age_ms, &sum))
        return NEVER;
    return sum;
}

static void keep(struct pass *pass, const struct snapshot *snapshot, int64_t until_ms)
{
    int64_t *kept_ms = &pass->result->until_ms[snapshot - pass->table->snapshots];

    *kept_ms = MAX(*kept_ms, until_ms);
}

/* The count ends a chain that damaged metadata has made circular. */
static size_t follow_parents(struct pass *pass, const struct snapshot *snapshot)
{
    size_t length = 0;

    for (; snapshot && length < pass->table->snapshot_count;
         snapshot = table_snapshot(pass->table, snapshot->parent_id))
        pass->chain[length++] = snapshot;
    return length;
}

/* A streaming writer that restarts walks back from the branch's head to its own last commit. */
static void keep_markers(struct pass *pass, size_t length, int64_t ref_until_ms)
{
    struct arena arena = {0};
    const bool *is_marker = markers_find_newest(&arena, pass->chain, length, pass->policy->marker_keys);
    int64_t until_ms = INT64_MIN;

    for (size_t i = length; i-- > 0;) {
        if (is_marker[i])
            until_ms = MAX(until_ms, aged_at(pass->chain[i], pass->policy->marker_age_ms));
        keep(pass, pass->chain[i], MIN(until_ms, ref_until_ms));
    }
    arena_release(&arena);
}

/* However old a snapshot is, readers may have begun on it until its successor came. */
static int64_t grace_end_ms(const struct pass *pass, const struct snapshot *successor)
{
    return pass->policy->grace_ms > 0 ? aged_at(successor, pass->policy->grace_ms) : INT64_MIN;
}

/* After a rollback or a fast-forward, only the log tells when the main branch moved. */
static void keep_former_heads(struct pass *pass)
{
    const struct json *log = json_get(pass->table->json, "snapshot-log");

    for (size_t i = 1; i < json_length(log); i++) {
        const struct snapshot *former =
            table_snapshot(pass->table, json_get_int64(json_at(log, i - 1), "snapshot-id", NO_SNAPSHOT));
        struct snapshot move = {.timestamp_ms = json_get_int64(json_at(log, i), "timestamp-ms", 0)};

        if (former)
            keep(pass, former, grace_end_ms(pass, &move));
    }
}

static enum status read_limit(const struct json *ref, const char *key, int64_t *value, struct error *err)
{
    if (json_get(ref, key) && (!json_int64(json_get(ref, key), value) || *value <= 0))
        return error_set(err, STATUS_CORRUPT, "its %s is not a positive number", key);
    return STATUS_OK;
}

/* `ref` is NULL for the main branch of metadata that lists no refs. */
static enum status apply_ref(struct pass *pass, const char *name, const struct json *ref, struct error *err)
{
    const struct retention_policy *policy = pass->policy;
    const struct snapshot *target = table_snapshot(pass->table, table_ref_id(pass->table, name));
    const char *type = ref ? json_get_text(ref, "type") : "branch";
    int64_t ref_age_ms = pass->ref_age_ms, age_ms = policy->age_ms, min_count = policy->min_count;
    struct retention *result = pass->result;

    if (!target)
        return error_set(err, STATUS_CORRUPT, "its snapshot is not listed");

    bool is_branch = type && strcasecmp(type, "branch") == 0;
    bool is_tag = type && strcasecmp(type, "tag") == 0;

    if (!is_branch && !is_tag)
        return error_set(err, STATUS_CORRUPT, "it is neither a branch nor a tag");
    TRY(read_limit(ref, "max-ref-age-ms", &ref_age_ms, err));
    TRY(read_limit(ref, "max-snapshot-age-ms", &age_ms, err));
    TRY(read_limit(ref, "min-snapshots-to-keep", &min_count, err));

    int64_t ref_until_ms =
        text_equal(name, "main") ? NEVER : aged_at(target, MAX(ref_age_ms, policy->min_age_ms));
    int64_t until_ms = ref_until_ms;
    size_t length = is_branch ? follow_parents(pass, target) : 1;

    pass->chain[0] = target;
    *ARENA_PUSH(pass->arena, result->refs, result->ref_count) = (struct retained_ref){name, ref_until_ms};
    for (size_t i = 0; i < length; i++) {
        /* Once an ancestor expires, all older ones do too, whatever their timestamps say. */
        if ((int64_t)i >= MAX(min_count, 1)) {
            int64_t aged_ms = aged_at(pass->chain[i], MAX(age_ms, policy->min_age_ms));
            int64_t grace_ms = grace_end_ms(pass, pass->chain[i - 1]);

            until_ms = MIN(until_ms, MAX(aged_ms, grace_ms));
        }
        keep(pass, pass->chain[i], until_ms);
        pass->referenced[pass->chain[i] - pass->table->snapshots] |= ref_until_ms >= pass->now_ms;
    }
    if (is_branch)
        keep_markers(pass, length, ref_until_ms);
    return STATUS_OK;
}

static void find_next(const struct table *table, struct retention *result)
{
    int64_t first_ms = NEVER;

    for (size_t i = 0; i < table->snapshot_count; i++)
        first_ms = MIN(first_ms, result->until_ms[i]);
    for (size_t i = 0; i < result->ref_count; i++)
        first_ms = MIN(first_ms, result->refs[i].until_ms);
    result->next_ms = first_ms == NEVER ? NEVER : MAX(first_ms, 0) + 1;
}

enum status retention_compute(struct arena *arena, const struct table *table,
                              const struct retention_policy *policy, int64_t now_ms, struct retention *out,
                              struct error *err)
{
    const struct json *refs = json_get(table->json, "refs");
    size_t count = table->snapshot_count;
    struct pass pass = {arena,
                        table,
                        policy,
                        now_ms,
                        NEVER,
                        out,
                        ARENA_ARRAY(arena, bool, count),
                        ARENA_ARRAY(arena, const struct snapshot *, count)};

    *out = (struct retention){.until_ms = ARENA_ARRAY(arena, int64_t, count)};
    if (map_size(table->snapshots_by_id) != count)
        return error_set(err, STATUS_CORRUPT, "%s lists a snapshot twice", table->metadata_location);
    TRY(table_property_count(table, "history.expire.max-ref-age-ms", 1, INT64_MAX, &pass.ref_age_ms, err));
    if (table->current && !json_get(refs, "main"))
        TRY(apply_ref(&pass, "main", NULL, err));
    for (struct json_member ref = {0}; json_next(refs, &ref);)
        TRY_IN(apply_ref(&pass, ref.key, ref.value, err), "ref %s", ref.key);
    for (size_t i = 0; i < count; i++) {
        if (!pass.referenced[i])
            keep(&pass, &table->snapshots[i],
                 aged_at(&table->snapshots[i], MAX(policy->age_ms, policy->min_age_ms)));
    }
    keep_former_heads(&pass);
    find_next(table, out);
    return STATUS_OK;
}

/* As in Java, anything but "true" is false. */
enum status retention_check_gc(const struct table *table, struct error *err)
{
    if (json_get(table->properties, "gc.enabled") &&
        strcasecmp(table_property(table, "gc.enabled", ""), "true") != 0)
        return error_set(err, STATUS_UNSUPPORTED,
                         "gc.enabled is not true, so the table's files may belong to another table too");
    return STATUS_OK;
}
