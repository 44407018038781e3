#include "formats/iceberg/partition.h"

#include <ctype.h>
#include <math.h>

enum {
    MAX_PATH_PART_BYTES = 100
};

const struct partition_field *spec_unknown_field(const struct partition_spec *spec)
{
    for (size_t i = 0; i < spec->field_count; i++) {
        if (!spec->fields[i].type)
            return &spec->fields[i];
    }
    return NULL;
}

bool spec_has_opaque_field(const struct partition_spec *spec)
{
    for (size_t i = 0; i < spec->field_count; i++) {
        if (spec->fields[i].is_opaque)
            return true;
    }
    return false;
}

void partition_key_begin(struct buffer *key, const struct partition_spec *spec)
{
    buffer_resize(key, 0);
    buffer_add_zigzag(key, spec->id);
}

void partition_key_add(struct buffer *key, const struct type *type, const struct value *value)
{
    buffer_add_byte(key, !value->is_null);
    if (value->is_null)
        return;
    switch (value_form(type)) {
    case FORM_INTEGER:
        buffer_add_zigzag(key, value->integer);
        break;
    case FORM_REAL:
        buffer_add(key, &(double){isnan(value->real) ? NAN : value->real}, sizeof(double));
        break;
    case FORM_DECIMAL:
        decimal_encode(key, value->decimal, sizeof value->decimal);
        break;
    default:
        buffer_add_zigzag(key, (int64_t)value->bytes.size);
        buffer_add(key, value->bytes.data, value->bytes.size);
    }
}

int partition_key_spec_id(struct bytes key)
{
    struct cursor in = cursor_over(key);

    return (int)cursor_zigzag(&in);
}

struct cursor partition_key_values(struct bytes key)
{
    struct cursor in = cursor_over(key);

    cursor_zigzag(&in);
    return in;
}

struct value partition_key_next(struct cursor *values, const struct type *type)
{
    struct value value = {.is_null = cursor_byte(values) == 0};

    if (value.is_null)
        return value;
    switch (value_form(type)) {
    case FORM_INTEGER:
        value.integer = cursor_zigzag(values);
        break;
    case FORM_REAL:
        value_decode(&(struct type){.kind = TYPE_DOUBLE}, cursor_take(values, sizeof(double)), &value);
        break;
    case FORM_DECIMAL:
        decimal_decode(cursor_take(values, sizeof value.decimal), &value.decimal);
        break;
    default:
        value.bytes = cursor_take(values, (uint64_t)cursor_zigzag(values));
    }
    return value;
}

static void add_part(struct buffer *out, struct bytes text, bool for_path)
{
    size_t limit = for_path ? out->size + MAX_PATH_PART_BYTES : SIZE_MAX;

    for (size_t i = 0; i < text.size && out->size < limit; i++) {
        uint8_t byte = text.data[i];

        if (byte && (!for_path || isalnum(byte) || strchr("-_.", byte)))
            buffer_add_byte(out, byte);
        else if (byte == ' ')
            buffer_add_byte(out, '+');
        else
            buffer_printf(out, "%%%02X", byte);
    }
}

void partition_format(struct buffer *out, const struct partition_spec *spec, struct bytes key, bool for_path)
{
    struct cursor values = partition_key_values(key);
    struct buffer text = {0};

    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *field = &spec->fields[i];
        struct value value = partition_key_next(&values, field->type);

        buffer_resize(&text, 0);
        transform_format(&text, &field->transform, field->type, &value);
        buffer_add_text(out, i ? "/" : "");
        add_part(out, bytes_of_text(field->name), for_path);
        buffer_add_byte(out, '=');
        add_part(out, buffer_bytes(&text), for_path);
    }
    buffer_free(&text);
}
