#include "engine/scan/input_encodings.h"

#include "formats/iceberg/name_mapping.h"
#include "formats/parquet/encoders.h"

struct column_encodings {
    int field_id;
    unsigned encodings;
};

struct noting {
    struct arena *arena;
    struct map *by_field_id;
    const struct parquet_footer *footer;
};

static struct column_encodings *find_column(const struct map *by_field_id, int field_id)
{
    return map_get(by_field_id, bytes_of(&field_id, sizeof field_id));
}

static unsigned encodings_of_leaf(const struct parquet_footer *footer, size_t leaf)
{
    unsigned encodings = 0;

    for (size_t i = 0; i < footer->row_group_count; i++)
        encodings |= footer->row_groups[i].chunks[leaf].encodings;
    return encodings & ADVANCED_ENCODINGS;
}

static void note_leaf(const struct noting *noting, int field_id, size_t leaf)
{
    unsigned encodings = encodings_of_leaf(noting->footer, leaf);

    if (!encodings)
        return;
    struct column_encodings *column = find_column(noting->by_field_id, field_id);

    if (!column) {
        column = ARENA_NEW(noting->arena, struct column_encodings);
        column->field_id = field_id;
        map_put(noting->arena, noting->by_field_id, bytes_of(&column->field_id, sizeof field_id), column);
    }
    column->encodings |= encodings;
}

/* `name` is the one that a name mapping has for the node, whatever the file calls it. */
static void note_node(const struct noting *noting, const struct parquet_node *node, const char *name,
                      const struct json *mapping)
{
    struct parquet_node named = {.name = name, .field_id = node->field_id};
    struct field field = {.id = (int)name_mapping_field_id(mapping, &named)};
    const struct parquet_node *first = node->children;

    if (node->physical != PARQUET_GROUP) {
        note_leaf(noting, field.id, node->leaf);
        return;
    }
    mapping = name_mapping_inside(mapping, &field);
    if (node->meaning == MEANS_LIST && node->child_count == 1) {
        note_node(noting, first->child_count == 1 ? first->children : first, "element", mapping);
    } else if (node->meaning == MEANS_MAP && node->child_count == 1 && first->child_count == 2) {
        note_node(noting, &first->children[0], "key", mapping);
        note_node(noting, &first->children[1], "value", mapping);
    } else {
        for (size_t i = 0; i < node->child_count; i++)
            note_node(noting, &node->children[i], node->children[i].name, mapping);
    }
}

void input_encodings_add(struct arena *arena, struct input_encodings *encodings,
                         const struct json *name_mapping, const struct parquet_footer *footer)
{
    const struct parquet_node *root = &footer->root;
    unsigned in_file = 0;

    for (size_t leaf = 0; leaf < footer->leaf_count; leaf++)
        in_file |= encodings_of_leaf(footer, leaf);
    if (!in_file)
        return;
    if (!encodings->by_field_id)
        encodings->by_field_id = map_in(arena);
    struct noting noting = {arena, encodings->by_field_id, footer};

    for (const struct parquet_node *node = root->children; node < root->children + root->child_count; node++)
        note_node(&noting, node, node->name, node->field_id == PARQUET_NO_ID ? name_mapping : NULL);
}

/* Writers leave row lineage out of new files, so it has no encoding of its own to go by. Stored plain, the
 * row ids alone would be several times as large as columns of deltas. */
static void allow_deltas_for_lineage(struct parquet_layout *layout)
{
    unsigned in_table = 0;

    for (size_t i = 0; i < layout->column_count; i++)
        in_table |= layout->columns[i].encodings;
    for (size_t i = 0; i < layout->column_count; i++) {
        if (layout->columns[i].numbering)
            layout->columns[i].encodings |= in_table & encoding_bit(ENCODING_DELTA);
    }
}

static void allow(struct parquet_column *column, unsigned encodings)
{
    column->encodings |= encodings & parquet_advanced_encodings(column->node->physical);
}

void input_encodings_allow(const struct input_encodings *encodings, struct parquet_layout *layout)
{
    for (size_t i = 0; encodings->by_field_id && i < layout->column_count; i++) {
        struct parquet_column *column = &layout->columns[i];
        const struct column_encodings *noted = find_column(encodings->by_field_id, column->node->field_id);

        if (noted)
            allow(column, noted->encodings);
    }
    allow_deltas_for_lineage(layout);
}

void input_encodings_allow_groups(const struct source_group *const *groups, size_t count,
                                  struct parquet_layout *layout)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < layout->column_count; j++) {
            if (groups[i]->chunks[j].encodings & ADVANCED_ENCODINGS)
                allow(&layout->columns[j], groups[i]->chunks[j].encodings);
        }
    }
    allow_deltas_for_lineage(layout);
}
