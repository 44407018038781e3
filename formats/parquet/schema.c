#include "formats/parquet/schema.h"

#include "base/text.h"
#include "formats/parquet/thrift_ids.h"

enum {
    MAX_NESTING = 200
};

/* The table is indexed by parquet.thrift's ConvertedType. */
static void apply_converted_type(struct parquet_node *node, int converted)
{
    static const enum parquet_meaning meanings[] = {
        MEANS_TEXT,      MEANS_MAP,     MEANS_MAP_ENTRY, MEANS_LIST,    MEANS_TEXT,
        MEANS_DECIMAL,   MEANS_DATE,    MEANS_TIME,      MEANS_TIME,    MEANS_TIMESTAMP,
        MEANS_TIMESTAMP, MEANS_INTEGER, MEANS_INTEGER,   MEANS_INTEGER, MEANS_INTEGER,
        MEANS_INTEGER,   MEANS_INTEGER, MEANS_INTEGER,   MEANS_INTEGER, MEANS_TEXT,
    };

    node->meaning = (size_t)converted < COUNT_OF(meanings) ? meanings[converted] : MEANS_OTHER;
    node->in_millis = converted == CONVERTED_TIME_MILLIS || converted == CONVERTED_TIMESTAMP_MILLIS;
    if (node->meaning == MEANS_INTEGER) {
        node->is_unsigned = converted < CONVERTED_INT_8;
        node->bits = 8 << ((converted - CONVERTED_UINT_8) & 3);
    }
}

static void read_unit(struct cursor *in, const struct thrift_field *unit, struct parquet_node *node)
{
    thrift_enter_struct(in, unit);
    for (struct thrift_field field = {0}; thrift_next_field(in, &field); thrift_skip(in, &field)) {
        node->in_millis = field.id == UNIT_MILLIS;
        node->in_nanos = field.id >= UNIT_NANOS;
    }
}

static void read_logical_details(struct cursor *in, struct parquet_node *node)
{
    bool is_time = node->meaning == MEANS_TIME || node->meaning == MEANS_TIMESTAMP;
    const uint8_t *header = in->at;

    for (struct thrift_field field = {0}; thrift_next_field(in, &field); header = in->at) {
        if (is_time && field.id == TIME_IS_ADJUSTED_TO_UTC)
            node->utc_flag = header;
        if (node->meaning == MEANS_DECIMAL && field.id == DECIMAL_SCALE)
            node->scale = thrift_int32(in, &field);
        else if (node->meaning == MEANS_DECIMAL && field.id <= DECIMAL_PRECISION)
            node->precision = thrift_int32(in, &field);
        else if (node->meaning == MEANS_INTEGER && field.id == INTEGER_BIT_WIDTH)
            node->bits = thrift_int32(in, &field);
        else if (node->meaning == MEANS_INTEGER && field.id == INTEGER_IS_SIGNED)
            node->is_unsigned = !thrift_bool(in, &field);
        else if (is_time && field.id == TIME_IS_ADJUSTED_TO_UTC)
            node->in_utc = thrift_bool(in, &field);
        else if (is_time && field.id == TIME_UNIT)
            read_unit(in, &field, node);
        else
            thrift_skip(in, &field);
    }
}

/* The table is indexed by the field ids of parquet.thrift's union LogicalType. */
static void read_logical_type(struct cursor *in, struct parquet_node *node)
{
    static const enum parquet_meaning meanings[] = {
        MEANS_OTHER, MEANS_TEXT,  MEANS_MAP,       MEANS_LIST,    MEANS_TEXT,    MEANS_DECIMAL,
        MEANS_DATE,  MEANS_TIME,  MEANS_TIMESTAMP, MEANS_OTHER,   MEANS_INTEGER, MEANS_NULL,
        MEANS_TEXT,  MEANS_OTHER, MEANS_UUID,      MEANS_FLOAT16,
    };

    for (struct thrift_field field = {0}; thrift_next_field(in, &field) && thrift_enter_struct(in, &field);) {
        /* Writers of a newer logical type may add a converted type for readers that do not know it. */
        if ((size_t)field.id < COUNT_OF(meanings))
            node->meaning = meanings[field.id];
        else if (node->meaning == MEANS_NOTHING)
            node->meaning = MEANS_OTHER;
        read_logical_details(in, node);
    }
}

static void set_repetition(struct parquet_node *node, int repetition)
{
    node->repeated = repetition == REPETITION_REPEATED;
    node->optional = repetition == REPETITION_OPTIONAL;
}

/* Some readers know these meanings only by the older converted type. */
static bool needs_converted_type(enum parquet_meaning meaning)
{
    return meaning == MEANS_TEXT || meaning == MEANS_MAP || meaning == MEANS_LIST ||
           meaning == MEANS_DECIMAL || meaning == MEANS_DATE;
}

static void read_element(struct arena *arena, struct cursor *in, struct parquet_node *node)
{
    bool has_converted_type = false, has_scale = false;

    *node = (struct parquet_node){.field_id = PARQUET_NO_ID, .physical = PARQUET_GROUP};
    for (struct thrift_field field = {0}; thrift_next_field(in, &field);) {
        switch (field.id) {
        case ELEMENT_TYPE:
            node->physical = (enum parquet_physical)thrift_int32(in, &field);
            break;
        case ELEMENT_TYPE_LENGTH:
            node->length = thrift_int32(in, &field);
            break;
        case ELEMENT_REPETITION:
            set_repetition(node, thrift_int32(in, &field));
            break;
        case ELEMENT_NAME:
            node->name = (const char *)arena_copy(arena, thrift_bytes(in, &field)).data;
            break;
        case ELEMENT_NUM_CHILDREN:
            node->child_count = (size_t)thrift_int32(in, &field);
            break;
        case ELEMENT_CONVERTED_TYPE:
            apply_converted_type(node, thrift_int32(in, &field));
            has_converted_type = true;
            break;
        case ELEMENT_SCALE:
            node->scale = thrift_int32(in, &field);
            has_scale = true;
            break;
        case ELEMENT_PRECISION:
            node->precision = thrift_int32(in, &field);
            break;
        case ELEMENT_FIELD_ID:
            node->field_id = thrift_int32(in, &field);
            break;
        case ELEMENT_LOGICAL_TYPE:
            if (thrift_enter_struct(in, &field))
                read_logical_type(in, node);
            break;
        default:
            thrift_skip(in, &field);
        }
    }
    if (node->child_count > 0)
        node->physical = PARQUET_GROUP;
    if (!node->name || (unsigned)node->physical > PARQUET_GROUP)
        cursor_fail(in);
    if (node->meaning == MEANS_FLOAT16 && (node->physical != PARQUET_FIXED || node->length != 2))
        node->meaning = MEANS_OTHER;

    bool lacks_converted_type = needs_converted_type(node->meaning) && !has_converted_type;
    bool lacks_scale = node->meaning == MEANS_DECIMAL && !has_scale;
    bool is_unknown_leaf = node->meaning == MEANS_OTHER && node->physical != PARQUET_GROUP;

    node->is_irregular = lacks_converted_type || lacks_scale || is_unknown_leaf;
}

/* Whether the list's repeated node is itself the element (parquet-format, "LogicalTypes.md", Lists). */
static bool has_two_levels(const struct parquet_node *list)
{
    const struct parquet_node *repeated = list->children;

    if (list->meaning != MEANS_LIST || list->child_count != 1 || !repeated->repeated)
        return false;
    if (repeated->child_count != 1 || repeated->children->repeated || text_equal(repeated->name, "array"))
        return true;
    return text_starts_with(repeated->name, list->name) &&
           text_equal(repeated->name + strlen(list->name), "_tuple");
}

/* A repeated element has the same levels as a required one in a repeated group, so the pages fit both. */
static void add_middle_level(struct arena *arena, struct parquet_node *list)
{
    struct parquet_node *element = list->children;

    list->is_disputed = list->in_repeated;
    element->repeated = false;
    /* Some readers take a struct of one field for the middle level. */
    element->is_irregular |= element->child_count == 1 && element->meaning == MEANS_NOTHING;
    list->children = ARENA_NEW(arena, struct parquet_node);
    *list->children = (struct parquet_node){.name = "list",
                                            .field_id = PARQUET_NO_ID,
                                            .repeated = true,
                                            .has_levels = true,
                                            .in_repeated = true,
                                            .physical = PARQUET_GROUP,
                                            .children = element,
                                            .child_count = 1,
                                            .leaf = element->leaf};
}

struct tree_reader {
    struct arena *arena;
    struct cursor *in;
    struct parquet_footer *footer;
    size_t unassigned; /* elements that no group has counted among its children yet */
};

/* The elements list the tree depth first. */
static void read_node(struct tree_reader *reader, const struct parquet_node *parent,
                      struct parquet_node *node, int depth)
{
    read_element(reader->arena, reader->in, node);
    if (node->child_count > reader->unassigned || depth > MAX_NESTING)
        cursor_fail(reader->in);
    if (reader->in->failed)
        return;
    node->has_levels = parent && (parent->has_levels || node->optional || node->repeated);
    node->in_repeated = parent && (parent->in_repeated || node->repeated);
    node->leaf = reader->footer->leaf_count;
    if (node->physical != PARQUET_GROUP)
        *ARENA_PUSH(reader->arena, reader->footer->leaves, reader->footer->leaf_count) = node;
    reader->unassigned -= node->child_count;
    node->children = ARENA_ARRAY(reader->arena, struct parquet_node, node->child_count);
    for (size_t i = 0; i < node->child_count && !reader->in->failed; i++)
        read_node(reader, node, &node->children[i], depth + 1);
    if (!reader->in->failed && has_two_levels(node))
        add_middle_level(reader->arena, node);
}

void parquet_read_schema(struct arena *arena, struct cursor *in, const struct thrift_field *field,
                         struct parquet_footer *footer)
{
    const uint8_t *start = in->at;
    size_t count = thrift_list(in, field, WIRE_STRUCT);
    struct tree_reader reader = {arena, in, footer, count - 1};

    if (count > 0 && !footer->encoded_schema.data)
        read_node(&reader, NULL, &footer->root, 0);
    if (reader.unassigned > 0 || footer->encoded_schema.data || footer->root.physical != PARQUET_GROUP)
        cursor_fail(in);
    footer->encoded_schema = bytes_of(start, (size_t)(in->at - start));
}
