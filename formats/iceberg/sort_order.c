#include "formats/iceberg/sort_order.h"

#include "base/text.h"
#include "formats/iceberg/manifest.h"

#include <math.h>

#define SIGN_BIT (UINT64_C(1) << 63)

enum status sort_order_read(struct arena *arena, const struct table *table, struct sort_order *order,
                            struct error *err)
{
    size_t count = json_length(table->sort_fields);

    *order = (struct sort_order){count ? json_get_int64(table->json, "default-sort-order-id", 0) : UNSET,
                                 ARENA_ARRAY(arena, struct sort_field, count), count};
    for (size_t i = 0; i < count; i++) {
        const struct json *json = json_at(table->sort_fields, i);
        const char *transform = json_get_text(json, "transform"),
                   *direction = json_get_text(json, "direction"), *nulls = json_get_text(json, "null-order");
        struct sort_field *field = &order->fields[i];
        int source_id = 0;

        bool is_complete = transform && direction && nulls && json_get_id(json, "source-id", &source_id);

        field->source = is_complete ? schema_field(table->schema, source_id) : NULL;
        if (!field->source || field->source->repeated)
            return error_set(err, STATUS_UNSUPPORTED,
                             "field %zu of the table's sort order names no column that can be sorted by",
                             i + 1);
        field->transform = transform_parse(transform);
        field->type = transform_result_type(&field->transform, &field->source->type);
        field->descending = strcasecmp(direction, "desc") == 0;
        field->nulls_first = strcasecmp(nulls, "nulls-first") == 0;
        if (!field->type || value_form(field->type) == FORM_NONE)
            return error_set(err, STATUS_UNSUPPORTED,
                             "the table is sorted by %s(%s), which Sinter cannot apply", transform,
                             field->source->full_name);
    }
    return STATUS_OK;
}

static void add_big_endian(struct buffer *key, uint64_t bits)
{
    buffer_add_le(key, __builtin_bswap64(bits), sizeof bits);
}

static void add_value(struct buffer *key, const struct type *type, const struct value *value)
{
    uint64_t bits;

    switch (value_form(type)) {
    case FORM_INTEGER:
        add_big_endian(key, (uint64_t)value->integer ^ SIGN_BIT);
        break;
    case FORM_REAL:
        memcpy(&bits, &value->real, sizeof bits);
        /* NaN is above all numbers. Among negative numbers, larger bits mean a smaller value. */
        if (isnan(value->real))
            bits = UINT64_MAX;
        else
            bits = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
        add_big_endian(key, bits);
        break;
    case FORM_DECIMAL:
        add_big_endian(key, (uint64_t)((uint128)value->decimal >> 64) ^ SIGN_BIT);
        add_big_endian(key, (uint64_t)value->decimal);
        break;
    default: /* a zero byte is followed by a one, and two zeros end the value */
        for (size_t i = 0; i < value->bytes.size; i++)
            buffer_add_le(key, value->bytes.data[i] | 0x100U, value->bytes.data[i] ? 1 : 2);
        buffer_add_le(key, 0, 2);
    }
}

void sort_key_add(struct buffer *key, const struct sort_field *field, const struct value *source_value)
{
    struct value value = transform_apply(&field->transform, &field->source->type, source_value);

    buffer_add_byte(key, value.is_null != field->nulls_first);
    if (value.is_null)
        return;
    size_t start = key->size;

    add_value(key, field->type, &value);
    for (size_t i = start; field->descending && i < key->size; i++)
        key->data[i] = (uint8_t)~key->data[i];
}
