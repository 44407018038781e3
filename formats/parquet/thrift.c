#include "formats/parquet/thrift.h"

enum {
    MAX_NESTING = 32,
    LONG_LIST = 15, /* in the upper half of a list's header: the count follows as a varint */
};

static bool require(struct cursor *in, bool condition)
{
    if (!condition)
        cursor_fail(in);
    return !in->failed;
}

bool thrift_next_field(struct cursor *in, struct thrift_field *field)
{
    uint8_t header = cursor_byte(in);

    if (header == WIRE_STOP)
        return false;
    /* The upper half of the header is the step from the previous id, or 0 if the id itself follows. */
    int64_t id = field->id + (header >> 4);

    if (header >> 4 == 0)
        id = cursor_zigzag(in);
    *field = (struct thrift_field){(int16_t)id, header & 15};
    return require(in, id == field->id);
}

bool thrift_bool(struct cursor *in, const struct thrift_field *field)
{
    return require(in, field->type == WIRE_TRUE || field->type == WIRE_FALSE) && field->type == WIRE_TRUE;
}

int64_t thrift_integer(struct cursor *in, const struct thrift_field *field)
{
    if (field->type == WIRE_BYTE)
        return (int8_t)cursor_byte(in);
    return require(in, field->type >= WIRE_I16 && field->type <= WIRE_I64) ? cursor_zigzag(in) : 0;
}

int32_t thrift_int32(struct cursor *in, const struct thrift_field *field)
{
    int64_t value = thrift_integer(in, field);

    return require(in, value == (int32_t)value) ? (int32_t)value : 0;
}

struct bytes thrift_bytes(struct cursor *in, const struct thrift_field *field)
{
    require(in, field->type == WIRE_BINARY);
    return cursor_take(in, cursor_varint(in));
}

bool thrift_enter_struct(struct cursor *in, const struct thrift_field *field)
{
    return require(in, field->type == WIRE_STRUCT);
}

static size_t list_header(struct cursor *in, int *item_type)
{
    uint8_t header = cursor_byte(in);
    uint64_t count = header >> 4;

    if (count == LONG_LIST)
        count = cursor_varint(in);

    *item_type = header & 15;
    return require(in, count <= cursor_left(in)) ? count : 0;
}

size_t thrift_list(struct cursor *in, const struct thrift_field *field, enum wire_type item_type)
{
    int found;

    require(in, field->type == WIRE_LIST);
    size_t count = list_header(in, &found);
    return require(in, count == 0 || found == (int)item_type) ? count : 0;
}

static void skip(struct cursor *in, int type, int depth);

/* Outside a struct, a boolean takes a byte of its own. */
static void skip_item(struct cursor *in, int type, int depth)
{
    skip(in, type == WIRE_TRUE || type == WIRE_FALSE ? WIRE_BYTE : type, depth + 1);
}

static void skip_map(struct cursor *in, int depth)
{
    uint64_t count = cursor_varint(in);
    uint8_t types = count ? cursor_byte(in) : 0;

    while (count-- > 0 && !in->failed) {
        skip_item(in, types >> 4, depth);
        skip_item(in, types & 15, depth);
    }
}

static void skip(struct cursor *in, int type, int depth)
{
    int item_type;

    switch (depth < MAX_NESTING ? type : WIRE_STOP) {
    case WIRE_TRUE:
    case WIRE_FALSE:
        break;
    case WIRE_BYTE:
        cursor_byte(in);
        break;
    case WIRE_I16:
    case WIRE_I32:
    case WIRE_I64:
        cursor_varint(in);
        break;
    case WIRE_DOUBLE:
    case WIRE_UUID:
        cursor_take(in, type == WIRE_DOUBLE ? 8 : 16);
        break;
    case WIRE_BINARY:
        cursor_take(in, cursor_varint(in));
        break;
    case WIRE_LIST:
    case WIRE_SET:
        for (size_t count = list_header(in, &item_type); count > 0 && !in->failed; count--)
            skip_item(in, item_type, depth);
        break;
    case WIRE_MAP:
        skip_map(in, depth);
        break;
    case WIRE_STRUCT:
        for (struct thrift_field field = {0}; thrift_next_field(in, &field);)
            skip(in, field.type, depth + 1);
        break;
    default:
        cursor_fail(in);
    }
}

void thrift_skip(struct cursor *in, const struct thrift_field *field)
{
    skip(in, field->type, 0);
}

void thrift_write_field(struct buffer *out, const struct thrift_field *field, int last_id)
{
    int step = field->id - last_id;
    bool is_short = step > 0 && step <= 15;

    buffer_add_byte(out, (uint8_t)((is_short ? step << 4 : 0) | field->type));
    if (!is_short)
        buffer_add_zigzag(out, field->id);
}

void thrift_write_list(struct buffer *out, enum wire_type item_type, size_t count)
{
    buffer_add_byte(out, (uint8_t)(MIN(count, LONG_LIST) << 4 | item_type));
    if (count >= LONG_LIST)
        buffer_add_varint(out, count);
}

void thrift_write_stop(struct buffer *out)
{
    buffer_add_byte(out, WIRE_STOP);
}

void thrift_write_bytes(struct buffer *out, struct bytes value)
{
    buffer_add_varint(out, value.size);
    buffer_add(out, value.data, value.size);
}

static struct buffer *put_field(struct thrift_struct *to, int id, enum wire_type type)
{
    thrift_write_field(to->out, &(struct thrift_field){id, (int)type}, to->last_id);
    to->last_id = id;
    return to->out;
}

void thrift_put_bool(struct thrift_struct *to, int id, bool value)
{
    put_field(to, id, value ? WIRE_TRUE : WIRE_FALSE);
}

void thrift_put_int32(struct thrift_struct *to, int id, int64_t value)
{
    buffer_add_zigzag(put_field(to, id, WIRE_I32), value);
}

void thrift_put_int64(struct thrift_struct *to, int id, int64_t value)
{
    buffer_add_zigzag(put_field(to, id, WIRE_I64), value);
}

void thrift_put_bytes(struct thrift_struct *to, int id, struct bytes value)
{
    thrift_write_bytes(put_field(to, id, WIRE_BINARY), value);
}

void thrift_put_list(struct thrift_struct *to, int id, enum wire_type item_type, size_t count)
{
    thrift_write_list(put_field(to, id, WIRE_LIST), item_type, count);
}

struct thrift_struct thrift_put_struct(struct thrift_struct *to, int id)
{
    return (struct thrift_struct){put_field(to, id, WIRE_STRUCT), 0};
}

void thrift_set_bool(uint8_t *header, bool value)
{
    *header = (uint8_t)((*header & 0xf0) | (value ? WIRE_TRUE : WIRE_FALSE));
}
