#include "formats/iceberg/list_order.h"

#include <stdlib.h>

static int by_member(const struct json *a, const struct json *b, const void *key)
{
    int64_t first = json_get_int64(a, key, 0), second = json_get_int64(b, key, 0);

    return COMPARE(first, second);
}

static int64_t integer_or_zero(const struct json *json)
{
    int64_t value;

    return json_int64(json, &value) ? value : 0;
}

static int by_value(const struct json *a, const struct json *b, const void *unused)
{
    int64_t first = integer_or_zero(a), second = integer_or_zero(b);

    (void)unused;
    return COMPARE(first, second);
}

const struct json *list_sorted_by(struct arena *arena, const struct json *list, const char *id_key)
{
    if (json_is_sorted(list, by_member, id_key))
        return list;
    struct json *copy = json_copy(arena, list);

    json_sort(copy, by_member, id_key);
    return copy;
}

void metadata_sort_by_ids(const struct json *metadata)
{
    struct json *schemas = json_get(metadata, "schemas");

    json_sort(schemas, by_member, "schema-id");
    json_sort(json_get(metadata, "partition-specs"), by_member, "spec-id");
    json_sort(json_get(metadata, "sort-orders"), by_member, "order-id");
    for (size_t i = 0; i < json_length(schemas); i++)
        json_sort(json_get(json_at(schemas, i), "identifier-field-ids"), by_value, NULL);
}

/* What decides a snapshot's place. */
struct sort_key {
    struct snapshot snapshot;
    bool visited;
    int64_t latest_ms; /* of it and its ancestors, since writers' clocks may disagree */
    int64_t depth;     /* how many of those are listed */
};

static int by_commit(const void *first, const void *second)
{
    const struct sort_key *a = first, *b = second;

    if (a->snapshot.sequence_number != b->snapshot.sequence_number)
        return COMPARE(a->snapshot.sequence_number, b->snapshot.sequence_number);
    if (a->latest_ms != b->latest_ms)
        return COMPARE(a->latest_ms, b->latest_ms);
    if (a->depth != b->depth)
        return COMPARE(a->depth, b->depth);
    return COMPARE(a->snapshot.id, b->snapshot.id);
}

static struct sort_key *key_of(const struct table *table, struct sort_key *keys, int64_t id)
{
    const struct snapshot *snapshot = table_snapshot(table, id);

    return snapshot ? &keys[snapshot - table->snapshots] : NULL;
}

/* Each key is made from its parent's. `visited` also ends a chain that damaged metadata has made circular. */
static struct sort_key *make_keys(struct arena *arena, const struct table *table)
{
    struct sort_key *keys = ARENA_ARRAY(arena, struct sort_key, table->snapshot_count);
    struct sort_key **chain = ARENA_ARRAY(arena, struct sort_key *, table->snapshot_count);

    for (size_t i = 0; i < table->snapshot_count; i++)
        keys[i] = (struct sort_key){table->snapshots[i], false, table->snapshots[i].timestamp_ms, 1};
    for (size_t i = 0; i < table->snapshot_count; i++) {
        struct sort_key *ancestor = &keys[i];
        size_t length = 0;

        for (; ancestor && !ancestor->visited; ancestor = key_of(table, keys, ancestor->snapshot.parent_id)) {
            ancestor->visited = true;
            chain[length++] = ancestor;
        }
        while (length > 0) {
            struct sort_key *key = chain[--length];

            if (ancestor) {
                key->latest_ms = MAX(key->latest_ms, ancestor->latest_ms);
                key->depth = ancestor->depth + 1;
            }
            ancestor = key;
        }
    }
    return keys;
}

static bool has_rising_sequence_numbers(const struct table *table)
{
    for (size_t i = 1; i < table->snapshot_count; i++) {
        if (table->snapshots[i].sequence_number <= table->snapshots[i - 1].sequence_number)
            return false;
    }
    return true;
}

static bool are_sorted(const struct sort_key *keys, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (by_commit(&keys[i - 1], &keys[i]) > 0)
            return false;
    }
    return true;
}

static void rearrange(struct arena *arena, struct table *table, struct sort_key *keys)
{
    qsort(keys, table->snapshot_count, sizeof *keys, by_commit);
    table->snapshots_by_id = map_in(arena);
    for (size_t i = 0; i < table->snapshot_count; i++) {
        struct snapshot *snapshot = &table->snapshots[i];

        *snapshot = keys[i].snapshot;
        map_put(arena, table->snapshots_by_id, bytes_of(&snapshot->id, sizeof snapshot->id), snapshot);
    }
}

void table_sort_snapshots(struct arena *arena, struct table *table)
{
    if (has_rising_sequence_numbers(table))
        return;
    struct arena scratch = {0};
    struct sort_key *keys = make_keys(&scratch, table);

    if (!are_sorted(keys, table->snapshot_count))
        rearrange(arena, table, keys);
    arena_release(&scratch);
}
