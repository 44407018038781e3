/* Reading a metadata file, and parsing its JSON into a table (spec, "Table Metadata Fields"). */
#include "formats/iceberg/table.h"

#include "base/arena_meter.h"
#include "base/codec.h"
#include "base/text.h"
#include "formats/iceberg/list_order.h"

#include <inttypes.h>

static enum status missing(const char *key, struct error *err)
{
    return error_set(err, STATUS_CORRUPT, "\"%s\" is missing or malformed", key);
}

/* Format version 1 may have a single "schema" and "partition-spec" in place of the lists. */
static enum status parse_schemas(struct arena *arena, struct table *table, struct error *err)
{
    const struct json *list = list_sorted_by(arena, json_get(table->json, "schemas"), "schema-id");
    int current_id = -1;

    if (!list && !json_get(table->json, "schema"))
        return missing("schemas", err);
    table->schema_count = list ? json_length(list) : 1;
    table->schemas = ARENA_ARRAY(arena, struct schema, table->schema_count);
    if (!json_get_id(table->json, "current-schema-id", &current_id))
        json_get_id(json_get(table->json, "schema"), "schema-id", &current_id);
    for (size_t i = 0; i < table->schema_count; i++) {
        TRY(schema_parse(arena, list ? json_at(list, i) : json_get(table->json, "schema"), &table->schemas[i],
                         err));
        if (!list || table->schemas[i].id == current_id)
            table->schema = &table->schemas[i];
    }
    return table->schema ? STATUS_OK : missing("current-schema-id", err);
}

static bool is_default_spec(const struct table *table, const struct partition_spec *spec)
{
    return spec->id == json_get_int64(table->json, "default-spec-id", 0);
}

/* An old spec may name a column that has been dropped since, or to which a REPLACE has given a type that the
 * transform does not take. An earlier schema then has its source. Rows are written by the default spec, so
 * that must fit the current schema. */
static const struct type *find_source_type(const struct table *table, const struct partition_spec *spec,
                                           const struct partition_field *field)
{
    const struct field *current = schema_field(table->schema, field->source_id);
    bool is_written = is_default_spec(table, spec) && field->transform.kind != TRANSFORM_VOID;

    if (current && (is_written || transform_result_type(&field->transform, &current->type)))
        return &current->type;
    const struct field *newest = current;

    for (size_t i = table->schema_count; i-- > 0;) {
        const struct field *source = schema_field(&table->schemas[i], field->source_id);

        if (source && transform_result_type(&field->transform, &source->type))
            return &source->type;
        newest = newest ? newest : source;
    }
    return newest ? &newest->type : NULL;
}

/* Expiry can remove the last schema that has the source column of an old spec. */
static void bind_without_source(struct partition_field *field)
{
    static const struct type opaque_type = {.kind = TYPE_BINARY, .name = "binary"};

    field->is_opaque =
        field->transform.kind == TRANSFORM_IDENTITY || field->transform.kind == TRANSFORM_TRUNCATE;
    field->type = field->is_opaque ? &opaque_type : transform_constant_type(&field->transform);
}

static enum status parse_spec(struct arena *arena, const struct table *table, const struct json *fields,
                              struct partition_spec *spec, struct error *err)
{
    static const struct type void_type = {.kind = TYPE_INT, .name = "int"};

    if (json_kind(fields) != JSON_ARRAY)
        return missing("partition-specs", err);
    spec->field_count = json_length(fields);
    spec->fields = ARENA_ARRAY(arena, struct partition_field, spec->field_count);
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct json *json = json_at(fields, i);
        struct partition_field *field = &spec->fields[i];

        field->name = json_get_text(json, "name");
        if (!field->name || !json_get_text(json, "transform"))
            return missing("partition-specs", err);
        field->transform = transform_parse(json_get_text(json, "transform"));
        if (!json_get_id(json, "field-id", &field->id))
            field->id = FIRST_PARTITION_FIELD_ID + (int)i;
        bool names_source = json_get_id(json, "source-id", &field->source_id);

        if (names_source)
            field->source_type = find_source_type(table, spec, field);
        if (field->source_type)
            field->type = transform_result_type(&field->transform, field->source_type);
        else if (field->transform.kind == TRANSFORM_VOID)
            field->type = &void_type;
        else if (names_source && !is_default_spec(table, spec))
            bind_without_source(field);
    }
    return STATUS_OK;
}

static enum status parse_specs(struct arena *arena, struct table *table, struct error *err)
{
    const struct json *list = list_sorted_by(arena, json_get(table->json, "partition-specs"), "spec-id");

    table->spec_count = list ? json_length(list) : 1;
    table->specs = ARENA_ARRAY(arena, struct partition_spec, table->spec_count);
    if (!list)
        return parse_spec(arena, table, json_get(table->json, "partition-spec"), table->specs, err);
    for (size_t i = 0; i < table->spec_count; i++) {
        if (!json_get_id(json_at(list, i), "spec-id", &table->specs[i].id))
            return missing("spec-id", err);
        TRY(parse_spec(arena, table, json_get(json_at(list, i), "fields"), &table->specs[i], err));
    }
    return STATUS_OK;
}

static const struct json *find_sort_fields(const struct json *json)
{
    const struct json *orders = json_get(json, "sort-orders");

    for (size_t i = 0; i < json_length(orders); i++) {
        if (json_get_int64(json_at(orders, i), "order-id", -1) ==
            json_get_int64(json, "default-sort-order-id", 0))
            return json_get(json_at(orders, i), "fields");
    }
    return NULL;
}

/* Reads a long that may be left out, but not be something else. */
static enum status optional_long(const struct json *object, const char *key, int64_t fallback, int64_t *value,
                                 struct error *err)
{
    *value = fallback;
    if (json_get(object, key) && !json_int64(json_get(object, key), value))
        return missing(key, err);
    return STATUS_OK;
}

static enum status parse_snapshots(struct arena *arena, struct table *table, struct error *err)
{
    const struct json *list = json_get(table->json, "snapshots");

    table->snapshot_count = json_length(list);
    table->snapshots = ARENA_ARRAY(arena, struct snapshot, table->snapshot_count);
    for (size_t i = 0; i < table->snapshot_count; i++) {
        struct snapshot *snapshot = &table->snapshots[i];

        snapshot->json = json_at(list, i);
        if (!json_int64(json_get(snapshot->json, "snapshot-id"), &snapshot->id) ||
            !json_int64(json_get(snapshot->json, "timestamp-ms"), &snapshot->timestamp_ms))
            return missing("snapshots", err);
        TRY(optional_long(snapshot->json, "parent-snapshot-id", NO_SNAPSHOT, &snapshot->parent_id, err));
        if (snapshot->parent_id == NO_SNAPSHOT && snapshot_summary(snapshot, EXPIRED_PARENT_PROPERTY))
            text_to_int64(snapshot_summary(snapshot, EXPIRED_PARENT_PROPERTY), &snapshot->parent_id);
        TRY(optional_long(snapshot->json, "sequence-number", 0, &snapshot->sequence_number, err));

        bool is_beyond_last =
            table->format_version > 1 && snapshot->sequence_number > table->last_sequence_number;

        if (snapshot->sequence_number < 0 || is_beyond_last)
            return error_set(err, STATUS_CORRUPT,
                             "the sequence number of snapshot %" PRId64 " is out of range", snapshot->id);
        map_put(arena, table->snapshots_by_id, bytes_of(&snapshot->id, sizeof snapshot->id), snapshot);
    }
    return STATUS_OK;
}

static enum status find_current(struct table *table, struct error *err)
{
    const struct json *main_ref = json_get(json_get(table->json, "refs"), "main");
    int64_t main_id = json_get_int64(main_ref, "snapshot-id", NO_SNAPSHOT);
    int64_t id;

    TRY(optional_long(table->json, "current-snapshot-id", main_id, &id, err));
    if (main_ref && id != main_id)
        return error_set(err, STATUS_CORRUPT, "the current snapshot is not the main branch's");
    table->current = table_snapshot(table, id);
    if (id != NO_SNAPSHOT && !table->current)
        return error_set(err, STATUS_CORRUPT, "the current snapshot, %" PRId64 ", is not listed", id);
    return STATUS_OK;
}

static enum status parse_scalars(struct arena *arena, struct table *table, struct error *err)
{
    const char *location = json_get_text(table->json, "location");

    if (!location)
        return missing("location", err);
    size_t size = strlen(location);
    while (size > 0 && location[size - 1] == '/')
        size--;
    table->location = arena_strndup(arena, location, size);

    TRY(optional_long(table->json, "last-updated-ms", 0, &table->last_updated_ms, err));
    TRY(optional_long(table->json, "last-sequence-number", table->format_version > 1 ? -1 : 0,
                      &table->last_sequence_number, err));
    if (table->last_sequence_number < 0 || table->last_sequence_number == INT64_MAX)
        return missing("last-sequence-number", err);
    table->properties = json_get(table->json, "properties");
    table->sort_fields = find_sort_fields(table->json);
    table->has_sort_order = json_length(table->sort_fields) > 0;
    return STATUS_OK;
}

/* Commits append to these, so they must be what they should be. */
static enum status check_containers(const struct json *json, struct error *err)
{
    static const struct {
        const char *key;
        enum json_kind kind;
    } containers[] = {{"snapshots", JSON_ARRAY},
                      {"snapshot-log", JSON_ARRAY},
                      {"metadata-log", JSON_ARRAY},
                      {"refs", JSON_OBJECT},
                      {"properties", JSON_OBJECT}};

    for (size_t i = 0; i < COUNT_OF(containers); i++) {
        const struct json *value = json_get(json, containers[i].key);

        if (value && json_kind(value) != containers[i].kind)
            return missing(containers[i].key, err);
    }
    return STATUS_OK;
}

enum status table_from_json(struct arena *arena, const struct storage *storage, const char *metadata_location,
                            const struct json *json, struct table **out, struct error *err)
{
    struct table *table = *out = ARENA_NEW(arena, struct table);

    *table = (struct table){.storage = storage,
                            .metadata_location = metadata_location,
                            .json = json,
                            .uuid = json_get_text(json, "table-uuid"),
                            .snapshots_by_id = map_in(arena)};
    if (!json_get_id(json, "format-version", &table->format_version) || table->format_version == 0)
        return missing("format-version", err);
    if (table->format_version > NEWEST_PARSED_VERSION)
        return STATUS_OK;
    TRY(check_containers(json, err));
    TRY(parse_scalars(arena, table, err));
    TRY(parse_schemas(arena, table, err));
    TRY(parse_specs(arena, table, err));
    TRY(parse_snapshots(arena, table, err));
    table_sort_snapshots(arena, table);
    return find_current(table, err);
}

static enum status parse_json(struct arena *arena, struct arena *scratch, struct bytes content,
                              struct json **json, struct error *err)
{
    if (codec_detect(content) == CODEC_GZIP) {
        struct buffer *plain = buffer_in(scratch);

        TRY(codec_decompress_in(scratch, CODEC_GZIP, content, MAX_METADATA_BYTES, plain, err));
        content = buffer_bytes(plain);
    }
    return json_parse(arena, content, METADATA_JSON_DEPTH, json, err);
}

enum status table_read(struct arena *arena, const struct storage *storage, const char *metadata_location,
                       struct table **out, struct error *err)
{
    struct arena scratch = {0};
    struct json *json = NULL;
    struct bytes content;

    arena_meter(arena);
    enum status status = table_file_read(storage, &scratch, metadata_location, &content, err);
    bool was_read = status == STATUS_OK;

    if (was_read)
        status = parse_json(arena, &scratch, content, &json, err);
    arena_release(&scratch);
    if (status == STATUS_OK)
        status = table_from_json(arena, storage, arena_strdup(arena, metadata_location), json, out, err);
    if (status == STATUS_OK)
        return STATUS_OK;
    if (was_read && err->cause == CAUSE_NONE)
        err->cause = CAUSE_DAMAGED_METADATA;
    return table_file_error(err, "metadata file", metadata_location);
}
