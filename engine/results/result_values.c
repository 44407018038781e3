#include "engine/results/result_values.h"

#include "base/calendar.h"
#include "base/text.h"

static const struct plain_type {
    duckdb_type id;
    enum type_kind kind;
    const char *name;
    size_t width;
    bool is_unsigned;
    int64_t micros; /* in a unit of time; 0 for nanoseconds and for all else */
} plain_types[] = {
    {DUCKDB_TYPE_BOOLEAN, TYPE_BOOLEAN, "BOOLEAN", 1, true, 0},
    {DUCKDB_TYPE_TINYINT, TYPE_LONG, "TINYINT", 1, false, 0},
    {DUCKDB_TYPE_SMALLINT, TYPE_LONG, "SMALLINT", 2, false, 0},
    {DUCKDB_TYPE_INTEGER, TYPE_LONG, "INTEGER", 4, false, 0},
    {DUCKDB_TYPE_BIGINT, TYPE_LONG, "BIGINT", 8, false, 0},
    {DUCKDB_TYPE_UTINYINT, TYPE_LONG, "UTINYINT", 1, true, 0},
    {DUCKDB_TYPE_USMALLINT, TYPE_LONG, "USMALLINT", 2, true, 0},
    {DUCKDB_TYPE_UINTEGER, TYPE_LONG, "UINTEGER", 4, true, 0},
    {DUCKDB_TYPE_UBIGINT, TYPE_DECIMAL, "UBIGINT", 8, true, 0},
    {DUCKDB_TYPE_HUGEINT, TYPE_DECIMAL, "HUGEINT", 16, false, 0},
    {DUCKDB_TYPE_FLOAT, TYPE_FLOAT, "FLOAT", 4, false, 0},
    {DUCKDB_TYPE_DOUBLE, TYPE_DOUBLE, "DOUBLE", 8, false, 0},
    {DUCKDB_TYPE_DATE, TYPE_DATE, "DATE", 4, false, 0},
    {DUCKDB_TYPE_TIME, TYPE_TIME, "TIME", 8, false, 0},
    {DUCKDB_TYPE_TIMESTAMP, TYPE_TIMESTAMP, "TIMESTAMP", 8, false, 1},
    {DUCKDB_TYPE_TIMESTAMP_S, TYPE_TIMESTAMP, "TIMESTAMP_S", 8, false, SECOND_US},
    {DUCKDB_TYPE_TIMESTAMP_MS, TYPE_TIMESTAMP, "TIMESTAMP_MS", 8, false, 1000},
    {DUCKDB_TYPE_TIMESTAMP_NS, TYPE_TIMESTAMP_NS, "TIMESTAMP_NS", 8, false, 0},
    {DUCKDB_TYPE_TIMESTAMP_TZ, TYPE_TIMESTAMPTZ, "TIMESTAMP WITH TIME ZONE", 8, false, 1},
    {DUCKDB_TYPE_UUID, TYPE_UUID, "UUID", 16, false, 0},
    {DUCKDB_TYPE_VARCHAR, TYPE_STRING, "VARCHAR", 0, false, 0},
    {DUCKDB_TYPE_BLOB, TYPE_BINARY, "BLOB", 0, false, 0},
    {DUCKDB_TYPE_INTERVAL, TYPE_UNKNOWN, "INTERVAL", 0, false, 0},
    {DUCKDB_TYPE_SQLNULL, TYPE_LONG, "NULL", 4, false, 0},
};

static const struct plain_type *plain_type_of(duckdb_type id)
{
    for (size_t i = 0; i < COUNT_OF(plain_types); i++) {
        if (plain_types[i].id == id)
            return &plain_types[i];
    }
    return NULL;
}

static const char *take_text(struct arena *arena, char *text)
{
    arena_defer(arena, duckdb_free, text);
    return text;
}

static enum status describe_struct(struct arena *arena, duckdb_logical_type logical, struct result_type *type,
                                   struct error *err)
{
    struct buffer *name = buffer_in(arena);

    type->count = duckdb_struct_type_child_count(logical);
    type->children = ARENA_ARRAY(arena, struct result_type, type->count);
    type->labels = ARENA_ARRAY(arena, const char *, type->count);
    for (size_t i = 0; i < type->count; i++) {
        type->labels[i] = take_text(arena, duckdb_struct_type_child_name(logical, i));
        if (!*type->labels[i])
            type->labels[i] = arena_printf(arena, "%zu", i + 1);
        TRY(result_type_of(arena, duckdb_struct_type_child_type(logical, i), &type->children[i], err));
        buffer_printf(name, "%s%s %s", i ? ", " : "", type->labels[i], type->children[i].name);
    }
    type->name = arena_printf(arena, "STRUCT(%s)", buffer_text(name));
    return STATUS_OK;
}

static enum status describe(struct arena *arena, duckdb_logical_type logical, struct result_type *type,
                            struct error *err)
{
    const struct plain_type *plain = plain_type_of(type->id);

    type->children = ARENA_ARRAY(arena, struct result_type, 2);
    if (plain) {
        type->name = plain->name;
        type->iceberg.kind = plain->kind;
    } else if (type->id == DUCKDB_TYPE_DECIMAL) {
        type->stored_as = duckdb_decimal_internal_type(logical);
        type->iceberg = (struct type){.kind = TYPE_DECIMAL, .scale = duckdb_decimal_scale(logical)};
        type->name =
            arena_printf(arena, "DECIMAL(%d,%d)", duckdb_decimal_width(logical), type->iceberg.scale);
    } else if (type->id == DUCKDB_TYPE_ENUM) {
        type->stored_as = duckdb_enum_internal_type(logical);
        type->iceberg.kind = TYPE_STRING;
        type->name = "ENUM";
        type->labels = ARENA_ARRAY(arena, const char *, duckdb_enum_dictionary_size(logical));
        for (; type->count < duckdb_enum_dictionary_size(logical); type->count++)
            type->labels[type->count] = take_text(arena, duckdb_enum_dictionary_value(logical, type->count));
    } else if (type->id == DUCKDB_TYPE_LIST || type->id == DUCKDB_TYPE_ARRAY) {
        if (type->id == DUCKDB_TYPE_ARRAY) {
            TRY(result_type_of(arena, duckdb_array_type_child_type(logical), type->children, err));
            type->count = duckdb_array_type_array_size(logical);
        } else {
            TRY(result_type_of(arena, duckdb_list_type_child_type(logical), type->children, err));
        }
        /* A list's count is 0, which this format prints as nothing. */
        type->name = arena_printf(arena, "%s[%.0zu]", type->children->name, type->count);
    } else if (type->id == DUCKDB_TYPE_MAP) {
        TRY(result_type_of(arena, duckdb_map_type_key_type(logical), &type->children[0], err));
        TRY(result_type_of(arena, duckdb_map_type_value_type(logical), &type->children[1], err));
        type->name = arena_printf(arena, "MAP(%s, %s)", type->children[0].name, type->children[1].name);
    } else if (type->id == DUCKDB_TYPE_STRUCT) {
        return describe_struct(arena, logical, type, err);
    } else {
        return error_set(err, STATUS_INVALID,
                         "it has a type that Sinter cannot return as text; cast it to VARCHAR");
    }
    return STATUS_OK;
}

enum status result_type_of(struct arena *arena, duckdb_logical_type logical, struct result_type *type,
                           struct error *err)
{
    duckdb_type id = duckdb_get_type_id(logical);

    *type = (struct result_type){.id = id, .stored_as = id, .iceberg.kind = TYPE_UNKNOWN};
    enum status status = describe(arena, logical, type, err);
    duckdb_destroy_logical_type(&logical);
    return status;
}

bool result_is_null(duckdb_vector vector, size_t index)
{
    return !duckdb_validity_row_is_valid(duckdb_vector_get_validity(vector), index);
}

static int128 number_at(const struct plain_type *stored, duckdb_vector vector, size_t index)
{
    const uint8_t *slot = (const uint8_t *)duckdb_vector_get_data(vector) + index * stored->width;
    bool is_negative = !stored->is_unsigned && (slot[stored->width - 1] & 0x80);
    int128 number = is_negative ? -1 : 0;

    memcpy(&number, slot, stored->width);
    return number;
}

/* `uuid` is room for the bytes of one. */
static struct value value_at(const struct result_type *type, duckdb_vector vector, size_t index,
                             uint8_t *uuid)
{
    const struct plain_type *stored = plain_type_of(type->stored_as);
    struct value value = {0};

    if (stored->width == 0)
        return (struct value){.bytes = duck_string_at(vector, index)};
    value.decimal = number_at(stored, vector, index);
    value.integer = (int64_t)value.decimal;
    /* A timestamp that is too far for microseconds becomes infinite. */
    if (stored->micros > 1 && __builtin_mul_overflow(value.integer, stored->micros, &value.integer))
        value.integer = value.decimal < 0 ? -INT64_MAX : INT64_MAX;
    if (type->iceberg.kind == TYPE_FLOAT)
        value.real = ((const float *)duckdb_vector_get_data(vector))[index];
    if (type->iceberg.kind == TYPE_DOUBLE)
        value.real = ((const double *)duckdb_vector_get_data(vector))[index];
    if (type->id == DUCKDB_TYPE_ENUM)
        value.bytes = bytes_of_text(type->labels[value.integer]);
    if (type->id == DUCKDB_TYPE_UUID) {
        for (size_t i = 0; i < UUID_SIZE; i++)
            uuid[i] = (uint8_t)(((uint128)value.decimal ^ UUID_FLIP) >> 8 * (UUID_SIZE - 1 - i));
        value.bytes = bytes_of(uuid, UUID_SIZE);
    }
    return value;
}

/* ISO 8601, as in P1M2DT3.500000S. */
static void add_interval(struct buffer *out, const duckdb_interval *interval)
{
    buffer_printf(out, "P%dM%dDT", interval->months, interval->days);
    value_format(out, &(struct type){.kind = TYPE_DECIMAL, .scale = 6},
                 &(struct value){.decimal = interval->micros});
    buffer_add_byte(out, 'S');
}

static bool is_infinite_time(const struct result_type *type, const struct value *value)
{
    enum type_kind kind = type->iceberg.kind;
    int64_t infinity = kind == TYPE_DATE ? INT32_MAX : INT64_MAX;

    return (kind == TYPE_DATE || type_is_timestamp(&type->iceberg)) &&
           (value->integer == infinity || value->integer == -infinity);
}

void result_add_text(struct buffer *out, const struct result_type *type, duckdb_vector vector, size_t index)
{
    uint8_t uuid[UUID_SIZE];

    if (type->id == DUCKDB_TYPE_INTERVAL) {
        add_interval(out, (const duckdb_interval *)duckdb_vector_get_data(vector) + index);
    } else if (type->iceberg.kind == TYPE_UNKNOWN) {
        result_add_json(out, type, vector, index);
    } else {
        struct value value = value_at(type, vector, index, uuid);

        if (is_infinite_time(type, &value))
            buffer_add_text(out, value.integer < 0 ? "-infinity" : "infinity");
        else
            value_format(out, &type->iceberg, &value);
    }
}

static void add_quoted_text(struct buffer *out, const struct result_type *type, duckdb_vector vector,
                            size_t index)
{
    struct buffer text = {0};

    result_add_text(&text, type, vector, index);
    text_add_json(out, buffer_bytes(&text));
    buffer_free(&text);
}

static void add_list(struct buffer *out, const struct result_type *element, duckdb_vector elements,
                     duckdb_list_entry entry)
{
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < entry.length; i++) {
        buffer_add_text(out, i ? "," : "");
        result_add_json(out, element, elements, entry.offset + i);
    }
    buffer_add_byte(out, ']');
}

static void add_map(struct buffer *out, const struct result_type *type, duckdb_vector vector,
                    duckdb_list_entry entry)
{
    duckdb_vector keys = duckdb_struct_vector_get_child(duckdb_list_vector_get_child(vector), 0);
    duckdb_vector values = duckdb_struct_vector_get_child(duckdb_list_vector_get_child(vector), 1);

    if (type->children[0].iceberg.kind == TYPE_UNKNOWN) {
        buffer_add_text(out, "{\"keys\":");
        add_list(out, &type->children[0], keys, entry);
        buffer_add_text(out, ",\"values\":");
        add_list(out, &type->children[1], values, entry);
    } else {
        buffer_add_byte(out, '{');
        for (size_t i = 0; i < entry.length; i++) {
            buffer_add_text(out, i ? "," : "");
            add_quoted_text(out, &type->children[0], keys, entry.offset + i);
            buffer_add_byte(out, ':');
            result_add_json(out, &type->children[1], values, entry.offset + i);
        }
    }
    buffer_add_byte(out, '}');
}

static void add_struct(struct buffer *out, const struct result_type *type, duckdb_vector vector, size_t index)
{
    buffer_add_byte(out, '{');
    for (size_t i = 0; i < type->count; i++) {
        buffer_add_text(out, i ? "," : "");
        text_add_json(out, bytes_of_text(type->labels[i]));
        buffer_add_byte(out, ':');
        result_add_json(out, &type->children[i], duckdb_struct_vector_get_child(vector, i), index);
    }
    buffer_add_byte(out, '}');
}

void result_add_json(struct buffer *out, const struct result_type *type, duckdb_vector vector, size_t index)
{
    const duckdb_list_entry *entries = duckdb_vector_get_data(vector);
    uint8_t uuid[UUID_SIZE];

    if (result_is_null(vector, index)) {
        buffer_add_text(out, "null");
    } else if (type->id == DUCKDB_TYPE_STRUCT) {
        add_struct(out, type, vector, index);
    } else if (type->id == DUCKDB_TYPE_MAP) {
        add_map(out, type, vector, entries[index]);
    } else if (type->id == DUCKDB_TYPE_LIST) {
        add_list(out, type->children, duckdb_list_vector_get_child(vector), entries[index]);
    } else if (type->id == DUCKDB_TYPE_ARRAY) {
        add_list(out, type->children, duckdb_array_vector_get_child(vector),
                 (duckdb_list_entry){index * type->count, type->count});
    } else if (type->id == DUCKDB_TYPE_HUGEINT || type->id == DUCKDB_TYPE_UBIGINT) {
        /* sum() gives these. They are written as numbers like any integer, and not as a decimal's string. */
        result_add_text(out, type, vector, index);
    } else if (type->id == DUCKDB_TYPE_INTERVAL) {
        add_quoted_text(out, type, vector, index);
    } else {
        struct value value = value_at(type, vector, index, uuid);

        if (is_infinite_time(type, &value))
            add_quoted_text(out, type, vector, index);
        else
            value_add_json(out, &type->iceberg, &value);
    }
}
