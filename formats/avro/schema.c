#include "formats/avro/schema.h"

#include "base/map.h"
#include "base/text.h"

#include <ctype.h>

enum {
    MAX_JSON_DEPTH = 64,
    MAX_WEIGHT = 20000,
};

static const char *const kind_names[] = {"null",   "boolean", "int",  "long",   "float", "double", "bytes",
                                         "string", "fixed",   "enum", "record", "array", "map"};

struct parser {
    struct arena *arena;
    struct map *named; /* only finished types, which rules out recursion */
    avro_id_finder *find_id;
};

static const struct avro_type *parse_type(struct parser *parser, const struct json *json);

static struct bytes short_name(const char *name)
{
    const char *dot = strrchr(name, '.');

    return bytes_of_text(dot ? dot + 1 : name);
}

static bool parse_members(struct parser *parser, const struct json *list, struct avro_type *type)
{
    type->field_count = json_length(list);
    type->fields = ARENA_ARRAY(parser->arena, struct avro_field, type->field_count);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct json *member = json_at(list, i);
        struct avro_field *field = &type->fields[i];

        if (type->kind == AVRO_RECORD) {
            const char *name = json_get_text(member, "name");
            int64_t id = json_get_int64(member, "field-id", AVRO_NO_ID);

            if (!name || id < AVRO_NO_ID || id > INT32_MAX)
                return false;
            field->name = arena_strdup(parser->arena, name);
            field->id = id == AVRO_NO_ID ? parser->find_id(name) : (int)id;
            member = json_get(member, "type");
        }
        field->type = parse_type(parser, member);
        if (!field->type || (type->kind == AVRO_UNION && field->type->kind == AVRO_UNION))
            return false;
        type->weight += field->type->weight;
    }
    return json_kind(list) == JSON_ARRAY;
}

static bool parse_details(struct parser *parser, const struct json *json, struct avro_type *type)
{
    switch (type->kind) {
    case AVRO_UNION:
        return parse_members(parser, json, type);
    case AVRO_RECORD:
        return parse_members(parser, json_get(json, "fields"), type);
    case AVRO_LONG:
        type->in_millis = text_equal(json_get_text(json, "logicalType"), "timestamp-millis");
        return true;
    case AVRO_FIXED:
        type->size = (size_t)json_get_int64(json, "size", -1);
        type->has_logical_type = json_get(json, "logicalType") != NULL;
        return type->size <= INT32_MAX;
    case AVRO_ARRAY:
    case AVRO_MAP:
        type->items = parse_type(parser, json_get(json, type->kind == AVRO_ARRAY ? "items" : "values"));
        type->weight += type->items ? type->items->weight : 0;
        return type->items != NULL;
    default:
        return true;
    }
}

static const struct avro_type *parse_type(struct parser *parser, const struct json *json)
{
    const struct json *tag = json_kind(json) == JSON_OBJECT ? json_get(json, "type") : json;
    size_t kind = 0;

    if (json_kind(json) == JSON_ARRAY) {
        kind = AVRO_UNION;
    } else if (!json_text(tag)) {
        /* An object may wrap another type, as in {"type": {"type": "int"}}. */
        if (!tag || tag == json)
            return NULL;
        return parse_type(parser, tag);
    } else {
        while (kind < COUNT_OF(kind_names) && !text_equal(kind_names[kind], json_text(tag)))
            kind++;
        if (kind == COUNT_OF(kind_names))
            return map_get(parser->named, short_name(json_text(tag)));
    }

    struct avro_type *type = ARENA_NEW(parser->arena, struct avro_type);
    *type = (struct avro_type){.kind = (enum avro_kind)kind, .weight = 1};
    if (!parse_details(parser, json, type) || type->weight > MAX_WEIGHT)
        return NULL;
    if (json_get_text(json, "name"))
        map_put(parser->arena, parser->named,
                arena_copy(parser->arena, short_name(json_get_text(json, "name"))), type);
    return type;
}

enum status avro_schema_parse(struct arena *arena, struct bytes text, avro_id_finder *find_id,
                              const struct avro_type **out, struct error *err)
{
    struct parser parser = {arena, map_in(arena), find_id};
    struct arena scratch = {0};
    struct json *json;
    enum status status = json_parse(&scratch, text, MAX_JSON_DEPTH, &json, err);

    *out = status == STATUS_OK ? parse_type(&parser, json) : NULL;
    arena_release(&scratch);
    if (status != STATUS_OK)
        return error_recast(err, status == STATUS_INVALID ? STATUS_CORRUPT : status, "its Avro schema");
    return *out ? STATUS_OK : error_set(err, STATUS_CORRUPT, "its Avro schema is malformed or recursive");
}

const struct avro_type *avro_with_fixed_lengths(struct arena *arena, const struct avro_type *type)
{
    struct avro_type changed = *type;

    changed.has_length = type->kind == AVRO_FIXED && !type->has_logical_type;
    if (type->items)
        changed.items = avro_with_fixed_lengths(arena, type->items);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct avro_type *member = avro_with_fixed_lengths(arena, type->fields[i].type);

        if (member == type->fields[i].type)
            continue;
        if (changed.fields == type->fields)
            changed.fields = memcpy(ARENA_ARRAY(arena, struct avro_field, type->field_count), type->fields,
                                    type->field_count * sizeof *type->fields);
        changed.fields[i].type = member;
    }
    if (!changed.has_length && changed.items == type->items && changed.fields == type->fields)
        return type;
    return memcpy(ARENA_NEW(arena, struct avro_type), &changed, sizeof changed);
}

void avro_sanitize_name(struct buffer *out, const char *name, bool keep_non_ascii)
{
    if (!*name || isdigit((unsigned char)*name))
        buffer_add_byte(out, '_');
    for (struct bytes rest = bytes_of_text(name); rest.size;) {
        uint32_t code_point;
        size_t size = utf8_decode(rest, &code_point);

        bool is_allowed = keep_non_ascii;

        if (code_point < 0x80)
            is_allowed = isalnum((int)code_point) || code_point == '_';
        if (size && is_allowed)
            buffer_add(out, rest.data, size);
        else
            buffer_printf(out, "_x%X", code_point);
        size = MAX(size, 1);
        rest = bytes_of(rest.data + size, rest.size - size);
    }
}

int64_t avro_read_integer(struct cursor *in, const struct avro_type *type)
{
    if (type->kind == AVRO_INT || type->kind == AVRO_LONG)
        return cursor_zigzag(in);
    return avro_expect(in, type, AVRO_BOOLEAN) && cursor_byte(in) != 0;
}

int32_t avro_read_int32(struct cursor *in, const struct avro_type *type)
{
    int64_t value = avro_read_integer(in, type);

    if (value != (int32_t)value)
        cursor_fail(in);
    return (int32_t)value;
}

double avro_read_real(struct cursor *in, const struct avro_type *type)
{
    float narrow = 0;
    double wide = 0;

    if (type->kind == AVRO_FLOAT) {
        struct bytes bits = cursor_take(in, sizeof narrow);

        memcpy(&narrow, bits.data, bits.size);
        return narrow;
    }
    avro_expect(in, type, AVRO_DOUBLE);
    struct bytes bits = cursor_take(in, sizeof wide);
    memcpy(&wide, bits.data, bits.size);
    return wide;
}

struct bytes avro_read_bytes(struct cursor *in, const struct avro_type *type)
{
    if (type->has_length && (uint64_t)cursor_zigzag(in) != type->size)
        cursor_fail(in);
    if (type->kind == AVRO_FIXED)
        return cursor_take(in, type->size);
    if (type->kind != AVRO_STRING)
        avro_expect(in, type, AVRO_BYTES);
    return cursor_take(in, (uint64_t)cursor_zigzag(in));
}

bool avro_next_item(struct cursor *in, int64_t *left)
{
    if (*left == 0) {
        *left = cursor_zigzag(in);
        if (*left < 0 && *left != INT64_MIN) { /* followed by the block's size in bytes */
            *left = -*left;
            cursor_zigzag(in);
        }
        /* Iceberg has no items of zero bytes, and they would let a short file run for ever. */
        if ((uint64_t)*left > cursor_left(in))
            cursor_fail(in);
    }
    return !in->failed && (*left)-- > 0;
}

/* An Iceberg map from column id to a count or a bound, of which a manifest mostly consists. */
static bool is_id_map(const struct avro_type *array)
{
    const struct avro_type *item = array->items;

    return item->kind == AVRO_RECORD && item->field_count == 2 && item->fields[0].type->kind == AVRO_INT &&
           (item->fields[1].type->kind == AVRO_LONG || item->fields[1].type->kind == AVRO_BYTES);
}

static void skip_id_map(struct cursor *in, bool holds_bytes)
{
    for (int64_t left = 0; avro_next_item(in, &left); left = 0) {
        struct cursor block = *in; /* a copy can stay in registers */

        for (int64_t i = 0; i <= left; i++) {
            cursor_varint(&block);
            int64_t value = cursor_zigzag(&block);
            if (holds_bytes)
                cursor_take(&block, (uint64_t)value);
        }
        *in = block;
    }
}

void avro_skip(struct cursor *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    switch (type ? type->kind : AVRO_NULL) {
    case AVRO_NULL:
    case AVRO_UNION:
        break;
    case AVRO_BOOLEAN:
    case AVRO_INT:
    case AVRO_LONG:
    case AVRO_ENUM:
        cursor_varint(in);
        break;
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        avro_read_real(in, type);
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
    case AVRO_FIXED:
        avro_read_bytes(in, type);
        break;
    case AVRO_RECORD:
        for (size_t i = 0; i < type->field_count; i++)
            avro_skip(in, type->fields[i].type);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        if (type->kind == AVRO_ARRAY && is_id_map(type)) {
            skip_id_map(in, type->items->fields[1].type->kind == AVRO_BYTES);
            break;
        }
        for (int64_t left = 0; avro_next_item(in, &left);) {
            if (type->kind == AVRO_MAP)
                cursor_take(in, (uint64_t)cursor_zigzag(in));
            avro_skip(in, type->items);
        }
        break;
    }
}
