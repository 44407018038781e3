#include "engine/batches/shredder.h"

enum {
    PIECE_ENTRIES = 2048,
    PIECE_BYTES = 128 * KIB,
};

/* The way from the row to a leaf. */
struct path {
    const struct field **fields;
    size_t length;
};

/* Where one batch has the fields of a path: NULL from the first that it lacks. */
struct located {
    const struct path *path;
    const struct batch_column **columns;
};

struct shredder {
    struct arena *arena;
    const struct batch_column *batches;
    struct path *paths; /* by leaf */
    size_t path_count;
    size_t max_length;
    struct located *located; /* by batch */

    /* The visit at hand. */
    struct shredding *shredding;
    const struct path *path;
    const struct parquet_node *leaf;
    struct value initial_default;
    page_visitor *visit;
    void *context;
    struct error *err;
    enum status status;

    /* The entries that the visitor gets next. */
    size_t entry_count, value_count;
    uint32_t repetitions[PIECE_ENTRIES], definitions[PIECE_ENTRIES], starts[PIECE_ENTRIES + 1];
    struct buffer *values;
};

struct levels {
    uint32_t repetition; /* of the next entry */
    uint32_t definition;
    uint32_t list_depth;
};

static void add_paths(struct shredder *shredder, const struct type *type, struct path outer)
{
    for (const struct field *field = type->fields; field < type->fields + type->field_count; field++) {
        struct path path = {ARENA_ARRAY(shredder->arena, const struct field *, outer.length + 1),
                            outer.length + 1};

        for (size_t i = 0; i < path.length; i++)
            path.fields[i] = i < outer.length ? outer.fields[i] : field;
        shredder->max_length = MAX(shredder->max_length, path.length);
        if (type_is_nested(&field->type))
            add_paths(shredder, &field->type, path);
        else
            *ARENA_PUSH(shredder->arena, shredder->paths, shredder->path_count) = path;
    }
}

struct shredder *shredder_new(struct arena *arena, const struct schema *schema,
                              const struct batch_column *batches, size_t count)
{
    struct shredder *shredder = ARENA_NEW(arena, struct shredder);

    shredder->arena = arena;
    shredder->batches = batches;
    shredder->values = buffer_in(arena);
    add_paths(shredder, &schema->root, (struct path){0});
    shredder->located = ARENA_ARRAY(arena, struct located, count);
    for (size_t i = 0; i < count; i++)
        shredder->located[i].columns = ARENA_ARRAY(arena, const struct batch_column *, shredder->max_length);
    return shredder;
}

static const struct batch_column *const *locate(struct shredder *shredder, size_t batch)
{
    struct located *located = &shredder->located[batch];
    const struct batch_column *column = &shredder->batches[batch];

    if (located->path == shredder->path)
        return located->columns;
    for (size_t i = 0; i < shredder->path->length; i++) {
        if (column)
            column = batch_child(column, shredder->path->fields[i]->id);
        located->columns[i] = column;
    }
    located->path = shredder->path;
    return located->columns;
}

static void deliver(struct shredder *shredder)
{
    const struct parquet_column *column = shredder->shredding->column;
    bool has_nulls = shredder->value_count < shredder->entry_count;
    struct page page = {
        .header.type = PAGE_DATA,
        .entries = {.count = shredder->entry_count,
                    .repetitions = column->max_repetition > 0 ? shredder->repetitions : NULL,
                    .definitions = has_nulls ? shredder->definitions : NULL,
                    .value_count = shredder->value_count,
                    .values = {buffer_bytes(shredder->values).data, shredder->value_count, column->width,
                               shredder->starts}},
    };

    if (shredder->entry_count > 0 && !shredder->shredding->stop)
        shredder->status = shredder->visit(shredder->context, &page, shredder->err);
    shredder->shredding->stop |= shredder->status != STATUS_OK;
    shredder->entry_count = shredder->value_count = 0;
    if (shredder->values->size > 2 * PIECE_BYTES)
        buffer_free(shredder->values);
    buffer_resize(shredder->values, 0);
}

static void add_entry(struct shredder *shredder, struct levels levels)
{
    shredder->repetitions[shredder->entry_count] = levels.repetition;
    shredder->definitions[shredder->entry_count++] = levels.definition;
    if (shredder->entry_count == PIECE_ENTRIES || shredder->values->size >= PIECE_BYTES)
        deliver(shredder);
}

/* Little-endian, so the first bytes of an integer are the narrower integer. */
static void add_converted(struct shredder *shredder, const struct type *type, struct value value)
{
    struct buffer *out = shredder->values;
    size_t width = shredder->shredding->column->width;

    if (type->kind == TYPE_DECIMAL && shredder->leaf->physical == PARQUET_FIXED) {
        decimal_encode(out, value.decimal, width);
    } else if (type->kind == TYPE_DECIMAL) {
        buffer_add(out, &value.decimal, width);
    } else {
        if (width == 0)
            buffer_add_le(out, value.bytes.size, LENGTH_BYTES);
        value_encode(out, type, &value);
    }
}

/* `column` is NULL for the initial default. */
static void add_value(struct shredder *shredder, const struct type *type, const struct batch_column *column,
                      size_t index)
{
    size_t width = shredder->shredding->column->width;
    bool is_stored_plain = column && column->type.kind == type->kind && width > 0 &&
                           shredder->leaf->physical != PARQUET_FIXED && type->kind != TYPE_DECIMAL;

    if (is_stored_plain)
        buffer_add(shredder->values, batch_values(column) + index * width, width);
    else
        add_converted(shredder, type, column ? batch_value(column, index) : shredder->initial_default);
    shredder->starts[++shredder->value_count] = (uint32_t)shredder->values->size;
}

static void add_null(struct shredder *shredder, const struct field *field, struct levels levels)
{
    if (field->required && !shredder->shredding->stop) {
        shredder->status =
            error_set(shredder->err, STATUS_CORRUPT, "column %s is required, and a row has no value for it",
                      field->full_name);
        shredder->shredding->stop = true;
    }
    add_entry(shredder, levels);
}

/* Adds the entries of one value of the path's field at `depth`. */
static void shred(struct shredder *shredder, const struct batch_column *const *columns, size_t depth,
                  size_t index, struct levels levels)
{
    const struct field *field = shredder->path->fields[depth];
    const struct batch_column *column = columns[depth];
    bool is_leaf = depth + 1 == shredder->path->length;
    bool has_default = is_leaf && !shredder->initial_default.is_null;
    bool is_null = column ? batch_is_null(column, index) : !has_default;

    if (is_null) {
        add_null(shredder, field, levels);
        return;
    }
    levels.definition += !field->required;
    if (is_leaf) {
        add_value(shredder, &field->type, column, index);
        add_entry(shredder, levels);
    } else if (field->type.kind == TYPE_STRUCT) {
        shred(shredder, columns, depth + 1, index, levels);
    } else {
        size_t first = batch_start(column, index), end = batch_start(column, index + 1);
        struct levels inner = {levels.repetition, levels.definition + 1, levels.list_depth + 1};

        if (first == end)
            add_entry(shredder, levels);
        for (size_t i = first; i < end && !shredder->shredding->stop; i++) {
            shred(shredder, columns, depth + 1, i, inner);
            /* Every element after the first repeats this list. */
            inner.repetition = inner.list_depth;
        }
    }
}

enum status shredder_visit(struct shredder *shredder, struct shredding *shredding, page_visitor *visit,
                           void *context, struct error *err)
{
    const struct path *path = &shredder->paths[shredding->column->node->leaf];
    struct arena arena = {0};

    shredder->shredding = shredding;
    shredder->path = path;
    shredder->leaf = shredding->column->node;
    shredder->visit = visit;
    shredder->context = context;
    shredder->err = err;
    shredder->status = STATUS_OK;
    if (!value_initial_default(&arena, path->fields[path->length - 1], &shredder->initial_default))
        shredder->initial_default.is_null = true;
    shredding->stop = false;
    for (shredding->rows_done = 0; shredding->rows_done < shredding->row_count && !shredding->stop;) {
        struct row_ref row = shredding->rows[shredding->rows_done++];

        shred(shredder, locate(shredder, row.batch), 0, row.row, (struct levels){0});
    }
    deliver(shredder);
    arena_release(&arena);
    return shredder->status;
}
