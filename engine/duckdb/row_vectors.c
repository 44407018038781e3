#include "engine/duckdb/row_vectors.h"

duckdb_logical_type vector_type_of(const struct columns *columns, const struct type *type)
{
    static const duckdb_type plain[TYPE_UNKNOWN + 1] = {
        [TYPE_BOOLEAN] = DUCKDB_TYPE_BOOLEAN,
        [TYPE_INT] = DUCKDB_TYPE_INTEGER,
        [TYPE_LONG] = DUCKDB_TYPE_BIGINT,
        [TYPE_DATE] = DUCKDB_TYPE_DATE,
        [TYPE_TIME] = DUCKDB_TYPE_TIME,
        [TYPE_TIMESTAMP] = DUCKDB_TYPE_TIMESTAMP,
        [TYPE_TIMESTAMPTZ] = DUCKDB_TYPE_TIMESTAMP_TZ,
        [TYPE_TIMESTAMP_NS] = DUCKDB_TYPE_TIMESTAMP_NS,
        [TYPE_TIMESTAMPTZ_NS] = DUCKDB_TYPE_TIMESTAMP_NS,
        [TYPE_FLOAT] = DUCKDB_TYPE_FLOAT,
        [TYPE_DOUBLE] = DUCKDB_TYPE_DOUBLE,
        [TYPE_STRING] = DUCKDB_TYPE_VARCHAR,
        [TYPE_UUID] = DUCKDB_TYPE_UUID,
        [TYPE_FIXED] = DUCKDB_TYPE_BLOB,
        [TYPE_BINARY] = DUCKDB_TYPE_BLOB,
    };
    struct arena arena = {0};

    if (type->kind == TYPE_DECIMAL)
        return duckdb_create_decimal_type((uint8_t)type->precision, (uint8_t)type->scale);
    if (!type_is_nested(type))
        return duckdb_create_logical_type(plain[type->kind]);

    duckdb_logical_type *members = ARENA_ARRAY(&arena, duckdb_logical_type, type->field_count);
    const char **names = ARENA_ARRAY(&arena, const char *, type->field_count);
    for (size_t i = 0; i < type->field_count; i++) {
        members[i] = vector_type_of(columns, &type->fields[i].type);
        names[i] = column_name(columns, &type->fields[i]);
    }
    duckdb_logical_type nested;

    if (type->kind == TYPE_LIST)
        nested = duckdb_create_list_type(members[0]);
    else if (type->kind == TYPE_MAP)
        nested = duckdb_create_map_type(members[0], members[1]);
    else
        nested = duckdb_create_struct_type(members, names, type->field_count);
    for (size_t i = 0; i < type->field_count; i++)
        duckdb_destroy_logical_type(&members[i]);
    arena_release(&arena);
    return nested;
}

static void set_null(duckdb_vector vector, size_t at, const struct type *type)
{
    duckdb_vector_ensure_validity_writable(vector);
    duckdb_validity_set_row_invalid(duckdb_vector_get_validity(vector), at);
    if (type->kind == TYPE_LIST || type->kind == TYPE_MAP)
        ((duckdb_list_entry *)duckdb_vector_get_data(vector))[at] = (duckdb_list_entry){0, 0};
    for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++)
        set_null(duckdb_struct_vector_get_child(vector, i), at, &type->fields[i].type);
}

/* Little-endian, so the first bytes of an integer are the narrower integer. */
static void set_value(duckdb_vector vector, size_t at, const struct type *type, const struct value *value)
{
    uint8_t *slot = (uint8_t *)duckdb_vector_get_data(vector) + at * duck_slot_bytes(type);
    int128 wide = type->kind == TYPE_DECIMAL ? value->decimal : value->integer;

    if (value->is_null) {
        set_null(vector, at, type);
    } else if (type->kind == TYPE_UUID) {
        decimal_decode(value->bytes, &wide);
        memcpy(slot, &(uint128){(uint128)wide ^ UUID_FLIP}, sizeof wide);
    } else if (value_form(type) == FORM_BYTES) {
        duckdb_vector_assign_string_element_len(vector, at, (const char *)value->bytes.data,
                                                value->bytes.size);
    } else if (type->kind == TYPE_FLOAT) {
        memcpy(slot, &(float){(float)value->real}, sizeof(float));
    } else {
        memcpy(slot, type->kind == TYPE_DOUBLE ? (const void *)&value->real : &wide, duck_slot_bytes(type));
    }
}

static void fill_missing(duckdb_vector vector, size_t at, const struct field *field,
                         const struct batch_column *parent, size_t first, size_t count)
{
    struct arena arena = {0};
    struct value value;
    bool has_default = value_initial_default(&arena, field, &value) && !value.is_null;

    for (size_t i = 0; i < count; i++) {
        if (has_default && !batch_is_null(parent, first + i))
            set_value(vector, at + i, &field->type, &value);
        else
            set_null(vector, at + i, &field->type);
    }
    arena_release(&arena);
}

static void fill_repeated(duckdb_vector vector, size_t at, const struct type *type,
                          const struct batch_column *column, size_t first, size_t count)
{
    duckdb_list_entry *entries = duckdb_vector_get_data(vector);
    size_t used = duckdb_list_vector_get_size(vector), start = batch_start(column, first),
           elements = batch_start(column, first + count) - start;

    for (size_t i = 0; i < count; i++) {
        size_t own_start = batch_start(column, first + i);

        entries[at + i] =
            (duckdb_list_entry){used + own_start - start, batch_start(column, first + i + 1) - own_start};
    }
    duckdb_list_vector_reserve(vector, used + elements);
    duckdb_list_vector_set_size(vector, used + elements);

    duckdb_vector child = duckdb_list_vector_get_child(vector);
    for (size_t i = 0; i < type->field_count; i++)
        vector_fill(type->kind == TYPE_MAP ? duckdb_struct_vector_get_child(child, i) : child, used,
                    &type->fields[i], column, start, elements);
}

void vector_fill(duckdb_vector vector, size_t at, const struct field *field,
                 const struct batch_column *parent, size_t first, size_t count)
{
    const struct batch_column *column = batch_child(parent, field->id);
    const struct type *type = &field->type;

    if (!column) {
        fill_missing(vector, at, field, parent, first, count);
        return;
    }
    if (count == 0 || column->null_count == column->count) {
        /* There are only nulls to set. */
    } else if (type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < type->field_count; i++)
            vector_fill(duckdb_struct_vector_get_child(vector, i), at, &type->fields[i], column, first,
                        count);
    } else if (type_is_nested(type)) {
        fill_repeated(vector, at, type, column, first, count);
    } else if (type->kind == column->type.kind && value_form(type) <= FORM_REAL) {
        /* Booleans and numbers of an unchanged type are stored just as DuckDB holds them. */
        size_t width = batch_width(type);

        memcpy((uint8_t *)duckdb_vector_get_data(vector) + at * width, batch_values(column) + first * width,
               count * width);
    } else {
        for (size_t i = 0; i < count; i++) {
            struct value value = batch_value(column, first + i);

            set_value(vector, at + i, type, &value);
        }
        return;
    }
    for (size_t i = 0; column->null_count > 0 && i < count; i++) {
        if (batch_is_null(column, first + i))
            set_null(vector, at + i, type);
    }
}
