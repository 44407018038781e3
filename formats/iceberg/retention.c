#include "formats/iceberg/retention.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/iceberg/markers.h"

#include <strings.h>

struct judging {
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

    return age_ms == NEVER || __builtin_add_overflow(snapshot->timestamp_ms, age_ms, &sum) ? NEVER : sum;
}

static void keep(struct judging *judging, const struct snapshot *snapshot, int64_t until_ms)
{
    int64_t *kept_ms = &judging->result->until_ms[snapshot - judging->table->snapshots];

    *kept_ms = MAX(*kept_ms, until_ms);
}

/* The count ends a chain that damaged metadata has made circular. */
static size_t follow_parents(struct judging *judging, const struct snapshot *snapshot)
{
    size_t length = 0;

    for (; snapshot && length < judging->table->snapshot_count;
         snapshot = table_snapshot(judging->table, snapshot->parent_id))
        judging->chain[length++] = snapshot;
    return length;
}

/* A streaming writer that restarts walks back from the branch's head to its own last commit. */
static void keep_markers(struct judging *judging, size_t length, int64_t ref_until_ms)
{
    struct arena arena = {0};
    const bool *is_marker = markers_find_newest(&arena, judging->chain, length, judging->policy->marker_keys);
    int64_t until_ms = INT64_MIN;

    for (size_t i = length; i-- > 0;) {
        if (is_marker[i])
            until_ms = MAX(until_ms, aged_at(judging->chain[i], judging->policy->marker_age_ms));
        keep(judging, judging->chain[i], MIN(until_ms, ref_until_ms));
    }
    arena_release(&arena);
}

/* However old a snapshot is, readers may have begun on it until its successor came. */
static int64_t graced_until(const struct judging *judging, const struct snapshot *successor)
{
    return judging->policy->grace_ms > 0 ? aged_at(successor, judging->policy->grace_ms) : INT64_MIN;
}

/* After a rollback or a fast-forward, only the log tells when the main branch moved. */
static void keep_former_heads(struct judging *judging)
{
    const struct json *log = json_get(judging->table->json, "snapshot-log");

    for (size_t i = 1; i < json_length(log); i++) {
        const struct snapshot *former =
            table_snapshot(judging->table, json_get_int64(json_at(log, i - 1), "snapshot-id", NO_SNAPSHOT));
        struct snapshot move = {.timestamp_ms = json_get_int64(json_at(log, i), "timestamp-ms", 0)};

        if (former)
            keep(judging, former, graced_until(judging, &move));
    }
}

static enum status read_limit(const struct json *ref, const char *key, int64_t *value, struct error *err)
{
    if (json_get(ref, key) && (!json_int64(json_get(ref, key), value) || *value <= 0))
        return error_set(err, STATUS_CORRUPT, "its %s is not a positive number", key);
    return STATUS_OK;
}

/* `ref` is NULL for the main branch of metadata that lists no refs. */
static enum status judge_ref(struct judging *judging, const char *name, const struct json *ref,
                             struct error *err)
{
    const struct retention_policy *policy = judging->policy;
    const struct snapshot *target = table_snapshot(judging->table, table_ref_id(judging->table, name));
    const char *type = ref ? json_get_text(ref, "type") : "branch";
    int64_t ref_age_ms = judging->ref_age_ms, age_ms = policy->age_ms, min_count = policy->min_count;
    struct retention *result = judging->result;

    if (!target)
        return error_set(err, STATUS_CORRUPT, "its snapshot is not listed");
    if (!type || (strcasecmp(type, "branch") != 0 && strcasecmp(type, "tag") != 0))
        return error_set(err, STATUS_CORRUPT, "it is neither a branch nor a tag");
    TRY(read_limit(ref, "max-ref-age-ms", &ref_age_ms, err));
    TRY(read_limit(ref, "max-snapshot-age-ms", &age_ms, err));
    TRY(read_limit(ref, "min-snapshots-to-keep", &min_count, err));

    bool is_branch = strcasecmp(type, "branch") == 0;
    int64_t ref_until_ms =
        text_equal(name, "main") ? NEVER : aged_at(target, MAX(ref_age_ms, policy->min_age_ms));
    int64_t until_ms = ref_until_ms;
    size_t length = is_branch ? follow_parents(judging, target) : 1;

    judging->chain[0] = target;
    *ARENA_PUSH(judging->arena, result->refs, result->ref_count) = (struct retained_ref){name, ref_until_ms};
    for (size_t i = 0; i < length; i++) {
        /* The first ancestor that goes takes all older ones along, whatever their clocks said. */
        if ((int64_t)i >= MAX(min_count, 1)) {
            int64_t aged_ms = aged_at(judging->chain[i], MAX(age_ms, policy->min_age_ms));
            int64_t graced_ms = graced_until(judging, judging->chain[i - 1]);

            until_ms = MIN(until_ms, MAX(aged_ms, graced_ms));
        }
        keep(judging, judging->chain[i], until_ms);
        judging->referenced[judging->chain[i] - judging->table->snapshots] |= ref_until_ms >= judging->now_ms;
    }
    if (is_branch)
        keep_markers(judging, length, ref_until_ms);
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
    struct judging judging = {arena,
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
    TRY(table_property_count(table, "history.expire.max-ref-age-ms", 1, INT64_MAX, &judging.ref_age_ms, err));
    if (table->current && !json_get(refs, "main"))
        TRY(judge_ref(&judging, "main", NULL, err));
    for (struct json_member ref = {0}; json_next(refs, &ref);)
        TRY_IN(judge_ref(&judging, ref.key, ref.value, err), "ref %s", ref.key);
    for (size_t i = 0; i < count; i++) {
        if (!judging.referenced[i])
            keep(&judging, &table->snapshots[i],
                 aged_at(&table->snapshots[i], MAX(policy->age_ms, policy->min_age_ms)));
    }
    keep_former_heads(&judging);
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
