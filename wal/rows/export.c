#include "wal/rows/export.h"

#include "base/text.h"

static void add_value(struct buffer *out, const struct batch_column *column, size_t index);

static void add_list(struct buffer *out, const struct batch_column *element, size_t first, size_t end)
{
    buffer_add_byte(out, '[');
    for (size_t i = first; i < end; i++) {
        buffer_add_text(out, i > first ? "," : "");
        add_value(out, element, i);
    }
    buffer_add_byte(out, ']');
}

static void add_map(struct buffer *out, const struct batch_column *map, size_t first, size_t end)
{
    const struct batch_column *keys = &map->children[0], *values = &map->children[1];
    struct buffer text = {0};

    if (type_is_nested(&keys->type)) {
        buffer_add_text(out, "{\"keys\":");
        add_list(out, keys, first, end);
        buffer_add_text(out, ",\"values\":");
        add_list(out, values, first, end);
    } else {
        buffer_add_byte(out, '{');
        for (size_t i = first; i < end; i++) {
            struct value key = batch_value(keys, i);

            buffer_resize(&text, 0);
            value_format(&text, &keys->type, &key);
            buffer_add_text(out, i > first ? "," : "");
            text_add_json(out, buffer_bytes(&text));
            buffer_add_byte(out, ':');
            add_value(out, values, i);
        }
    }
    buffer_add_byte(out, '}');
    buffer_free(&text);
}

static void add_struct(struct buffer *out, const struct batch_column *column, size_t index)
{
    for (size_t i = 0; i < column->child_count; i++) {
        buffer_add_byte(out, i ? ',' : '{');
        text_add_json(out, bytes_of_text(column->children[i].name));
        buffer_add_byte(out, ':');
        add_value(out, &column->children[i], index);
    }
    buffer_add_byte(out, '}');
}

static void add_value(struct buffer *out, const struct batch_column *column, size_t index)
{
    if (batch_is_null(column, index)) {
        buffer_add_text(out, "null");
    } else if (column->type.kind == TYPE_STRUCT) {
        add_struct(out, column, index);
    } else if (column->type.kind == TYPE_LIST) {
        add_list(out, &column->children[0], batch_start(column, index), batch_start(column, index + 1));
    } else if (column->type.kind == TYPE_MAP) {
        add_map(out, column, batch_start(column, index), batch_start(column, index + 1));
    } else {
        struct value value = batch_value(column, index);

        value_add_json(out, &column->type, &value);
    }
}

void batch_export_row(struct buffer *out, const struct batch_column *row, size_t index)
{
    add_struct(out, row, index);
    buffer_add_byte(out, '\n');
}
