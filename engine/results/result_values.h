/* The values of a result's vectors, in the forms in which rows are posted. */
#pragma once

#include "engine/duckdb/instance.h"

/* A column's type, worked out once. */
struct result_type {
    duckdb_type id;
    const char *name;      /* as SQL spells it */
    duckdb_type stored_as; /* of a decimal or enum */
    struct type iceberg;   /* the type whose text forms it has; TYPE_UNKNOWN for none */
    struct result_type *children;
    const char **labels; /* of a struct's members, or an enum's values */
    size_t count;        /* of those, or an array's length */
};

/* Takes the logical type over. STATUS_INVALID for a type that has no text form here. */
enum status result_type_of(struct arena *arena, duckdb_logical_type logical, struct result_type *type,
                           struct error *err) MUST_CHECK;

bool result_is_null(duckdb_vector vector, size_t index);
void result_add_json(struct buffer *out, const struct result_type *type, duckdb_vector vector, size_t index);

/* Of a value that is not null: unquoted, and for a nested one its JSON. */
void result_add_text(struct buffer *out, const struct result_type *type, duckdb_vector vector, size_t index);
