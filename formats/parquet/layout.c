#include "formats/parquet/layout.h"

#include "formats/parquet/values.h"

enum {
    MAX_DECIMAL_BYTES = 16
};

static bool may_be_undefined(const struct parquet_node *node)
{
    return node->optional || node->repeated;
}

static void add_columns(struct arena *arena, struct parquet_layout *layout, struct parquet_node *group,
                        const struct parquet_column *outer)
{
    for (struct parquet_node *node = group->children; node < group->children + group->child_count; node++) {
        struct parquet_column column = {
            .node = node,
            .path = ARENA_ARRAY(arena, const char *, outer->depth + 1),
            .depth = outer->depth + 1,
            .width = parquet_width(node),
            .max_repetition = outer->max_repetition + node->repeated,
            .max_definition = outer->max_definition + may_be_undefined(node),
        };

        for (size_t i = 0; i < column.depth; i++)
            column.path[i] = i < outer->depth ? outer->path[i] : node->name;
        node->leaf = layout->column_count;
        if (node->physical == PARQUET_GROUP)
            add_columns(arena, layout, node, &column);
        else
            *ARENA_PUSH(arena, layout->columns, layout->column_count) = column;
    }
}

struct parquet_layout parquet_layout_of(struct arena *arena, struct parquet_node *root)
{
    struct parquet_layout layout = {.root = root};

    add_columns(arena, &layout, root, &(struct parquet_column){0});
    return layout;
}

static bool holds_decimal(const struct parquet_node *wanted, const struct parquet_node *stored)
{
    bool is_integer = stored->physical == PARQUET_INT32 || stored->physical == PARQUET_INT64;
    bool is_short_fixed =
        stored->physical == PARQUET_FIXED && stored->length > 0 && stored->length <= MAX_DECIMAL_BYTES;

    if (!is_integer && !is_short_fixed)
        return false;
    return stored->meaning == MEANS_DECIMAL && stored->scale == wanted->scale &&
           stored->precision <= wanted->precision;
}

static bool holds_values(const struct parquet_node *wanted, const struct parquet_node *stored)
{
    bool bare = parquet_is_opaque(stored);

    if (wanted->meaning == MEANS_DECIMAL)
        return holds_decimal(wanted, stored);
    if (wanted->physical == PARQUET_FLOAT && stored->meaning == MEANS_FLOAT16)
        return true;
    if (wanted->physical == PARQUET_FIXED && stored->physical == PARQUET_BYTE_ARRAY)
        return bare && wanted->meaning == MEANS_NOTHING;
    if (stored->physical != wanted->physical || parquet_width(stored) != parquet_width(wanted))
        return false;
    if (wanted->physical == PARQUET_BYTE_ARRAY)
        return bare || stored->meaning == MEANS_TEXT;
    if (stored->meaning == MEANS_INTEGER)
        return wanted->meaning == MEANS_NOTHING;
    if (stored->meaning == MEANS_TIME || stored->meaning == MEANS_TIMESTAMP)
        return stored->meaning == wanted->meaning && stored->in_nanos == wanted->in_nanos &&
               !stored->in_millis;
    if (wanted->meaning == MEANS_NOTHING || wanted->meaning == MEANS_UUID)
        return bare || stored->meaning == MEANS_UUID;
    return stored->meaning == wanted->meaning;
}

/* The repeated level of a list or map has no id, and says nothing by its annotation. */
static const struct parquet_node *counterpart(const struct parquet_node *group,
                                              const struct parquet_node *wanted, size_t place)
{
    for (size_t i = 0; i < group->child_count; i++) {
        const struct parquet_node *child = &group->children[(place + i) % group->child_count];

        if (!wanted->repeated && child->field_id == wanted->field_id)
            return child;
        if (wanted->repeated && group->child_count == 1 && child->child_count == wanted->child_count)
            return child;
    }
    return NULL;
}

static bool is_alike(const struct parquet_node *wanted, const struct parquet_node *stored)
{
    if (stored->repeated != wanted->repeated || stored->is_disputed)
        return false;
    if (wanted->physical != PARQUET_GROUP)
        return holds_values(wanted, stored);
    return stored->physical == PARQUET_GROUP && (wanted->repeated || stored->meaning == wanted->meaning);
}

struct matcher {
    struct arena *arena;
    const struct parquet_layout *layout;
    struct column_match *matches;
};

/* The levels on the way to a node. */
struct levels {
    const uint32_t *definitions;
    uint32_t stored, wanted;
    bool differ;
};

static struct levels descend(struct arena *arena, struct levels outer, const struct parquet_node *wanted,
                             const struct parquet_node *stored)
{
    uint32_t *definitions = ARENA_ARRAY(arena, uint32_t, outer.stored + 2);
    struct levels inner = {definitions, outer.stored + may_be_undefined(stored),
                           outer.wanted + may_be_undefined(wanted),
                           outer.differ || stored->optional != wanted->optional};

    for (uint32_t level = 0; level < outer.stored; level++)
        definitions[level] = outer.definitions[level];
    definitions[outer.stored] = may_be_undefined(wanted) ? outer.wanted : FORBIDDEN_NULL;
    definitions[inner.stored] = inner.wanted;
    return inner;
}

static enum status match_group(const struct matcher *matcher, const struct parquet_node *wanted_group,
                               const struct parquet_node *stored_group, struct levels outer,
                               struct error *err)
{
    for (size_t i = 0; i < wanted_group->child_count; i++) {
        const struct parquet_node *wanted = &wanted_group->children[i];
        const struct parquet_node *stored = counterpart(stored_group, wanted, i);

        if (!stored && matcher->layout->columns[wanted->leaf].numbering)
            continue;

        const char *name = wanted->repeated ? wanted_group->name : wanted->name;

        if (!stored)
            return error_set(err, STATUS_UNSUPPORTED, "it has no column with the field id of %s", name);
        if (!is_alike(wanted, stored))
            return error_set(err, STATUS_UNSUPPORTED,
                             "it stores column %s in another form than the table's schema says", name);
        struct levels levels = descend(matcher->arena, outer, wanted, stored);

        if (wanted->physical == PARQUET_GROUP)
            TRY(match_group(matcher, wanted, stored, levels, err));
        else
            matcher->matches[wanted->leaf] = (struct column_match){true,
                                                                   stored->leaf,
                                                                   stored->physical,
                                                                   parquet_width(stored),
                                                                   levels.stored,
                                                                   levels.differ ? levels.definitions : NULL,
                                                                   parquet_is_wide_unsigned(stored)};
    }
    return STATUS_OK;
}

enum status parquet_match(struct arena *arena, const struct parquet_layout *layout,
                          const struct parquet_node *stored, const struct column_match **matches,
                          struct error *err)
{
    struct matcher matcher = {arena, layout, ARENA_ARRAY(arena, struct column_match, layout->column_count)};

    *matches = matcher.matches;
    return match_group(&matcher, layout->root, stored, (struct levels){0}, err);
}
