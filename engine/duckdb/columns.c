#include "engine/duckdb/columns.h"

#include "engine/duckdb/duck.h"
#include "formats/avro/schema.h"

#include <ctype.h>
#include <math.h>

/* The key under which FIELD_IDS takes a nested column's own id. */
#define OWN_ID "__duckdb_field_id"

static struct bytes lower_case(struct arena *arena, const char *name)
{
    char *copy = arena_strdup(arena, name);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return bytes_of_text(copy);
}

static void name_fields(struct columns *columns, const struct type *type, enum naming naming)
{
    struct arena *arena = columns->arena;
    struct map *taken = map_in(arena);

    map_put(arena, taken, bytes_of_text(OWN_ID), type);
    map_put(arena, taken, bytes_of_text(""), type);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        struct buffer *name = buffer_in(arena);

        if (naming == NAMES_FOR_FILES)
            avro_sanitize_name(name, field->name, true);
        else
            buffer_add_text(name, field->name);
        while (map_get(taken, lower_case(arena, buffer_text(name))))
            buffer_printf(name, "_%d", field->id);
        map_put(arena, taken, lower_case(arena, buffer_text(name)), field);
        map_put(arena, columns->names, bytes_of(&field->id, sizeof field->id), buffer_text(name));
        if (type_is_nested(&field->type))
            name_fields(columns, &field->type, naming);
    }
}

struct columns columns_of(struct arena *arena, const struct schema *schema, enum naming naming)
{
    struct columns columns = {arena, schema, map_in(arena)};

    name_fields(&columns, &schema->root, naming);
    return columns;
}

const char *column_name(const struct columns *columns, const struct field *field)
{
    return map_get(columns->names, bytes_of(&field->id, sizeof field->id));
}

const char *column_quoted(const struct columns *columns, const struct field *field)
{
    struct buffer *sql = buffer_in(columns->arena);

    sql_add_name(sql, column_name(columns, field));
    return buffer_text(sql);
}

const char *column_type(const struct columns *columns, const struct type *type)
{
    static const char *const names[TYPE_UNKNOWN + 1] = {
        [TYPE_BOOLEAN] = "BOOLEAN",
        [TYPE_INT] = "INTEGER",
        [TYPE_LONG] = "BIGINT",
        [TYPE_DATE] = "DATE",
        [TYPE_TIME] = "TIME",
        [TYPE_TIMESTAMP] = "TIMESTAMP",
        [TYPE_TIMESTAMPTZ] = "TIMESTAMPTZ",
        [TYPE_TIMESTAMP_NS] = "TIMESTAMP_NS",
        [TYPE_TIMESTAMPTZ_NS] = "TIMESTAMP_NS", /* in UTC; DuckDB has no such type with a zone */
        [TYPE_FLOAT] = "FLOAT",
        [TYPE_DOUBLE] = "DOUBLE",
        [TYPE_STRING] = "VARCHAR",
        [TYPE_UUID] = "UUID",
        [TYPE_FIXED] = "BLOB",
        [TYPE_BINARY] = "BLOB",
    };
    struct arena *arena = columns->arena;

    if (type->kind == TYPE_DECIMAL)
        return arena_printf(arena, "DECIMAL(%d, %d)", type->precision, type->scale);
    if (type->kind == TYPE_LIST)
        return arena_printf(arena, "%s[]", column_type(columns, &type->fields[0].type));
    if (type->kind == TYPE_MAP)
        return arena_printf(arena, "MAP(%s, %s)", column_type(columns, &type->fields[0].type),
                            column_type(columns, &type->fields[1].type));
    if (type->kind != TYPE_STRUCT)
        return names[type->kind];

    struct buffer *sql = buffer_in(arena);
    for (size_t i = 0; i < type->field_count; i++)
        buffer_printf(sql, "%s%s %s", i ? ", " : "STRUCT(", column_quoted(columns, &type->fields[i]),
                      column_type(columns, &type->fields[i].type));
    buffer_add_byte(sql, ')');
    return buffer_text(sql);
}

static void add_value(struct buffer *sql, const struct type *type, const struct value *value)
{
    long long integer = value->integer;

    switch (type->kind) {
    case TYPE_DATE:
        buffer_printf(sql, "make_date(CAST('%lld' AS INTEGER))", integer);
        break;
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        buffer_printf(sql, "make_timestamp%s(CAST('%lld' AS BIGINT))",
                      type->kind == TYPE_TIMESTAMPTZ ? "tz" : "", integer);
        break;
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        buffer_printf(sql, "make_timestamp_ns(CAST('%lld' AS BIGINT))", integer);
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        buffer_printf(sql, "CAST('%.17g' AS DOUBLE)", isnan(value->real) ? NAN : value->real);
        break;
    case TYPE_STRING:
    case TYPE_FIXED:
    case TYPE_BINARY: /* in hexadecimal, since each may hold a NUL */
        buffer_add_text(sql, type->kind == TYPE_STRING ? "decode(unhex('" : "(unhex('");
        buffer_add_hex(sql, value->bytes);
        buffer_add_text(sql, "'))");
        break;
    default: /* booleans, integers, decimals and UUIDs, whose text has no quote */
        buffer_add_byte(sql, '\'');
        value_format(sql, type, value);
        buffer_add_byte(sql, '\'');
    }
}

const char *column_constant(const struct columns *columns, const struct type *type, const struct value *value)
{
    struct buffer *sql = buffer_in(columns->arena);

    buffer_add_text(sql, value->is_null ? "CAST(NULL" : "CAST(");
    if (!value->is_null)
        add_value(sql, type, value);
    buffer_printf(sql, " AS %s)", column_type(columns, type));
    return buffer_text(sql);
}

static void add_field_ids(const struct columns *columns, const struct type *type, struct buffer *sql)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        bool nested = type_is_nested(&field->type);

        buffer_printf(sql, "%s%s: %s%d", i ? ", " : "", column_quoted(columns, field),
                      nested ? "{" OWN_ID ": " : "", field->id);
        if (nested) {
            buffer_add_text(sql, ", ");
            add_field_ids(columns, &field->type, sql);
            buffer_add_byte(sql, '}');
        }
    }
}

const char *columns_field_ids(const struct columns *columns)
{
    struct buffer *sql = buffer_in(columns->arena);

    buffer_add_byte(sql, '{');
    add_field_ids(columns, &columns->schema->root, sql);
    buffer_add_byte(sql, '}');
    return buffer_text(sql);
}

/* A condition on one value of a field, or NULL for none. */
typedef const char *value_test(struct arena *arena, const struct field *field, const char *value);

/* A condition that the test holds for the field's value, or for any value nested in it. NULL if the test
 * applies to none of them. */
static const char *holds_within(const struct columns *columns, const struct field *field, const char *source,
                                value_test *test)
{
    struct arena *arena = columns->arena;
    const struct type *type = &field->type;
    const char *own = test(arena, field, source);
    struct buffer *sql = buffer_in(arena);

    buffer_add_text(sql, own ? own : "");
    for (size_t i = 0; i < type->field_count; i++) {
        bool repeated = type->kind != TYPE_STRUCT;
        const char *part = repeated ? arena_printf(arena, "\"item %d\"", type->fields[i].id)
                                    : arena_printf(arena, "struct_extract_at(%s, %zu)", source, i + 1);
        const char *condition = holds_within(columns, &type->fields[i], part, test);
        const char *items = i ? "map_values" : "map_keys";

        if (!condition)
            continue;
        buffer_add_text(sql, sql->size ? " OR " : "");
        if (repeated)
            buffer_printf(sql, "len(list_filter(%s(%s), lambda %s: %s)) > 0",
                          type->kind == TYPE_LIST ? "" : items, source, part, condition);
        else
            buffer_printf(sql, "(%s IS NOT NULL AND (%s))", source, condition);
    }
    return sql->size ? buffer_text(sql) : NULL;
}

static const char *is_negative_zero(struct arena *arena, const struct field *field, const char *value)
{
    if (value_form(&field->type) != FORM_REAL)
        return NULL;
    return arena_printf(arena, "(%s = 0 AND signbit(%s))", value, value);
}

static const char *is_missing(struct arena *arena, const struct field *field, const char *value)
{
    return field->required ? arena_printf(arena, "%s IS NULL", value) : NULL;
}

const char *columns_negative_zero(const struct columns *columns)
{
    const struct type *row = &columns->schema->root;
    struct buffer *sql = buffer_in(columns->arena);

    for (const struct field *field = row->fields; field < row->fields + row->field_count; field++) {
        const char *condition = holds_within(columns, field, column_quoted(columns, field), is_negative_zero);

        if (condition)
            buffer_printf(sql, "%s%s", sql->size ? " OR " : "", condition);
    }
    return sql->size ? buffer_text(sql) : NULL;
}

const char *column_lacks_value(const struct columns *columns, const struct field *column)
{
    return holds_within(columns, column, column_quoted(columns, column), is_missing);
}
