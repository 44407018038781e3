#include "formats/iceberg/schema_copy.h"

#include "base/map.h"
#include "base/text.h"
#include "formats/iceberg/table.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_of_version_3(const struct type *type)
{
    return type_is_in_nanos(type) || text_equal(type->name, "variant") || text_equal(type->name, "unknown") ||
           text_starts_with(type->name, "geometry") || text_starts_with(type->name, "geography");
}

static enum status check_field(const struct field *field, int64_t format_version, struct error *err)
{
    const struct type *type = &field->type;

    if (type->kind == TYPE_UNKNOWN && !is_of_version_3(type))
        return error_set(err, STATUS_INVALID, "column %s has type %s, which Iceberg does not have",
                         field->full_name, type->name);
    if (format_version < FIRST_VERSION_WITH_LINEAGE && (is_of_version_3(type) || field->initial_default))
        return error_set(err, STATUS_INVALID, "column %s: %s is not supported until v3; set format-version",
                         field->full_name, is_of_version_3(type) ? type->name : "an initial default");
    if (field->required && text_equal(type->name, "unknown"))
        return error_set(err, STATUS_INVALID, "column %s has type unknown, and so cannot be required",
                         field->full_name);
    return STATUS_OK;
}

/* Spec, "Identifier Field IDs". */
static bool can_be_identifier(const struct field *field)
{
    bool is_real = field->type.kind == TYPE_FLOAT || field->type.kind == TYPE_DOUBLE;

    return field->required && !field->repeated && !type_is_nested(&field->type) && !is_real;
}

static enum status check_identifiers(const struct schema *schema, struct error *err)
{
    const struct json *ids = json_get(schema->json, "identifier-field-ids");

    if (ids && json_kind(ids) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "identifier-field-ids must be a list");
    for (size_t i = 0; i < json_length(ids); i++) {
        int64_t id = -1;
        bool is_int = json_int64(json_at(ids, i), &id) && id == (int)id;
        const struct field *field = is_int ? schema_field(schema, (int)id) : NULL;

        if (!field || !can_be_identifier(field))
            return error_set(err, STATUS_INVALID,
                             "identifier field %lld must be a required column of a primitive type other than "
                             "float and double, in no list or map",
                             (long long)id);
    }
    return STATUS_OK;
}

enum status schema_accept(struct arena *arena, const struct json *json, int64_t format_version,
                          struct schema *schema, struct error *err)
{
    struct map *names = map_in(arena);

    if (json_kind(json) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "schema must be an object with a list of fields");
    if (schema_parse(arena, json, schema, err) != STATUS_OK)
        return error_recast(err, STATUS_INVALID, "schema");
    for (size_t i = 0; i < schema->all_count; i++) {
        const struct field *field = schema->all[i];

        if (map_get(names, bytes_of_text(field->full_name)))
            return error_set(err, STATUS_INVALID, "two columns have the name %s", field->full_name);
        map_put(arena, names, bytes_of_text(field->full_name), field);
        TRY(check_field(field, format_version, err));
    }
    return check_identifiers(schema, err);
}

struct copier {
    struct arena *arena;
    struct map *new_ids; /* by old id; NULL where ids are kept */
    int64_t last_id;
};

static void put_id(struct copier *copier, struct json *to, const struct json *from, const char *key)
{
    int64_t *ids = ARENA_ARRAY(copier->arena, int64_t, 2); /* the old id and the new */

    ids[0] = json_get_int64(from, key, -1);
    ids[1] = ids[0];
    if (copier->new_ids) {
        ids[1] = ++copier->last_id;
        map_put(copier->arena, copier->new_ids, bytes_of(ids, sizeof *ids), ids + 1);
    }
    json_put_int64(to, key, ids[1]);
}

/* As Java writes it. The parameters of the spatial types keep their letter case. */
static const char *spelling_of(struct arena *arena, const char *name)
{
    struct buffer *out = buffer_in(arena);

    if (text_starts_with(name, "geo"))
        return name;
    for (const char *at = name; *at; at++) {
        if (*at != ' ')
            buffer_printf(out, *at == ',' ? "%c " : "%c", tolower((unsigned char)*at));
    }
    return buffer_text(out);
}

static void put_type(struct copier *copier, struct json *to, const struct json *from, const char *key);

static void fill_struct(struct copier *copier, struct json *to, const struct json *from)
{
    static const char *const optional[] = {"doc", "initial-default", "write-default"};
    const struct json *fields = json_get(from, "fields");

    json_put_text(to, "type", "struct");
    struct json *copies = json_put_array(to, "fields");

    for (size_t i = 0; i < json_length(fields); i++)
        put_id(copier, json_put_object(copies, NULL), json_at(fields, i), "id");
    for (size_t i = 0; i < json_length(fields); i++) {
        const struct json *field = json_at(fields, i);
        struct json *copy = json_at(copies, i);

        json_put_copy(copy, "name", json_get(field, "name"));
        json_put_bool(copy, "required", json_is_true(json_get(field, "required")));
        put_type(copier, copy, field, "type");
        for (size_t k = 0; k < COUNT_OF(optional); k++) {
            if (json_get(field, optional[k]))
                json_put_copy(copy, optional[k], json_get(field, optional[k]));
        }
    }
}

static void put_type(struct copier *copier, struct json *to, const struct json *from, const char *key)
{
    const struct json *type = json_get(from, key);
    const char *kind = json_get_text(type, "type");

    if (json_text(type)) {
        json_put_text(to, key, spelling_of(copier->arena, json_text(type)));
    } else if (text_equal(kind, "struct")) {
        fill_struct(copier, json_put_object(to, key), type);
    } else if (text_equal(kind, "list")) {
        struct json *list = json_put_object(to, key);

        json_put_text(list, "type", kind);
        put_id(copier, list, type, "element-id");
        put_type(copier, list, type, "element");
        json_put_bool(list, "element-required", json_is_true(json_get(type, "element-required")));
    } else if (text_equal(kind, "map")) {
        struct json *map = json_put_object(to, key);

        json_put_text(map, "type", kind);
        put_id(copier, map, type, "key-id");
        put_id(copier, map, type, "value-id");
        put_type(copier, map, type, "key");
        put_type(copier, map, type, "value");
        json_put_bool(map, "value-required", json_is_true(json_get(type, "value-required")));
    } else {
        json_put_copy(to, key, type);
    }
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static struct json *copy(struct copier *copier, const struct json *json)
{
    const struct json *identifiers = json_get(json, "identifier-field-ids");
    struct json *schema = json_new_object(copier->arena);
    size_t count = json_length(identifiers);

    fill_struct(copier, schema, json);
    if (count == 0)
        return schema;
    struct json *list = json_put_array(schema, "identifier-field-ids");
    int64_t *ids = ARENA_ARRAY(copier->arena, int64_t, count);

    for (size_t i = 0; i < count; i++) {
        if (json_int64(json_at(identifiers, i), &ids[i]) && copier->new_ids)
            ids[i] = *(const int64_t *)map_get(copier->new_ids, bytes_of(&ids[i], sizeof ids[i]));
    }
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++)
        json_put_int64(list, NULL, ids[i]);
    return schema;
}

struct json *schema_copy(struct arena *arena, const struct json *json)
{
    return copy(&(struct copier){arena, NULL, 0}, json);
}

struct json *schema_copy_renumbered(struct arena *arena, const struct json *json)
{
    return copy(&(struct copier){arena, map_in(arena), 0}, json);
}
