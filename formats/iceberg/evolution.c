/* The updates of a table's schemas, partition specs and sort orders. The catalog assigns their ids: one that
 * the table already has keeps its id, whatever the client says. */
#include "formats/iceberg/edit.h"

#include "base/text.h"
#include "formats/iceberg/schema_copy.h"

#include <strings.h>

enum {
    LAST_ADDED = -1,
    UNSORTED_ID = 0,
};

static const struct {
    const char *list;
    const char *id;
    const char *current;
    const char *noun;
    const char *chosen; /* the member of the update that sets the current one */
    const char *removed;
    int64_t first_id;
} layouts[] = {
    [LAYOUT_SCHEMA] = {"schemas", "schema-id", "current-schema-id", "schema", "schema-id", "schema-ids", 0},
    [LAYOUT_SPEC] = {"partition-specs", "spec-id", "default-spec-id", "partition spec", "spec-id", "spec-ids",
                     0},
    [LAYOUT_ORDER] = {"sort-orders", "order-id", "default-sort-order-id", "sort order", "sort-order-id", NULL,
                      1},
};

static const struct json *find(struct edit *edit, enum layout layout, int64_t id)
{
    const struct json *list = edit_array(edit, layouts[layout].list);

    for (size_t i = 0; i < json_length(list); i++) {
        if (json_get_int64(json_at(list, i), layouts[layout].id, 0) == id)
            return json_at(list, i);
    }
    return NULL;
}

static int64_t current_id(const struct edit *edit, enum layout layout)
{
    return json_get_int64(edit->metadata, layouts[layout].current, -1);
}

static const struct json *current_of(struct edit *edit, enum layout layout)
{
    return find(edit, layout, current_id(edit, layout));
}

static bool same_fields(const struct json *a, const struct json *b)
{
    static const char *const keys[] = {"source-id", "transform", "name", "direction", "null-order"};
    bool same = json_length(a) == json_length(b);

    for (size_t i = 0; same && i < json_length(a); i++) {
        for (size_t k = 0; k < COUNT_OF(keys); k++)
            same &= json_equal(json_get(json_at(a, i), keys[k]), json_get(json_at(b, i), keys[k]));
    }
    return same;
}

static bool is_same(struct edit *edit, enum layout layout, const struct json *known, const struct json *added)
{
    if (layout == LAYOUT_SCHEMA)
        return json_equal(schema_copy(edit->arena, known), added);
    return same_fields(json_get(known, "fields"), json_get(added, "fields"));
}

/* Returns false where the table already has an equal one. */
static bool add(struct edit *edit, enum layout layout, struct json *added)
{
    struct json *list = edit_array(edit, layouts[layout].list);
    int64_t id = layouts[layout].first_id;

    edit->layout_changed = true;
    for (size_t i = 0; i < json_length(list); i++) {
        const struct json *known = json_at(list, i);

        edit->last_added[layout] = json_get_int64(known, layouts[layout].id, 0);
        if (is_same(edit, layout, known, added))
            return false;
        id = MAX(id, MIN(edit->last_added[layout], INT32_MAX) + 1);
    }
    if (layout == LAYOUT_ORDER && json_length(json_get(added, "fields")) == 0)
        id = UNSORTED_ID;
    edit->last_added[layout] = id;
    json_put_int64(added, layouts[layout].id, id);
    json_put_copy(list, NULL, added);
    return true;
}

static enum status unknown_id(enum layout layout, int64_t id, struct error *err)
{
    return error_set(err, STATUS_INVALID, "the table has no %s %lld", layouts[layout].noun, (long long)id);
}

/* The id may be one that a later update adds, so edit_finish_layout checks it. */
static enum status choose(struct edit *edit, enum layout layout, const struct json *step, struct error *err)
{
    int64_t id;

    if (!json_int64(json_get(step, layouts[layout].chosen), &id))
        return error_set(err, STATUS_INVALID, "%s must be an integer", layouts[layout].chosen);
    if (id == LAST_ADDED && (id = edit->last_added[layout]) < 0)
        return error_set(err, STATUS_INVALID,
                         "-1 stands for the last %s that the commit adds, and it adds none",
                         layouts[layout].noun);
    json_put_int64(edit->metadata, layouts[layout].current, id);
    edit->layout_changed = true;
    return STATUS_OK;
}

struct identity {
    const char *key;
    int64_t id;
};

static bool has_identity(const struct json *element, const void *context)
{
    const struct identity *identity = context;

    return json_get_int64(element, identity->key, 0) == identity->id;
}

static enum status remove_unused(struct edit *edit, enum layout layout, const struct json *step,
                                 struct error *err)
{
    const struct json *ids = json_get(step, layouts[layout].removed);

    if (json_kind(ids) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "%s must be a list", layouts[layout].removed);
    for (size_t i = 0; i < json_length(ids); i++) {
        struct identity identity = {layouts[layout].id, 0};

        if (!json_int64(json_at(ids, i), &identity.id))
            return error_set(err, STATUS_INVALID, "%s must hold integers", layouts[layout].removed);
        if (identity.id == current_id(edit, layout))
            return error_set(err, STATUS_INVALID, "%s %lld is in use, and cannot be removed",
                             layouts[layout].noun, (long long)identity.id);
        json_remove_if(edit_array(edit, layouts[layout].list), has_identity, &identity);
    }
    return STATUS_OK;
}

static enum status schema_by_id(struct edit *edit, int64_t id, struct schema *schema, struct error *err)
{
    const struct json *json = find(edit, LAYOUT_SCHEMA, id);

    return json ? schema_parse(edit->arena, json, schema, err) : unknown_id(LAYOUT_SCHEMA, id, err);
}

static bool takes_width(const char *transform)
{
    return strncasecmp(transform, "bucket[", strlen("bucket[")) == 0 ||
           strncasecmp(transform, "truncate[", strlen("truncate[")) == 0;
}

/* A transform that Sinter does not know may be one of a later release of Iceberg, which readers must
 * tolerate. */
static enum status check_sources(const struct schema *schema, enum layout layout, const struct json *fields,
                                 struct error *err)
{
    for (size_t i = 0; i < json_length(fields); i++) {
        const char *name = json_get_text(json_at(fields, i), "transform");
        int id = -1;

        if (!name || !json_get_id(json_at(fields, i), "source-id", &id))
            return error_set(err, STATUS_INVALID, "each field of a %s needs a source-id and a transform",
                             layouts[layout].noun);
        struct transform transform = transform_parse(name);
        const struct field *source = schema_field(schema, id);

        if (transform.kind == TRANSFORM_UNKNOWN && takes_width(name))
            return error_set(err, STATUS_INVALID, "transform %.80s needs a positive int in its brackets",
                             name);
        if (transform.kind == TRANSFORM_VOID)
            continue;
        if (!source)
            return error_set(err, STATUS_INVALID, "the %s uses column %d, which the schema does not have",
                             layouts[layout].noun, id);

        bool can_be_source = !type_is_nested(&source->type) && !(source->repeated && layout == LAYOUT_SPEC);
        bool applies =
            transform.kind == TRANSFORM_UNKNOWN || transform_result_type(&transform, &source->type);

        if (!can_be_source || !applies)
            return error_set(err, STATUS_INVALID, "a %s cannot apply %s to column %s, of type %s%s",
                             layouts[layout].noun, name, source->full_name, source->type.name,
                             source->repeated ? " and inside a list or map" : "");
    }
    return STATUS_OK;
}

static enum status check_against(struct edit *edit, int64_t schema_id, enum layout layout,
                                 const struct json *fields, struct error *err)
{
    struct schema schema;

    TRY(schema_by_id(edit, schema_id, &schema, err));
    return check_sources(&schema, layout, fields, err);
}

/* A copy that has only the given one's fields. They must fit the current schema, or the one that the commit
 * has just added: DuckDB makes that one current only in its last update. */
static enum status accept_fields(struct edit *edit, enum layout layout, const struct json *given,
                                 struct json **copy, struct error *err)
{
    const struct json *fields = json_get(given, "fields");
    int64_t added_id = edit->last_added[LAYOUT_SCHEMA];

    if (json_kind(fields) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "a %s needs a list of fields", layouts[layout].noun);
    *copy = json_new_object(edit->arena);
    json_put_copy(*copy, "fields", fields);
    if (added_id >= 0 && check_against(edit, added_id, layout, fields, &(struct error){0}) == STATUS_OK)
        return STATUS_OK;
    return check_against(edit, current_id(edit, LAYOUT_SCHEMA), layout, fields, err);
}

enum status edit_add_schema(struct edit *edit, const struct json *step, struct error *err)
{
    struct schema schema;
    int last_id = 0;

    TRY(schema_accept(edit->arena, json_get(step, "schema"), edit_format_version(edit), &schema, err));
    json_get_id(step, "last-column-id", &last_id);
    for (size_t i = 0; i < schema.all_count; i++)
        last_id = MAX(last_id, schema.all[i]->id);
    edit_raise_counter(edit, "last-column-id", last_id);
    add(edit, LAYOUT_SCHEMA, schema_copy(edit->arena, schema.json));
    return STATUS_OK;
}

/* The id under which an earlier spec has the same values, or else `fallback`. */
static int64_t earlier_field_id(struct edit *edit, const struct json *field, int64_t fallback)
{
    const struct json *specs = edit_array(edit, "partition-specs");

    for (size_t i = 0; i < json_length(specs); i++) {
        const struct json *fields = json_get(json_at(specs, i), "fields");

        for (size_t k = 0; k < json_length(fields); k++) {
            if (json_equal(json_get(json_at(fields, k), "source-id"), json_get(field, "source-id")) &&
                json_equal(json_get(json_at(fields, k), "transform"), json_get(field, "transform")))
                return json_get_int64(json_at(fields, k), "field-id", fallback);
        }
    }
    return fallback;
}

static enum status check_partition_field(const struct json *fields, size_t index, struct error *err)
{
    const struct json *field = json_at(fields, index);
    const char *name = json_get_text(field, "name");
    int id;

    if (!name || !*name || !json_get_id(field, "field-id", &id))
        return error_set(err, STATUS_INVALID,
                         "each partition field needs a name, and an int as its field-id");
    for (size_t i = 0; i < index; i++) {
        if (text_equal(json_get_text(json_at(fields, i), "name"), name) ||
            json_get_int64(json_at(fields, i), "field-id", -1) == id)
            return error_set(err, STATUS_INVALID, "partition field %s has the name or the id of another",
                             name);
    }
    return STATUS_OK;
}

enum status edit_add_spec(struct edit *edit, const struct json *step, struct error *err)
{
    int64_t last_id = json_get_int64(edit->metadata, "last-partition-id", FIRST_PARTITION_FIELD_ID - 1);
    bool by_position = edit_format_version(edit) == 1;
    struct json *spec;

    TRY(accept_fields(edit, LAYOUT_SPEC, json_get(step, "spec"), &spec, err));
    const struct json *fields = json_get(spec, "fields");

    for (size_t i = 0; i < json_length(fields); i++) {
        struct json *field = json_at(fields, i);
        int64_t positional_id = FIRST_PARTITION_FIELD_ID + (int64_t)i;

        if (!json_get(field, "field-id")) {
            int64_t next_id = MIN(last_id, INT32_MAX) + 1;

            json_put_int64(field, "field-id",
                           by_position ? positional_id : earlier_field_id(edit, field, next_id));
        }
        TRY(check_partition_field(fields, i, err));
        if (by_position && json_get_int64(field, "field-id", -1) != positional_id)
            return error_set(err, STATUS_INVALID,
                             "in format version 1 a spec's fields are numbered in order, from 1000");
        last_id = MAX(last_id, json_get_int64(field, "field-id", -1));
    }
    if (add(edit, LAYOUT_SPEC, spec))
        edit_raise_counter(edit, "last-partition-id", last_id);
    return STATUS_OK;
}

enum status edit_add_order(struct edit *edit, const struct json *step, struct error *err)
{
    static const char *const directions[] = {"asc", "desc", NULL};
    static const char *const null_orders[] = {"nulls-first", "nulls-last", NULL};
    struct json *order;

    TRY(accept_fields(edit, LAYOUT_ORDER, json_get(step, "sort-order"), &order, err));
    for (size_t i = 0; i < json_length(json_get(order, "fields")); i++) {
        const struct json *field = json_at(json_get(order, "fields"), i);
        const char *direction = json_get_text(field, "direction"),
                   *nulls = json_get_text(field, "null-order");

        TRY(text_check_word("direction", direction ? direction : "", directions, err));
        TRY(text_check_word("null-order", nulls ? nulls : "", null_orders, err));
    }
    add(edit, LAYOUT_ORDER, order);
    return STATUS_OK;
}

enum status edit_set_schema(struct edit *edit, const struct json *step, struct error *err)
{
    return choose(edit, LAYOUT_SCHEMA, step, err);
}

enum status edit_set_spec(struct edit *edit, const struct json *step, struct error *err)
{
    return choose(edit, LAYOUT_SPEC, step, err);
}

enum status edit_set_order(struct edit *edit, const struct json *step, struct error *err)
{
    return choose(edit, LAYOUT_ORDER, step, err);
}

enum status edit_remove_schemas(struct edit *edit, const struct json *step, struct error *err)
{
    return remove_unused(edit, LAYOUT_SCHEMA, step, err);
}

enum status edit_remove_specs(struct edit *edit, const struct json *step, struct error *err)
{
    return remove_unused(edit, LAYOUT_SPEC, step, err);
}

/* Starts a list with the one member that older metadata has in its place. */
static void begin_list(struct edit *edit, enum layout layout, struct json *only, int64_t id)
{
    if (json_get(edit->metadata, layouts[layout].list))
        return;
    json_put_int64(only, layouts[layout].id, id);
    json_put_copy(edit_array(edit, layouts[layout].list), NULL, only);
    json_put_int64(edit->metadata, layouts[layout].current, id);
}

void edit_complete_layout(struct edit *edit)
{
    const struct table *base = edit->base;

    /* As in Java, a new table has id 0 of each list as its current one until an update chooses another. */
    for (enum layout layout = 0; !base && layout < LAYOUT_COUNT; layout++)
        json_put_int64(edit->metadata, layouts[layout].current, 0);
    if (!base || base->format_version > 1)
        return;
    struct json *spec = json_new_object(edit->arena), *order = json_new_object(edit->arena);

    json_put_copy(spec, "fields", json_get(base->json, "partition-spec"));
    json_put_array(order, "fields");
    begin_list(edit, LAYOUT_SCHEMA, json_copy(edit->arena, base->schema->json), base->schema->id);
    begin_list(edit, LAYOUT_SPEC, spec, 0);
    begin_list(edit, LAYOUT_ORDER, order, UNSORTED_ID);
    edit_raise_counter(edit, "last-partition-id", FIRST_PARTITION_FIELD_ID - 1);
    for (size_t i = 0; i < base->spec_count; i++) {
        const struct json *fields = json_get(json_at(edit_array(edit, "partition-specs"), i), "fields");

        for (size_t k = 0; k < base->specs[i].field_count; k++) {
            json_put_int64(json_at(fields, k), "field-id", base->specs[i].fields[k].id);
            edit_raise_counter(edit, "last-partition-id", base->specs[i].fields[k].id);
        }
    }
}

/* A partition field of any spec that has the name of a column other than its source, or NULL. Java cannot
 * load a table with one, unless the source has been dropped. */
static const char *clashing_name(const struct schema *schema, const struct json *specs)
{
    for (size_t i = 0; i < json_length(specs); i++) {
        const struct json *fields = json_get(json_at(specs, i), "fields");

        for (size_t k = 0; k < json_length(fields); k++) {
            const char *name = json_get_text(json_at(fields, k), "name");
            const struct field *column = name ? schema_field_named(schema, name) : NULL;
            int id;

            if (!column || !text_equal(column->full_name, name))
                continue;
            if (json_get_id(json_at(fields, k), "source-id", &id) && id != column->id &&
                schema_field(schema, id))
                return name;
        }
    }
    return NULL;
}

static enum status check_names(struct edit *edit, const struct schema *schema, struct error *err)
{
    const struct table *base = edit->base;
    const char *name = clashing_name(schema, edit_array(edit, "partition-specs"));

    /* A clash that the table already had does not stop the commit. */
    if (!name ||
        (base && text_equal(name, clashing_name(base->schema, json_get(base->json, "partition-specs")))))
        return STATUS_OK;
    return error_set(
        err, STATUS_INVALID,
        "partition field %.200s would have the name of a column that is not its source; choose another name",
        name);
}

enum status edit_finish_layout(struct edit *edit, struct error *err)
{
    struct schema schema;

    if (edit->base && !edit->layout_changed)
        return STATUS_OK;
    TRY(schema_by_id(edit, current_id(edit, LAYOUT_SCHEMA), &schema, err));
    for (enum layout layout = LAYOUT_SPEC; layout < LAYOUT_COUNT; layout++) {
        if (!current_of(edit, layout))
            return unknown_id(layout, current_id(edit, layout), err);
        TRY(check_sources(&schema, layout, json_get(current_of(edit, layout), "fields"), err));
    }
    TRY(check_names(edit, &schema, err));
    if (edit_format_version(edit) == 1) {
        json_put_copy(edit->metadata, "schema", schema.json);
        json_put_copy(edit->metadata, "partition-spec", json_get(current_of(edit, LAYOUT_SPEC), "fields"));
    }
    return STATUS_OK;
}
