#include "formats/iceberg/schema.h"

#include "base/map.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

/* Spec, "Primitive Types". */
enum {
    MAX_DECIMAL_PRECISION = 38
};

static const char *const plain_names[] = {
    [TYPE_BOOLEAN] = "boolean",
    [TYPE_INT] = "int",
    [TYPE_LONG] = "long",
    [TYPE_DATE] = "date",
    [TYPE_TIME] = "time",
    [TYPE_TIMESTAMP] = "timestamp",
    [TYPE_FLOAT] = "float",
    [TYPE_TIMESTAMPTZ] = "timestamptz",
    [TYPE_DOUBLE] = "double",
    [TYPE_STRING] = "string",
    [TYPE_UUID] = "uuid",
    [TYPE_BINARY] = "binary",
    [TYPE_TIMESTAMP_NS] = "timestamp_ns",
    [TYPE_TIMESTAMPTZ_NS] = "timestamptz_ns",
};

struct parser {
    struct arena *arena;
    struct schema *schema;
    struct map *ids;
};

/* The JSON keys of one field; a list and a map spell them in their own way. */
struct field_keys {
    const char *name;
    const char *id;
    const char *type;
    const char *required;
};

bool json_get_id(const struct json *object, const char *key, int *id)
{
    int64_t value = json_get_int64(object, key, -1);

    if (value < 0 || value > INT32_MAX)
        return false;
    *id = (int)value;
    return true;
}

/* Matches a pattern in which '#' stands for a number, which may have spaces around it. */
static bool match_parameters(const char *text, const char *pattern, int *numbers)
{
    for (; *pattern; pattern++) {
        text += strspn(text, " ");
        if (*pattern == '#') {
            size_t digits = strspn(text, "0123456789");

            if (digits == 0 || digits > 9)
                return false;
            *numbers++ = (int)strtol(text, NULL, 10);
            text += digits;
        } else if (strncasecmp(text++, pattern, 1) != 0) {
            return false;
        }
    }
    return *text == '\0';
}

static struct type parse_primitive(const char *name)
{
    int numbers[2];

    for (size_t i = 0; i < COUNT_OF(plain_names); i++) {
        if (plain_names[i] && strcasecmp(plain_names[i], name) == 0)
            return (struct type){.kind = (enum type_kind)i, .name = name, .length = i == TYPE_UUID ? 16 : 0};
    }
    if (match_parameters(name, "decimal(#,#)", numbers) && numbers[0] >= 1 &&
        numbers[0] <= MAX_DECIMAL_PRECISION && numbers[1] <= numbers[0])
        return (struct type){
            .kind = TYPE_DECIMAL, .name = name, .precision = numbers[0], .scale = numbers[1]};
    if (match_parameters(name, "fixed[#]", numbers))
        return (struct type){.kind = TYPE_FIXED, .name = name, .length = numbers[0]};
    return (struct type){.kind = TYPE_UNKNOWN, .name = name};
}

static enum status parse_type(struct parser *parser, const struct json *json, const struct field *owner,
                              struct type *type, struct error *err);

static enum status parse_field(struct parser *parser, const struct json *json, const struct field_keys *keys,
                               const struct field *parent, struct field *field, struct error *err)
{
    struct schema *schema = parser->schema;

    field->name = keys->name ? keys->name : json_get_text(json, "name");
    if (!field->name || !json_get_id(json, keys->id, &field->id))
        return error_set(err, STATUS_CORRUPT, "a field has no name or no id");
    if (map_get(parser->ids, bytes_of(&field->id, sizeof field->id)))
        return error_set(err, STATUS_CORRUPT, "two fields have the id %d", field->id);
    map_put(parser->arena, parser->ids, bytes_of(&field->id, sizeof field->id), field);

    field->full_name =
        parent ? arena_printf(parser->arena, "%s.%s", parent->full_name, field->name) : field->name;
    field->required = !keys->required || json_is_true(json_get(json, keys->required));
    field->repeated = parent && (parent->repeated || parent->type.kind != TYPE_STRUCT);
    field->initial_default = keys->name ? NULL : json_get(json, "initial-default");
    field->write_default = keys->name ? NULL : json_get(json, "write-default");
    *ARENA_PUSH(parser->arena, schema->all, schema->all_count) = field;
    return parse_type(parser, json_get(json, keys->type), field, &field->type, err);
}

static enum status parse_type(struct parser *parser, const struct json *json, const struct field *owner,
                              struct type *type, struct error *err)
{
    static const struct field_keys member_keys = {NULL, "id", "type", "required"};
    static const struct field_keys list_keys[] = {{"element", "element-id", "element", "element-required"}};
    static const struct field_keys map_keys[] = {{"key", "key-id", "key", NULL},
                                                 {"value", "value-id", "value", "value-required"}};
    const struct json *members = json_get(json, "fields");
    const char *name = owner ? json_get_text(json, "type") : "struct";

    if (owner && json_text(json))
        *type = parse_primitive(json_text(json));
    else if (text_equal(name, "struct") && json_kind(members) == JSON_ARRAY)
        *type = (struct type){.kind = TYPE_STRUCT, .name = name, .field_count = json_length(members)};
    else if (text_equal(name, "list"))
        *type = (struct type){.kind = TYPE_LIST, .name = name, .field_count = 1};
    else if (text_equal(name, "map"))
        *type = (struct type){.kind = TYPE_MAP, .name = name, .field_count = 2};
    else if (name && !text_equal(name, "struct"))
        *type = (struct type){.kind = TYPE_UNKNOWN, .name = name};
    else
        return error_set(err, STATUS_CORRUPT, "the type of %s is malformed",
                         owner ? owner->full_name : "a schema");

    type->fields = ARENA_ARRAY(parser->arena, struct field, type->field_count);
    for (size_t i = 0; i < type->field_count; i++) {
        if (type->kind == TYPE_STRUCT)
            TRY(parse_field(parser, json_at(members, i), &member_keys, owner, &type->fields[i], err));
        else
            TRY(parse_field(parser, json, type->kind == TYPE_LIST ? list_keys : &map_keys[i], owner,
                            &type->fields[i], err));
    }
    return STATUS_OK;
}

enum status schema_parse(struct arena *arena, const struct json *json, struct schema *schema,
                         struct error *err)
{
    struct parser parser = {arena, schema, map_in(arena)};

    *schema = (struct schema){.json = json};
    json_get_id(json, "schema-id", &schema->id);
    return parse_type(&parser, json, NULL, &schema->root, err);
}

const struct field *schema_field(const struct schema *schema, int id)
{
    for (size_t i = 0; i < schema->all_count; i++) {
        if (schema->all[i]->id == id)
            return schema->all[i];
    }
    return NULL;
}

const struct field *schema_field_named(const struct schema *schema, const char *full_name)
{
    const struct field *similar = NULL;
    size_t similar_count = 0;

    for (size_t i = 0; i < schema->all_count; i++) {
        if (strcmp(schema->all[i]->full_name, full_name) == 0)
            return schema->all[i];
        if (strcasecmp(schema->all[i]->full_name, full_name) == 0) {
            similar = schema->all[i];
            similar_count++;
        }
    }
    return similar_count == 1 ? similar : NULL;
}

bool type_is_nested(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

size_t decimal_bytes(int precision)
{
    return (size_t)ceil((precision * log2(10) + 1) / 8);
}
