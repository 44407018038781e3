#include "formats/iceberg/manifest_schema.h"

#include "formats/avro/schema.h"
#include "formats/iceberg/manifest_fields.h"
#include "formats/iceberg/table.h"

enum presence {
    REQUIRED,
    OPTIONAL,
};

static struct json *begin_record(struct json *type, const char *name)
{
    json_put_text(type, "type", "record");
    json_put_text(type, "name", name);
    return json_put_array(type, "fields");
}

/* Adds a field, and returns where its type goes: under *key, which is NULL within a union. */
static struct json *add_field(struct json *fields, const char *name, int id, enum presence presence,
                              const char **key)
{
    struct json *field = json_put_object(fields, NULL);

    json_put_text(field, "name", name);
    json_put_int64(field, "field-id", id);
    *key = presence == REQUIRED ? "type" : NULL;
    if (presence == REQUIRED)
        return field;

    json_put_text(field, "default", NULL);
    struct json *branches = json_put_array(field, "type");
    json_put_text(branches, NULL, "null");
    return branches;
}

static void add_plain(struct json *fields, const char *name, int id, enum presence presence, const char *type)
{
    const char *key;
    struct json *owner = add_field(fields, name, id, presence, &key);

    json_put_text(owner, key, type);
}

static struct json *add_complex(struct json *fields, const char *name, int id, enum presence presence)
{
    const char *key;
    struct json *owner = add_field(fields, name, id, presence, &key);

    return json_put_object(owner, key);
}

static struct json *add_list(struct json *fields, const char *name, int id, int element_id)
{
    struct json *type = add_complex(fields, name, id, OPTIONAL);

    json_put_text(type, "type", "array");
    json_put_int64(type, "element-id", element_id);
    return type;
}

static void add_map(struct arena *arena, struct json *fields, const char *name, int id, int key_id,
                    const char *value_type)
{
    struct json *type = add_complex(fields, name, id, OPTIONAL);

    json_put_text(type, "type", "array");
    json_put_text(type, "logicalType", "map");
    struct json *pair =
        begin_record(json_put_object(type, "items"), arena_printf(arena, "k%d_v%d", key_id, key_id + 1));
    add_plain(pair, "key", key_id, REQUIRED, "int");
    add_plain(pair, "value", key_id + 1, REQUIRED, value_type);
}

static void add_partition_field(struct arena *arena, struct json *fields, const char *name,
                                const struct partition_field *field)
{
    static const struct {
        const char *stored;
        const char *logical;
    } forms[] = {
        [TYPE_BOOLEAN] = {"boolean", NULL},
        [TYPE_INT] = {"int", NULL},
        [TYPE_LONG] = {"long", NULL},
        [TYPE_DATE] = {"int", "date"},
        [TYPE_TIME] = {"long", "time-micros"},
        [TYPE_TIMESTAMP] = {"long", "timestamp-micros"},
        [TYPE_TIMESTAMPTZ] = {"long", "timestamp-micros"},
        [TYPE_TIMESTAMP_NS] = {"long", "timestamp-nanos"},
        [TYPE_TIMESTAMPTZ_NS] = {"long", "timestamp-nanos"},
        [TYPE_FLOAT] = {"float", NULL},
        [TYPE_DOUBLE] = {"double", NULL},
        [TYPE_DECIMAL] = {"fixed", "decimal"},
        [TYPE_STRING] = {"string", NULL},
        [TYPE_UUID] = {"fixed", "uuid"},
        /* Java and other readers encode an Avro fixed differently, and all of them take bytes for one. */
        [TYPE_FIXED] = {"bytes", NULL},
        [TYPE_BINARY] = {"bytes", NULL},
    };
    const struct type *type = field->type;

    if (!forms[type->kind].logical) {
        add_plain(fields, name, field->id, OPTIONAL, forms[type->kind].stored);
        return;
    }

    struct json *json = add_complex(fields, name, field->id, OPTIONAL);
    json_put_text(json, "type", forms[type->kind].stored);
    json_put_text(json, "logicalType", forms[type->kind].logical);
    if (type_is_timestamp(type))
        json_put_bool(json, "adjust-to-utc", type_is_in_utc(type));
    if (type->kind == TYPE_DECIMAL) {
        json_put_int64(json, "precision", type->precision);
        json_put_int64(json, "scale", type->scale);
    }
    if (value_form(type) != FORM_INTEGER) {
        json_put_text(json, "name",
                      arena_printf(arena, "fixed_%d", field->id)); /* a name may be defined only once */
        json_put_int64(json, "size",
                       type->kind == TYPE_DECIMAL ? (int64_t)decimal_bytes(type->precision) : type->length);
    }
}

static void add_partition(struct arena *arena, struct json *file, const struct partition_spec *spec)
{
    struct json *fields = begin_record(add_complex(file, "partition", ID_PARTITION, REQUIRED), "r102");
    struct strings taken = {0};

    for (size_t i = 0; i < spec->field_count; i++) {
        struct buffer *name = buffer_in(arena);

        avro_sanitize_name(name, spec->fields[i].name, false);
        while (strings_contain(&taken, buffer_text(name)))
            buffer_printf(name, "_%d", spec->fields[i].id);
        strings_add(arena, &taken, buffer_text(name));
        add_partition_field(arena, fields, buffer_text(name), &spec->fields[i]);
        if (strcmp(buffer_text(name), spec->fields[i].name) != 0)
            json_put_text(json_at(fields, i), "iceberg-field-name", spec->fields[i].name);
    }
}

/* The bare numbers are the spec's ids of map keys and list elements (spec, "Data File Fields"). */
const char *manifest_schema(struct arena *arena, int format_version, const struct partition_spec *spec)
{
    bool v1 = format_version == 1;
    struct json *root = json_new_object(arena);
    struct json *entry = begin_record(root, "manifest_entry");

    add_plain(entry, "status", ID_STATUS, REQUIRED, "int");
    add_plain(entry, "snapshot_id", ID_SNAPSHOT_ID, v1 ? REQUIRED : OPTIONAL, "long");
    if (!v1) {
        add_plain(entry, "sequence_number", ID_SEQUENCE_NUMBER, OPTIONAL, "long");
        add_plain(entry, "file_sequence_number", ID_FILE_SEQUENCE_NUMBER, OPTIONAL, "long");
    }

    struct json *file = begin_record(add_complex(entry, "data_file", ID_DATA_FILE, REQUIRED), "r2");
    if (!v1)
        add_plain(file, "content", ID_CONTENT, REQUIRED, "int");
    add_plain(file, "file_path", ID_FILE_PATH, REQUIRED, "string");
    add_plain(file, "file_format", ID_FILE_FORMAT, REQUIRED, "string");
    add_partition(arena, file, spec);
    add_plain(file, "record_count", ID_RECORD_COUNT, REQUIRED, "long");
    add_plain(file, "file_size_in_bytes", ID_FILE_SIZE, REQUIRED, "long");
    if (v1)
        add_plain(file, "block_size_in_bytes", ID_BLOCK_SIZE, REQUIRED, "long");
    add_map(arena, file, "column_sizes", ID_COLUMN_SIZES, 117, "long");
    add_map(arena, file, "value_counts", ID_VALUE_COUNTS, 119, "long");
    add_map(arena, file, "null_value_counts", ID_NULL_VALUE_COUNTS, 121, "long");
    add_map(arena, file, "nan_value_counts", ID_NAN_VALUE_COUNTS, 138, "long");
    add_map(arena, file, "lower_bounds", ID_LOWER_BOUNDS, 126, "bytes");
    add_map(arena, file, "upper_bounds", ID_UPPER_BOUNDS, 129, "bytes");
    add_plain(file, "key_metadata", ID_KEY_METADATA, OPTIONAL, "bytes");
    json_put_text(add_list(file, "split_offsets", ID_SPLIT_OFFSETS, 133), "items", "long");
    if (!v1)
        json_put_text(add_list(file, "equality_ids", ID_EQUALITY_IDS, 136), "items", "int");
    add_plain(file, "sort_order_id", ID_SORT_ORDER_ID, OPTIONAL, "int");
    if (!v1)
        add_plain(file, "referenced_data_file", ID_REFERENCED_DATA_FILE, OPTIONAL, "string");
    if (format_version >= FIRST_VERSION_WITH_LINEAGE) {
        add_plain(file, "first_row_id", ID_FIRST_ROW_ID, OPTIONAL, "long");
        add_plain(file, "content_offset", ID_CONTENT_OFFSET, OPTIONAL, "long");
        add_plain(file, "content_size_in_bytes", ID_CONTENT_SIZE, OPTIONAL, "long");
    }
    return json_print(root);
}

const char *manifest_list_schema(struct arena *arena, int format_version)
{
    enum presence counts = format_version == 1 ? OPTIONAL : REQUIRED;
    struct json *root = json_new_object(arena);
    struct json *fields = begin_record(root, "manifest_file");

    add_plain(fields, "manifest_path", ID_MANIFEST_PATH, REQUIRED, "string");
    add_plain(fields, "manifest_length", ID_MANIFEST_LENGTH, REQUIRED, "long");
    add_plain(fields, "partition_spec_id", ID_MANIFEST_SPEC_ID, REQUIRED, "int");
    if (format_version > 1) {
        add_plain(fields, "content", ID_MANIFEST_CONTENT, REQUIRED, "int");
        add_plain(fields, "sequence_number", ID_MANIFEST_SEQUENCE_NUMBER, REQUIRED, "long");
        add_plain(fields, "min_sequence_number", ID_MIN_SEQUENCE_NUMBER, REQUIRED, "long");
    }
    add_plain(fields, "added_snapshot_id", ID_ADDED_SNAPSHOT_ID, REQUIRED, "long");
    add_plain(fields, "added_files_count", ID_ADDED_FILES, counts, "int");
    add_plain(fields, "existing_files_count", ID_EXISTING_FILES, counts, "int");
    add_plain(fields, "deleted_files_count", ID_DELETED_FILES, counts, "int");
    add_plain(fields, "added_rows_count", ID_ADDED_ROWS, counts, "long");
    add_plain(fields, "existing_rows_count", ID_EXISTING_ROWS, counts, "long");
    add_plain(fields, "deleted_rows_count", ID_DELETED_ROWS, counts, "long");

    struct json *summary =
        begin_record(json_put_object(add_list(fields, "partitions", ID_PARTITIONS, 508), "items"), "r508");
    add_plain(summary, "contains_null", ID_CONTAINS_NULL, REQUIRED, "boolean");
    add_plain(summary, "contains_nan", ID_CONTAINS_NAN, OPTIONAL, "boolean");
    add_plain(summary, "lower_bound", ID_LOWER_BOUND, OPTIONAL, "bytes");
    add_plain(summary, "upper_bound", ID_UPPER_BOUND, OPTIONAL, "bytes");
    add_plain(fields, "key_metadata", ID_MANIFEST_KEY_METADATA, OPTIONAL, "bytes");
    if (format_version >= FIRST_VERSION_WITH_LINEAGE)
        add_plain(fields, "first_row_id", ID_MANIFEST_FIRST_ROW_ID, OPTIONAL, "long");
    return json_print(root);
}
