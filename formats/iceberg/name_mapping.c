#include "formats/iceberg/name_mapping.h"

#include "base/text.h"

#include <strings.h>

/* From here on the ids are for metadata columns (spec, "Reserved Field IDs"). */
#define FIRST_RESERVED_FIELD_ID (INT32_MAX - 199)

enum status name_mapping_parse(struct arena *arena, const char *text, const struct json **mapping,
                               struct error *err)
{
    struct json *parsed = NULL;

    TRY(json_parse(arena, bytes_of_text(text), METADATA_JSON_DEPTH, &parsed, err));
    if (json_kind(parsed) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "it is not a JSON array");
    *mapping = parsed;
    return STATUS_OK;
}

static bool has_any_id(const struct parquet_node *group)
{
    for (size_t i = 0; i < group->child_count; i++) {
        if (group->children[i].field_id != PARQUET_NO_ID || has_any_id(&group->children[i]))
            return true;
    }
    return false;
}

const struct json *name_mapping_by_position(struct arena *arena, const struct parquet_node *root)
{
    if (has_any_id(root))
        return NULL;
    struct json *mapping = json_new_array(arena);
    struct map *seen = map_in(arena);

    for (size_t i = 0; i < root->child_count; i++) {
        const char *name = root->children[i].name;
        struct json *entry = json_put_object(mapping, NULL);

        if (map_find(seen, bytes_of_text(name)))
            return NULL;
        map_put(arena, seen, bytes_of_text(name), entry);
        json_put_int64(entry, "field-id", (int64_t)i + 1);
        json_put_text(json_put_array(entry, "names"), NULL, name);
    }
    return mapping;
}

static int64_t id_of(const struct json *entry)
{
    return json_get_int64(entry, "field-id", PARQUET_NO_ID);
}

static const struct json *entry_of(const struct json *mapping, const struct field *field)
{
    for (size_t i = 0; i < json_length(mapping); i++) {
        if (id_of(json_at(mapping, i)) == field->id)
            return json_at(mapping, i);
    }
    return NULL;
}

typedef int name_comparer(const char *a, const char *b);

/* The entry's spelling of the name, or NULL. */
static const char *find_name(const struct json *entry, const char *name, name_comparer *compare)
{
    const struct json *names = json_get(entry, "names");

    for (size_t i = 0; i < json_length(names); i++) {
        const char *candidate = json_text(json_at(names, i));

        if (candidate && compare(candidate, name) == 0)
            return candidate;
    }
    return NULL;
}

static const struct json *entry_named(const struct json *mapping, const char *name, name_comparer *compare)
{
    for (size_t i = 0; i < json_length(mapping); i++) {
        if (find_name(json_at(mapping, i), name, compare))
            return json_at(mapping, i);
    }
    return NULL;
}

const struct json *name_mapping_inside(const struct json *mapping, const struct field *field)
{
    return json_get(entry_of(mapping, field), "fields");
}

/* Whether the mapping leads to the field by its name and those of the structs around it. */
static bool maps_by_name(const struct type *type, const struct json *mapping, int field_id)
{
    for (const struct field *field = type->fields; field < type->fields + type->field_count; field++) {
        bool contains_it = field->type.kind == TYPE_STRUCT &&
                           maps_by_name(&field->type, name_mapping_inside(mapping, field), field_id);

        if (field->id == field_id || contains_it)
            return id_of(entry_named(mapping, field->name, strcmp)) == field->id;
    }
    return false;
}

bool name_mapping_keeps_names(const struct table *table, const struct json *mapping, int field_id)
{
    for (const struct schema *schema = table->schemas; schema < table->schemas + table->schema_count;
         schema++) {
        if (schema_field(schema, field_id) && !maps_by_name(&schema->root, mapping, field_id))
            return false;
    }
    return true;
}

int64_t name_mapping_field_id(const struct json *mapping, const struct parquet_node *column)
{
    if (column->field_id != PARQUET_NO_ID)
        return column->field_id;
    return id_of(entry_named(mapping, column->name, strcmp));
}

const struct parquet_node *group_child_by_id(const struct parquet_node *group, const struct field *field)
{
    for (size_t i = 0; group && i < group->child_count; i++) {
        if (group->children[i].field_id == field->id)
            return &group->children[i];
    }
    return NULL;
}

const struct parquet_node *group_child_by_name(const struct parquet_node *group, const struct json *mapping,
                                               const struct field *field)
{
    const struct json *entry = entry_of(mapping, field);

    for (size_t i = 0; group && i < group->child_count; i++) {
        const struct parquet_node *child = &group->children[i];

        if (child->field_id == PARQUET_NO_ID && find_name(entry, child->name, strcmp))
            return child;
    }
    return NULL;
}

struct search {
    struct arena *arena;
    const struct table *table;
    bool has_mapping;
};

static bool is_dropped(const struct table *table, int64_t id)
{
    return id >= 0 && id <= MIN(json_get_int64(table->json, "last-column-id", 0), INT32_MAX) &&
           !schema_field(table->schema, (int)id);
}

bool column_id_is_foreign(const struct table *table, int64_t id)
{
    return id > json_get_int64(table->json, "last-column-id", INT32_MAX) && id < FIRST_RESERVED_FIELD_ID;
}

/* The field that had exactly this dotted name most recently, or NULL. */
static const struct field *last_field_named(const struct table *table, const char *path)
{
    const struct field *current = schema_field_named(table->schema, path);

    if (current)
        return text_equal(current->full_name, path) ? current : NULL;
    for (size_t i = table->schema_count; i-- > 0;) {
        const struct field *field = schema_field_named(&table->schemas[i], path);

        if (field && text_equal(field->full_name, path))
            return field;
    }
    return NULL;
}

/* For a column without an id that no field reads. `path` ends with its name. */
static const char *explain(const struct search *search, const struct json *mapping, const char *name,
                           const char *path)
{
    const struct json *entry = entry_named(mapping, name, strcmp);
    const char *other_case = find_name(entry_named(mapping, name, strcasecmp), name, strcasecmp);
    const struct field *namesake = last_field_named(search->table, path);
    const char *problem = "does not name it";

    if (entry && (id_of(entry) == PARQUET_NO_ID || is_dropped(search->table, id_of(entry))))
        return NULL;
    if (search->has_mapping && !other_case && namesake && is_dropped(search->table, namesake->id))
        return NULL;
    if (!search->has_mapping)
        problem = "is not set";
    else if (entry)
        problem = arena_printf(search->arena, "gives it the id %lld, under which it is not read",
                               (long long)id_of(entry));
    else if (other_case)
        problem = arena_printf(search->arena, "spells it %s", other_case);
    return arena_printf(search->arena, "its column %s has no field id, and " NAME_MAPPING_PROPERTY " %s",
                        path, problem);
}

static const char *search_node(const struct search *search, const struct type *type,
                               const struct parquet_node *node, const struct json *mapping, const char *path);

static const char *search_struct(const struct search *search, const struct type *type,
                                 const struct parquet_node *group, const struct json *mapping,
                                 const char *path)
{
    const struct field **readers = ARENA_ARRAY(search->arena, const struct field *, group->child_count);
    const char *problem = NULL;

    for (const struct field *field = type->fields; field < type->fields + type->field_count; field++) {
        const struct parquet_node *child = group_child_by_id(group, field);

        if (!child)
            child = group_child_by_name(group, mapping, field);
        if (child)
            readers[child - group->children] = field;
    }
    for (size_t i = 0; !problem && i < group->child_count; i++) {
        const struct parquet_node *child = &group->children[i];
        const char *inner = arena_printf(search->arena, "%s%s%s", path, *path ? "." : "", child->name);

        if (readers[i])
            problem = search_node(search, &readers[i]->type, child, name_mapping_inside(mapping, readers[i]),
                                  inner);
        else if (child->field_id == PARQUET_NO_ID && child->meaning != MEANS_NULL)
            problem = explain(search, mapping, child->name, inner);
        else if (column_id_is_foreign(search->table, child->field_id))
            problem = arena_printf(search->arena,
                                   "its column %s has the field id %lld, which the table has never had",
                                   inner, (long long)child->field_id);
    }
    return problem;
}

/* Elements, keys and values are read by their place. A node of another shape than its type is the reader's to
 * refuse. */
static const char *search_node(const struct search *search, const struct type *type,
                               const struct parquet_node *node, const struct json *mapping, const char *path)
{
    const char *problem = NULL;

    if (type->kind == TYPE_STRUCT)
        return node->meaning == MEANS_NOTHING ? search_struct(search, type, node, mapping, path) : NULL;
    if (node->child_count != 1 || node->children[0].child_count != type->field_count)
        return NULL;
    for (size_t i = 0; !problem && i < type->field_count; i++) {
        const struct field *part = &type->fields[i];

        problem = search_node(search, &part->type, &node->children[0].children[i],
                              name_mapping_inside(mapping, part),
                              arena_printf(search->arena, "%s.%s", path, part->name));
    }
    return problem;
}

const char *name_mapping_find_unread(struct arena *arena, const struct table *table,
                                     const struct json *mapping, const struct parquet_node *root)
{
    return search_struct(&(struct search){arena, table, mapping != NULL}, &table->schema->root, root, mapping,
                         "");
}

const char *name_mapping_find_misplaced(struct arena *arena, const struct table *table,
                                        const struct json *mapping, const struct parquet_node *root)
{
    for (size_t i = 0; i < root->child_count; i++) {
        const char *name = root->children[i].name;
        const struct field *namesake = last_field_named(table, name);

        if (!namesake || (size_t)namesake->id != i + 1 || !text_equal(namesake->name, name))
            return arena_printf(
                arena,
                "its column %s has no field id, and " NAME_MAPPING_PROPERTY
                " is not set; its position gives it the id %zu, which does not have that name",
                name, i + 1);
    }
    return search_struct(&(struct search){arena, table, false}, &table->schema->root, root, mapping, "");
}
