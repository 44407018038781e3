#include "wal/replacement.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/list_order.h"

#define OWNER_PROPERTY "owner"
#define CODEC_PROPERTY "write.parquet.compression-codec"

enum {
    MAX_VERSIONS_READ = 200
};

/* A promotion, or its undoing by a return to an earlier schema. */
static bool may_evolve(enum type_kind a, enum type_kind b)
{
    static const enum type_kind promotions[][2] = {{TYPE_INT, TYPE_LONG},
                                                   {TYPE_FLOAT, TYPE_DOUBLE},
                                                   {TYPE_DATE, TYPE_TIMESTAMP},
                                                   {TYPE_DATE, TYPE_TIMESTAMP_NS}};

    for (size_t i = 0; i < COUNT_OF(promotions); i++) {
        bool promotes = a == promotions[i][0] && b == promotions[i][1];
        bool undoes = b == promotions[i][0] && a == promotions[i][1];

        if (promotes || undoes)
            return true;
    }
    return a == b || a == TYPE_UNKNOWN || b == TYPE_UNKNOWN;
}

struct schema_change {
    size_t kept, dropped, added; /* columns */
    bool impossible;             /* for schema evolution */
};

static struct schema_change compare_schemas(const struct schema *before, const struct schema *after)
{
    struct schema_change change = {0};

    if (before->id == after->id)
        return change;
    for (size_t i = 0; i < before->all_count; i++) {
        const struct field *old = before->all[i], *new = schema_field(after, old->id);

        if (!new) {
            change.dropped++;
            continue;
        }
        change.kept++;
        if (!may_evolve(old->type.kind, new->type.kind) || old->type.scale != new->type.scale)
            change.impossible = true;
    }
    change.added = after->all_count - change.kept;
    change.impossible |= change.dropped > 0 && change.kept == 0;
    return change;
}

static bool differs(const struct table *before, const struct table *after, const char *key)
{
    return !json_equal(json_get(before->json, key), json_get(after->json, key));
}

static struct json *comparable(struct arena *arena, const struct table *table)
{
    struct json *json = json_copy(arena, table->json);

    json_remove(json, "last-updated-ms");
    json_remove(json, "metadata-log");
    metadata_sort_by_ids(json);
    return json;
}

/* Java's library writes no new version for an ALTER that changes nothing, but does for such a replacement. */
static bool changes_nothing(const struct table *before, const struct table *after)
{
    struct arena arena = {0};
    const struct json *old = comparable(&arena, before), *new = comparable(&arena, after);
    bool same = true;

    for (struct json_member member = {0}; same && json_next(new, &member);)
        same = json_equal(json_get(old, member.key), member.value);
    arena_release(&arena);
    return same;
}

/* Whenever they create or replace a table, Spark sets the owner and Java's library sets the codec. Both
 * properties also survive a commit of PyIceberg's, but PyIceberg can be told apart: its metadata files begin
 * with the location. */
static bool may_be_by_spark(const struct table *table)
{
    struct json_member first = {0};

    return table_property(table, OWNER_PROPERTY, NULL) && table_property(table, CODEC_PROPERTY, NULL) &&
           json_next(table->json, &first) && !text_equal(first.key, "location");
}

/* Whether the commit does more than any one ALTER TABLE or write of Spark's can. */
static bool is_beyond_other_statements(const struct table *before, const struct table *after,
                                       struct schema_change change)
{
    bool new_schema = before->schema->id != after->schema->id;
    bool new_spec = differs(before, after, "default-spec-id");
    bool new_order = differs(before, after, "default-sort-order-id");

    if (after->current)
        return snapshot_summary(after->current, "spark.app.id") && (new_schema || new_spec || new_order);
    bool swaps_columns = change.dropped > 0 && change.added > 0;

    return swaps_columns || (new_schema && new_spec) || changes_nothing(before, after);
}

/* A table with no snapshot has no history to break. So a replacement shows only in that it changes several
 * things at once, which no other statement does. Adding columns along with the first rows is ordinary, except
 * for Spark. */
static bool replaces_empty_table(const struct table *before, const struct table *after)
{
    struct schema_change change = compare_schemas(before->schema, after->schema);
    bool takes_away = change.dropped > 0 || partition_field_count(after) < partition_field_count(before);

    if (change.impossible || (after->current && takes_away))
        return true;
    if (may_be_by_spark(after) && is_beyond_other_statements(before, after, change))
        return true;

    const char *owner = table_property(after, OWNER_PROPERTY, NULL);
    bool sets_owner = owner && !text_equal(owner, table_property(before, OWNER_PROPERTY, NULL));
    bool sets_codec =
        table_property(after, CODEC_PROPERTY, NULL) && !table_property(before, CODEC_PROPERTY, NULL);

    return sets_owner && (sets_codec || after->current || before->schema->id != after->schema->id);
}

/* For two versions in a row. */
static bool replaces(const struct table *before, const struct table *after,
                     const struct table_incarnation *incarnation)
{
    int64_t root_id = incarnation->state.root_id;

    if (!before->current)
        return incarnation->root_replaces || replaces_empty_table(before, after);
    return !after->current || (root_id != NO_SNAPSHOT && !table_snapshot(before, root_id));
}

/* Leaves *version NULL where the file is gone, or is of no use. */
static enum status read_version(struct arena *arena, const struct table *table, const char *uri,
                                const struct table **version, struct error *err)
{
    struct table *found;

    *version = NULL;
    if (!uri)
        return STATUS_OK;
    enum status status = table_read(arena, table->storage, uri, &found, err);

    if (status == STATUS_OK && found->schema && text_equal(found->uuid, table->uuid))
        *version = found;
    return status == STATUS_UNAVAILABLE || status == STATUS_CANCELLED ? status : STATUS_OK;
}

struct search {
    struct arena newest;
    struct arena earlier[2]; /* used in turn, so that no more than two versions are held */
};

static enum status search_earlier_versions(struct search *search, const struct table *table,
                                           const struct table_state *seen, struct replacement *replacement,
                                           struct error *err)
{
    const struct table *after = table, *before;

    if (!json_get(table->json, "metadata-log"))
        TRY(read_version(&search->newest, table, table->metadata_location, &after, err));
    if (!after)
        return STATUS_OK;
    const struct json *log = json_get(after->json, "metadata-log");
    struct table_incarnation incarnation = incarnation_of(after);

    for (size_t step = 0; step < MIN(json_length(log), MAX_VERSIONS_READ); step++, after = before) {
        const char *uri = json_get_text(json_at(log, json_length(log) - 1 - step), "metadata-file");
        struct arena *arena = &search->earlier[step % 2];

        arena_release(arena);
        TRY(read_version(arena, table, uri, &before, err));
        if (!before)
            break;
        if (replaces(before, after, &incarnation)) {
            *replacement = (struct replacement){.found = true,
                                                .before_ms = before->last_updated_ms,
                                                .at_ms = incarnation_replaced_ms(&incarnation)};
            break;
        }
        incarnation = incarnation_of(before);
        replacement->ruled_out = incarnation_judge(&incarnation, seen, NEVER) == DESCENT_UNBROKEN;
        if (replacement->ruled_out || before->last_updated_ms <= seen->updated_ms)
            break;
    }
    return STATUS_OK;
}

static bool cache_get(struct replacement_cache *cache, int64_t since_ms, struct replacement *replacement)
{
    pthread_mutex_lock(&cache->mutex);
    bool known = cache->filled && cache->since_ms <= since_ms;

    if (known)
        *replacement = cache->replacement;
    pthread_mutex_unlock(&cache->mutex);
    return known;
}

static void cache_put(struct replacement_cache *cache, int64_t since_ms,
                      const struct replacement *replacement)
{
    pthread_mutex_lock(&cache->mutex);
    cache->filled = true;
    cache->since_ms = since_ms;
    cache->replacement = *replacement;
    pthread_mutex_unlock(&cache->mutex);
}

enum status replacement_find(const struct table *table, const struct table_incarnation *incarnation,
                             const struct table_state *seen, struct replacement *replacement,
                             struct error *err)
{
    struct search search = {0};

    *replacement = (struct replacement){0};
    if (!incarnation->has_metadata_log)
        return STATUS_OK;
    if (incarnation->cache && cache_get(incarnation->cache, seen->updated_ms, replacement))
        return STATUS_OK;
    enum status status = search_earlier_versions(&search, table, seen, replacement, err);

    arena_release(&search.newest);
    arena_release(&search.earlier[0]);
    arena_release(&search.earlier[1]);
    if (status == STATUS_OK && incarnation->cache)
        cache_put(incarnation->cache, seen->updated_ms, replacement);
    return status;
}

/* For a replacement, Java's library sets the schema, the spec and the sort order, whether or not they change.
 * Any other commit that sets the schema either requires the current one to be unchanged, or creates a table
 * and so names no UUID. */
const char *commit_replaced_uuid(const struct json *commit)
{
    const struct json *updates = json_get(commit, "updates"),
                      *requirements = json_get(commit, "requirements");
    bool sets_all = commit_find_step(updates, "action", "set-current-schema") &&
                    commit_find_step(updates, "action", "set-default-spec") &&
                    commit_find_step(updates, "action", "set-default-sort-order");

    if (!sets_all || commit_find_step(requirements, "type", "assert-current-schema-id"))
        return NULL;
    return json_get_text(commit_find_step(requirements, "type", "assert-table-uuid"), "uuid");
}
