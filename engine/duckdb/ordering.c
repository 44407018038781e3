#include "engine/duckdb/ordering.h"

#include "engine/duckdb/instance.h"

#define KEY_FUNCTION "sinter_key"

/* The function's first argument is the index of the first sort field whose value follows, or else this. */
enum {
    AS_Z_VALUE = -1
};
enum {
    RANK_BITS = 12,
    SAMPLE_ROWS = 1 << RANK_BITS,
    SAMPLED_KEY_BYTES = 64
};

struct z_scale {
    struct bytes *keys; /* of the sample, in order */
    size_t count;
};

void duck_set_orderer(struct duck *duck, const struct orderer *orderer)
{
    duck->orderer = orderer;
}

/* The vector has exactly the type. `uuid` is room for the bytes of one. */
static struct value value_at(duckdb_vector vector, size_t row, const struct type *type, struct buffer *uuid)
{
    struct value value = {.is_null = !duckdb_validity_row_is_valid(duckdb_vector_get_validity(vector), row)};
    size_t width = duck_slot_bytes(type);
    const uint8_t *slot = (const uint8_t *)duckdb_vector_get_data(vector) + row * width;

    if (value.is_null)
        return value;
    if (type->kind == TYPE_DECIMAL || type->kind == TYPE_UUID) {
        /* Extends the sign of a narrower integer. */
        value.decimal = slot[width - 1] & 0x80 ? -1 : 0;
        memcpy(&value.decimal, slot, width);
    } else if (value_form(type) == FORM_BYTES) {
        value.bytes = duck_string_at(vector, row);
    } else {
        value_decode(type, bytes_of(slot, width), &value);
    }
    if (type->kind == TYPE_UUID) {
        buffer_resize(uuid, 0);
        decimal_encode(uuid, (int128)((uint128)value.decimal ^ UUID_FLIP), width);
        value.bytes = buffer_bytes(uuid);
    }
    return value;
}

static unsigned rank_of(const struct z_scale *scale, struct bytes key)
{
    size_t below = 0, above = scale->count;

    key.size = MIN(key.size, SAMPLED_KEY_BYTES);
    while (below < above) {
        size_t middle = (below + above) / 2;

        if (bytes_compare(scale->keys[middle], key) < 0)
            below = middle + 1;
        else
            above = middle;
    }
    return (unsigned)MIN(below * SAMPLE_ROWS / MAX(scale->count, 1), SAMPLE_ROWS - 1);
}

static void add_interleaved(struct buffer *key, const unsigned *ranks, size_t count)
{
    int128 bits = 0;

    for (int bit = RANK_BITS - 1; bit >= 0; bit--) {
        for (size_t i = 0; i < count; i++)
            bits = bits << 1 | (ranks[i] >> bit & 1);
    }
    decimal_encode(key, bits, (count * RANK_BITS + 7) / 8);
}

static void compute_keys(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output)
{
    const struct orderer *orderer =
        ((const struct duck *)duckdb_scalar_function_get_extra_info(info))->orderer;
    const int32_t *mode = duckdb_vector_get_data(duckdb_data_chunk_get_vector(input, 0));
    size_t count = duckdb_data_chunk_get_column_count(input) - 1;
    struct buffer key = {0}, uuid = {0};

    for (size_t row = 0, rows = duckdb_data_chunk_get_size(input); row < rows; row++) {
        unsigned ranks[MAX_Z_COLUMNS];

        for (size_t i = 0; i < count; i++) {
            const struct sort_field *field = &orderer->ordering->by.fields[(size_t)MAX(*mode, 0) + i];
            struct value value =
                value_at(duckdb_data_chunk_get_vector(input, i + 1), row, &field->source->type, &uuid);

            sort_key_add(&key, field, &value);
            if (*mode == AS_Z_VALUE) {
                ranks[i] = rank_of(&orderer->scales[i], buffer_bytes(&key));
                buffer_resize(&key, 0);
            }
        }
        if (*mode == AS_Z_VALUE)
            add_interleaved(&key, ranks, count);
        duckdb_vector_assign_string_element_len(output, row, buffer_text(&key), key.size);
        buffer_resize(&key, 0);
    }
    buffer_free(&key);
    buffer_free(&uuid);
}

enum status orderer_register(struct duck *duck, struct error *err)
{
    return duck_register(duck, KEY_FUNCTION, (const duckdb_type[]){DUCKDB_TYPE_INTEGER, DUCKDB_TYPE_ANY},
                         DUCKDB_TYPE_BLOB, compute_keys, err);
}

/* The SQL for a field inside a struct, or inside the row where `source` is NULL; NULL if it is not there. */
static const char *find_column(const struct columns *columns, const struct type *type, const char *source,
                               const struct field *wanted)
{
    const char *found = NULL;

    for (size_t i = 0; !found && type->kind == TYPE_STRUCT && i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        const char *sql;

        if (source)
            sql = arena_printf(columns->arena, "struct_extract_at(%s, %zu)", source, i + 1);
        else
            sql = column_quoted(columns, field);
        found = field->id == wanted->id ? sql : find_column(columns, &field->type, sql, wanted);
    }
    return found;
}

static const char *column_of(const struct orderer *orderer, size_t index)
{
    return find_column(orderer->columns, &orderer->columns->schema->root, NULL,
                       orderer->ordering->by.fields[index].source);
}

static const char *key_sql(const struct orderer *orderer, int mode, size_t count)
{
    struct buffer *sql = buffer_in(orderer->columns->arena);

    buffer_printf(sql, KEY_FUNCTION "(%d", mode);
    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, ", %s", column_of(orderer, (size_t)MAX(mode, 0) + i));
    buffer_add_byte(sql, ')');
    return buffer_text(sql);
}

const char *orderer_key(const struct orderer *orderer, size_t field_count)
{
    return key_sql(orderer, orderer->ordering->kind == ORDER_Z ? AS_Z_VALUE : 0, field_count);
}

/* DuckDB rebuilds a column that it sorts by from its own sort key, which has only one zero and one NaN. That
 * would change values, so a float is always sorted through the key function. */
const char *orderer_clause(const struct orderer *orderer)
{
    const struct sort_order *order = &orderer->ordering->by;
    struct buffer *sql = buffer_in(orderer->columns->arena);

    if (orderer->ordering->kind == ORDER_Z)
        return key_sql(orderer, AS_Z_VALUE, order->count);
    for (size_t i = 0; i < order->count; i++) {
        const struct sort_field *field = &order->fields[i];

        buffer_add_text(sql, i ? ", " : "");
        if (field->transform.kind == TRANSFORM_IDENTITY && value_form(field->type) != FORM_REAL)
            buffer_printf(sql, "%s %s NULLS %s", column_of(orderer, i), field->descending ? "DESC" : "ASC",
                          field->nulls_first ? "FIRST" : "LAST");
        else
            buffer_add_text(sql, key_sql(orderer, (int)i, 1));
    }
    return buffer_text(sql);
}

struct order_check {
    const struct sort_order *order;
    struct buffer keys[2], uuid; /* of the even and the odd rows */
    int64_t rows, misplaced;
};

static void check_chunk(void *context, duckdb_data_chunk chunk)
{
    struct order_check *check = context;

    for (size_t row = 0, rows = duckdb_data_chunk_get_size(chunk); row < rows; row++) {
        struct buffer *key = &check->keys[check->rows++ % 2];

        buffer_resize(key, 0);
        for (size_t i = 0; i < check->order->count; i++) {
            const struct sort_field *field = &check->order->fields[i];
            struct value value =
                value_at(duckdb_data_chunk_get_vector(chunk, i), row, &field->source->type, &check->uuid);

            sort_key_add(key, field, &value);
        }
        check->misplaced += bytes_compare(buffer_bytes(key), buffer_bytes(&check->keys[check->rows % 2])) < 0;
    }
}

enum status orderer_check(const struct orderer *orderer, struct duck *duck, const char *path,
                          struct error *err)
{
    struct order_check check = {.order = &orderer->ordering->by};
    struct buffer *sql = buffer_in(orderer->columns->arena);

    for (size_t i = 0; i < check.order->count; i++)
        buffer_printf(sql, "%sCAST(%s AS %s)", i ? ", " : "SELECT ", column_of(orderer, i),
                      column_type(orderer->columns, &check.order->fields[i].source->type));
    buffer_add_text(sql, " FROM ");
    sql_add_read(sql, &path, 1);

    enum status status = duck_visit(duck, buffer_text(sql), check_chunk, &check, err);
    buffer_free(&check.keys[0]);
    buffer_free(&check.keys[1]);
    buffer_free(&check.uuid);
    if (status == STATUS_OK && check.misplaced > 0)
        return error_set(err, STATUS_UNAVAILABLE, "DuckDB wrote %lld rows out of order",
                         (long long)check.misplaced);
    return status;
}

static void read_scale(struct arena *arena, char *keys, struct z_scale *scale)
{
    static const struct type binary = {.kind = TYPE_BINARY};
    struct value value;

    for (const char *hex; (hex = strsep(&keys, ","));) {
        if (value_parse(arena, &binary, bytes_of_text(hex), &value))
            *ARENA_PUSH(arena, scale->keys, scale->count) = value.bytes;
    }
}

enum status orderer_sample(struct orderer *orderer, struct duck *duck, const char *rows, struct error *err)
{
    struct arena *arena = orderer->columns->arena;
    struct buffer *lists = buffer_in(arena), *keys = buffer_in(arena);
    size_t count = orderer->ordering->by.count;
    const char *text;

    for (size_t i = 0; i < count; i++) {
        buffer_printf(lists, ", string_agg(k%zu, ',' ORDER BY k%zu)", i, i);
        buffer_printf(keys, "%sleft(hex(%s), %d) AS k%zu", i ? ", " : "", key_sql(orderer, (int)i, 1),
                      2 * SAMPLED_KEY_BYTES, i);
    }
    TRY(duck_run_for_text(
        duck, arena,
        arena_printf(arena,
                     "SELECT concat_ws(';'%s) FROM (SELECT %s FROM (%s) USING SAMPLE reservoir(%d ROWS))",
                     buffer_text(lists), buffer_text(keys), rows, SAMPLE_ROWS),
        &text, err));

    char *rest = arena_strdup(arena, text);
    orderer->scales = ARENA_ARRAY(arena, struct z_scale, count);
    for (size_t i = 0; i < count; i++)
        read_scale(arena, strsep(&rest, ";"), &orderer->scales[i]);
    return STATUS_OK;
}
