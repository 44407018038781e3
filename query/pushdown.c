/* Throughout, NULL stands for a condition that is not understood, and so may hold for any row. */
#include "query/pushdown.h"

#include "base/text.h"
#include "formats/iceberg/filter_tree.h"

#include <math.h>

#define MAX_ORDINARY_DAYS 10000000
#define MAX_ORDINARY_MICROS (INT64_C(1) << 60)

static const struct {
    const char *name;
    enum filter_kind kind;
} operators[] = {
    {"COMPARE_EQUAL", FILTER_EQUAL},
    {"COMPARE_LESSTHAN", FILTER_LESS},
    {"COMPARE_LESSTHANOREQUALTO", FILTER_LESS_OR_EQUAL},
    {"COMPARE_GREATERTHAN", FILTER_GREATER},
    {"COMPARE_GREATERTHANOREQUALTO", FILTER_GREATER_OR_EQUAL},
    {"COMPARE_NOTEQUAL", FILTER_NOT_EQUAL},
    {"OPERATOR_IS_NULL", FILTER_NULL},
    {"IS_NULL", FILTER_NULL},
    {"OPERATOR_IS_NOT_NULL", FILTER_NOT_NULL},
    {"IS_NOT_NULL", FILTER_NOT_NULL},
};

/* A constant is used only if it has the column's own type. */
static const char *const type_ids[TYPE_UNKNOWN + 1] = {
    [TYPE_BOOLEAN] = "BOOLEAN",
    [TYPE_INT] = "INTEGER",
    [TYPE_LONG] = "BIGINT",
    [TYPE_DATE] = "DATE",
    [TYPE_TIME] = "TIME",
    [TYPE_TIMESTAMP] = "TIMESTAMP",
    [TYPE_TIMESTAMPTZ] = "TIMESTAMP WITH TIME ZONE",
    [TYPE_TIMESTAMP_NS] = "TIMESTAMP_NS",
    [TYPE_TIMESTAMPTZ_NS] = "TIMESTAMP_NS",
    [TYPE_FLOAT] = "FLOAT",
    [TYPE_DOUBLE] = "DOUBLE",
    [TYPE_DECIMAL] = "DECIMAL",
    [TYPE_STRING] = "VARCHAR",
    [TYPE_UUID] = "UUID",
};

static bool read_int128(const struct json *json, int128 *number)
{
    int64_t upper;
    uint64_t lower;

    if (json_int64(json, &upper)) {
        *number = upper;
        return true;
    }
    if (!json_int64(json_get(json, "upper"), &upper) || !json_uint64(json_get(json, "lower"), &lower))
        return false;
    *number = (int128)((uint128)upper << 64 | lower);
    return true;
}

/* Far from DuckDB's infinities, and within what every transform can take. */
static bool is_ordinary(const struct type *type, int64_t integer)
{
    int64_t limit = INT64_MAX;

    if (type->kind == TYPE_DATE)
        limit = MAX_ORDINARY_DAYS;
    else if (type->kind == TYPE_TIMESTAMP || type->kind == TYPE_TIMESTAMPTZ)
        limit = MAX_ORDINARY_MICROS;
    return integer > -limit && integer < limit;
}

static bool read_constant(struct arena *arena, const struct json *constant, const struct type *type,
                          struct value *value)
{
    const struct json *json = json_get(constant, "value"), *stated = json_get(constant, "type");

    if (!json || !type_ids[type->kind] || !text_equal(json_get_text(stated, "id"), type_ids[type->kind]))
        return false;
    if (type->kind == TYPE_BOOLEAN) {
        value->integer = json_is_true(json);
        return json_kind(json) == JSON_BOOLEAN;
    }
    if (type->kind == TYPE_UUID) {
        struct buffer *bytes = buffer_in(arena);
        int128 stored = 0;
        bool is_valid = read_int128(json, &stored);

        /* DuckDB stores a UUID as a 128-bit integer with its top bit flipped. */
        decimal_encode(bytes, (int128)((uint128)stored ^ (uint128)1 << 127), 16);
        value->bytes = buffer_bytes(bytes);
        return is_valid;
    }
    switch (value_form(type)) {
    case FORM_INTEGER:
        return json_int64(json, &value->integer) && is_ordinary(type, value->integer);
    case FORM_REAL:
        return json_scalar_text(json) &&
               value_parse(arena, type, bytes_of_text(json_scalar_text(json)), value) &&
               isfinite(value->real);
    case FORM_DECIMAL:
        return json_get_int64(json_get(stated, "type_info"), "scale", 0) == type->scale &&
               read_int128(json, &value->decimal);
    default:
        value->bytes = json_bytes(json);
        return value->bytes.data != NULL;
    }
}

static const struct filter *predicate_of(struct arena *arena, const char *operation,
                                         const struct json *constant, const struct field *field)
{
    struct filter *predicate = ARENA_NEW(arena, struct filter);

    *predicate = (struct filter){.on_source = true, .id = field->id, .type = &field->type};
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (text_equal(operation, operators[i].name))
            predicate->kind = operators[i].kind;
    }
    bool is_known_operator = predicate->kind != FILTER_AND; /* which is the kind of a zeroed filter */

    if (!is_known_operator || type_is_nested(&field->type))
        return NULL;
    if (predicate->kind == FILTER_NULL || predicate->kind == FILTER_NOT_NULL)
        return predicate;
    return read_constant(arena, constant, &field->type, &predicate->literal) ? predicate : NULL;
}

/* An AND or an OR that is being built. An AND may leave out a part that is not understood, but with such a
 * part an OR may hold for any row. */
struct junction {
    struct filter *filter;
    bool unknown;
};

static struct junction junction_new(struct arena *arena, enum filter_kind kind)
{
    struct filter *filter = ARENA_NEW(arena, struct filter);

    filter->kind = kind;
    return (struct junction){filter, false};
}

static void junction_add(struct arena *arena, struct junction *junction, const struct filter *part)
{
    if (part)
        *ARENA_PUSH(arena, junction->filter->parts, junction->filter->part_count) = part;
    junction->unknown |= !part && junction->filter->kind == FILTER_OR;
}

static const struct filter *junction_end(const struct junction *junction)
{
    return junction->unknown || junction->filter->part_count == 0 ? NULL : junction->filter;
}

static const struct field *field_at(const struct type *type, int64_t index)
{
    if (type->kind != TYPE_STRUCT || index < 0 || (size_t)index >= type->field_count)
        return NULL;
    return &type->fields[index];
}

static bool is_column(const struct json *expression)
{
    return text_equal(json_get_text(expression, "type"), "BOUND_REF");
}

/* An expression in which the only column is this field. */
static const struct filter *convert_expression(struct arena *arena, const struct json *json,
                                               const struct field *field)
{
    const char *type = json_get_text(json, "type");
    const struct json *parts = json_get(json, "children"), *right = json_get(json, "right");

    if (is_column(json_get(json, "left")) && text_equal(json_get_text(right, "type"), "VALUE_CONSTANT"))
        return predicate_of(arena, type, json_get(right, "value"), field);
    if (!text_equal(type, "CONJUNCTION_AND") && !text_equal(type, "CONJUNCTION_OR"))
        return is_column(json_at(parts, 0)) ? predicate_of(arena, type, NULL, field) : NULL;

    struct junction junction =
        junction_new(arena, text_equal(type, "CONJUNCTION_AND") ? FILTER_AND : FILTER_OR);
    for (size_t i = 0; i < json_length(parts); i++)
        junction_add(arena, &junction, convert_expression(arena, json_at(parts, i), field));
    return junction_end(&junction);
}

/* One of DuckDB's table filters, on this field. */
static const struct filter *convert(struct arena *arena, const struct json *json, const struct field *field)
{
    const char *type = field ? json_get_text(json, "filter_type") : NULL;
    const struct json *parts = json_get(json, "child_filters"), *values = json_get(json, "values");

    if (!type)
        return NULL;
    if (text_equal(type, "OPTIONAL_FILTER"))
        return convert(arena, json_get(json, "child_filter"), field);
    if (text_equal(type, "STRUCT_EXTRACT"))
        return convert(arena, json_get(json, "child_filter"),
                       field_at(&field->type, json_get_int64(json, "child_idx", -1)));
    if (text_equal(type, "CONSTANT_COMPARISON"))
        return predicate_of(arena, json_get_text(json, "comparison_type"), json_get(json, "constant"), field);
    if (text_equal(type, "EXPRESSION_FILTER"))
        return convert_expression(arena, json_get(json, "expr"), field);
    if (!text_equal(type, "CONJUNCTION_AND") && !text_equal(type, "CONJUNCTION_OR") &&
        !text_equal(type, "IN_FILTER"))
        return predicate_of(arena, type, NULL, field);

    struct junction junction =
        junction_new(arena, text_equal(type, "CONJUNCTION_AND") ? FILTER_AND : FILTER_OR);
    for (size_t i = 0; i < json_length(parts); i++)
        junction_add(arena, &junction, convert(arena, json_at(parts, i), field));
    for (size_t i = 0; i < json_length(values); i++)
        junction_add(arena, &junction, predicate_of(arena, "COMPARE_EQUAL", json_at(values, i), field));
    return junction_end(&junction);
}

struct search {
    struct arena *arena;
    const char *duckdb_schema, *duckdb_table;
    const struct schema *schema;
    struct junction scans;
    bool *used_columns; /* unless NULL, these are sought in place of the conditions */
};

static void add_scan(struct search *search, const struct json *scan)
{
    const struct json *filters = json_get(json_get(scan, "table_filters"), "filters");
    struct junction all = junction_new(search->arena, FILTER_AND);

    for (size_t i = 0; i < json_length(filters); i++) {
        const struct json *item = json_at(filters, i);

        junction_add(search->arena, &all,
                     convert(search->arena, json_get(item, "value"),
                             field_at(&search->schema->root, json_get_int64(item, "key", -1))));
    }
    junction_add(search->arena, &search->scans, junction_end(&all));
}

static void add_used_columns(const struct search *search, const struct json *scan)
{
    const struct json *indexes = json_get(scan, "column_indexes");

    for (size_t i = 0; i < json_length(indexes); i++) {
        int64_t index = json_get_int64(json_at(indexes, i), "index", -1);

        if (field_at(&search->schema->root, index))
            search->used_columns[index] = true;
    }
}

static bool is_same_name(const char *a, const char *b)
{
    return a && strcasecmp(a, b) == 0;
}

static void find_scans(struct search *search, const struct json *node)
{
    const struct json *source = json_get(node, "function_data");
    bool scans_the_table = text_equal(json_get_text(node, "type"), "LOGICAL_GET") &&
                           is_same_name(json_get_text(source, "schema"), search->duckdb_schema) &&
                           is_same_name(json_get_text(source, "table"), search->duckdb_table);

    if (scans_the_table) {
        if (search->used_columns)
            add_used_columns(search, node);
        else
            add_scan(search, node);
    }
    for (size_t i = 0; i < json_length(json_get(node, "children")); i++)
        find_scans(search, json_at(json_get(node, "children"), i));
}

const struct filter *pushdown_filter(struct arena *arena, const struct json *plan, const char *duckdb_schema,
                                     const char *duckdb_table, const struct schema *schema)
{
    struct search search = {arena, duckdb_schema, duckdb_table, schema, junction_new(arena, FILTER_OR), NULL};

    find_scans(&search, json_at(json_get(plan, "plans"), 0));
    return junction_end(&search.scans);
}

const bool *pushdown_columns(struct arena *arena, const struct json *plan, const char *duckdb_schema,
                             const char *duckdb_table, const struct schema *schema)
{
    const struct json *root = json_at(json_get(plan, "plans"), 0);
    bool *used = ARENA_ARRAY(arena, bool, schema->root.field_count);
    struct search search = {arena, duckdb_schema, duckdb_table, schema, junction_new(arena, FILTER_OR), used};

    find_scans(&search, root);
    return root ? used : NULL;
}
