/* A table's default sort order (spec, "Sorting"). */
#pragma once

#include "formats/iceberg/table.h"

struct sort_field {
    const struct field *source;
    struct transform transform;
    const struct type *type; /* of the transform's result */
    bool descending;
    bool nulls_first;
};

struct sort_order {
    int64_t id; /* UNSET for an unsorted table, which has no fields */
    struct sort_field *fields;
    size_t count;
};

/* STATUS_UNSUPPORTED for an order that cannot be applied to the current schema. */
enum status sort_order_read(struct arena *arena, const struct table *table, struct sort_order *order,
                            struct error *err) MUST_CHECK;

/* Appends bytes that compare, as bytes, the way that the field orders its source's values. */
void sort_key_add(struct buffer *key, const struct sort_field *field, const struct value *source_value);
