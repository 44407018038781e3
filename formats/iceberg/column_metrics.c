#include "formats/iceberg/column_metrics.h"

#include "base/text.h"
#include "formats/iceberg/properties.h"
#include "formats/parquet/bounds.h"

#include <math.h>

#define PREFIX "write.metadata.metrics."

/* Java's defaults. */
enum {
    DEFAULT_BOUND_LENGTH = 16,
    DEFAULT_INFERRED_COLUMNS = 100,
};

/* A bad mode may have been meant to keep the column's values out of the manifests, so it gives no bounds. */
static void read_mode(const struct table *table, const char *key, struct metrics_mode *mode)
{
    const char *text = table_property(table, key, NULL);
    struct error err;

    if (text && metrics_mode_parse(text, mode, &err) != STATUS_OK)
        *mode = (struct metrics_mode){METRICS_COUNTS, 0};
}

/* With no default set, only the first columns get metrics: a type's own primitives, then those nested
 * in it. */
static void infer(struct arena *arena, const struct type *type, int64_t *left, struct map *chosen)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (!type_is_nested(&type->fields[i].type) && (*left)-- > 0)
            map_put(arena, chosen, bytes_of(&type->fields[i].id, sizeof(int)), type);
    }
    for (size_t i = 0; i < type->field_count; i++)
        infer(arena, &type->fields[i].type, left, chosen);
}

/* Java keeps the bounds of such a column whatever the default is, since they are what sorting is for. */
static bool is_sorted_by(const struct table *table, int column_id)
{
    for (size_t i = 0; i < json_length(table->sort_fields); i++) {
        const struct json *field = json_at(table->sort_fields, i);
        const char *name = json_get_text(field, "transform");
        enum transform_kind kind = name ? transform_parse(name).kind : TRANSFORM_UNKNOWN;

        bool keeps_order = kind != TRANSFORM_BUCKET && kind != TRANSFORM_VOID && kind != TRANSFORM_UNKNOWN;

        if (json_get_int64(field, "source-id", -1) == column_id && keeps_order)
            return true;
    }
    return false;
}

struct metrics_mode *metrics_modes(struct arena *arena, const struct table *table)
{
    const struct schema *schema = table->schema;
    const struct metrics_mode truncated = {METRICS_BOUNDS, DEFAULT_BOUND_LENGTH};
    struct metrics_mode default_mode = truncated;
    struct map *chosen = map_in(arena);
    struct metrics_mode *modes = ARENA_ARRAY(arena, struct metrics_mode, schema->all_count);
    int64_t columns_left =
        property_number(table, PREFIX "max-inferred-column-defaults", DEFAULT_INFERRED_COLUMNS);

    read_mode(table, PREFIX "default", &default_mode);
    if (table_property(table, PREFIX "default", NULL))
        columns_left = INT64_MAX;
    infer(arena, &schema->root, &columns_left, chosen);
    for (size_t i = 0; i < schema->all_count; i++) {
        if (map_get(chosen, bytes_of(&schema->all[i]->id, sizeof(int))))
            modes[i] = default_mode;
        if (is_sorted_by(table, schema->all[i]->id))
            modes[i] = default_mode.kind == METRICS_BOUNDS ? default_mode : truncated;
        read_mode(table, arena_printf(arena, PREFIX "column.%s", schema->all[i]->full_name), &modes[i]);
    }
    return modes;
}

static void add_bound(struct arena *arena, const struct field *field, size_t length, struct value value,
                      enum metrics_kind kind, struct data_file *file)
{
    const struct type *type = &field->type;
    struct buffer *bound = buffer_in(arena);

    if (value.is_null || (value_form(type) == FORM_REAL && isnan(value.real)))
        return;
    if (type->kind == TYPE_STRING && !utf8_is_valid(value.bytes))
        return;
    if (value_form(type) == FORM_REAL && value.real == 0) /* statistics seldom tell the zeros apart */
        value.real = kind == LOWER_BOUNDS ? -0.0 : 0.0;
    value_encode(bound, type, &value);

    if (type->kind == TYPE_STRING || type->kind == TYPE_BINARY) {
        bool is_text = type->kind == TYPE_STRING;

        buffer_resize(bound, is_text ? utf8_prefix(value.bytes, length).size : MIN(bound->size, length));

        /* A truncated upper bound must be raised to stay above the value, and is left out where it
         * cannot be. */
        bool is_truncated = bound->size < value.bytes.size;

        if (kind == UPPER_BOUNDS && is_truncated && !bound_round_up(bound, is_text))
            return;
    }
    metrics_add_item(arena, &file->metrics[kind], field->id)->bound = buffer_bytes(bound);
}

static void add_count(struct arena *arena, const struct field *field, int64_t count, struct metrics *metrics)
{
    if (count != UNSET)
        metrics_add_item(arena, metrics, field->id)->count = count;
}

void column_metrics_add(struct arena *arena, const struct field *field, struct metrics_mode mode,
                        const struct column_facts *facts, struct data_file *file)
{
    if (mode.kind == METRICS_NONE)
        return;
    add_count(arena, field, facts->size_bytes, &file->metrics[COLUMN_SIZES]);
    if (field->repeated) /* Parquet counts empty lists among the values, and no reader prunes by these */
        return;
    add_count(arena, field, facts->value_count, &file->metrics[VALUE_COUNTS]);
    add_count(arena, field, facts->null_count, &file->metrics[NULL_VALUE_COUNTS]);
    add_count(arena, field, facts->nan_count, &file->metrics[NAN_VALUE_COUNTS]);
    if (mode.kind == METRICS_BOUNDS &&
        value_bounds_are_portable(&field->type, &facts->least, &facts->greatest)) {
        add_bound(arena, field, mode.length, facts->least, LOWER_BOUNDS, file);
        add_bound(arena, field, mode.length, facts->greatest, UPPER_BOUNDS, file);
    }
}
