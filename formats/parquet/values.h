/* Runs of one column's values in Parquet's plain encoding, except that a boolean takes a whole byte. */
#pragma once

#include "formats/parquet/footer.h"

enum {
    LENGTH_BYTES = 4 /* before each byte array */
};

struct values {
    const uint8_t *data;
    size_t count;
    size_t width;           /* of each; 0 for byte arrays */
    const uint32_t *starts; /* for byte arrays: where in `data` each begins, and the last ends */
};

static inline size_t values_start(const struct values *values, size_t index)
{
    return values->width ? index * values->width : values->starts[index];
}

/* As they are encoded. */
static inline struct bytes values_range(const struct values *values, size_t first, size_t end)
{
    size_t start = values_start(values, first);

    return bytes_of(values->data + start, values_start(values, end) - start);
}

/* One value, without a byte array's length. */
static inline struct bytes values_content(const struct values *values, size_t index)
{
    struct bytes value = values_range(values, index, index + 1);

    return values->width ? value : bytes_of(value.data + LENGTH_BYTES, value.size - LENGTH_BYTES);
}

static inline struct values values_slice(struct values values, size_t first, size_t end)
{
    if (values.width)
        values.data += first * values.width;
    else
        values.starts += first;
    values.count = end - first;
    return values;
}

size_t parquet_width(const struct parquet_node *leaf);

/* Empties the buffer, and gives room in it for so many numbers. */
uint32_t *numbers_in(struct buffer *buffer, size_t count) NEVER_NULL;

/* Finds `count` values at the start of the bytes, which they borrow; false if there are fewer. */
bool values_over(struct bytes plain, size_t width, size_t count, struct buffer *starts,
                 struct values *values);

/* Values that it owns. It starts zeroed, and is given its width by value_store_reset(). */
struct value_store {
    struct buffer data;
    struct buffer starts;
    size_t count;
    size_t width;
};

void value_store_reset(struct value_store *store, size_t width);
void value_store_free(struct value_store *store);

/* They last until the store changes. */
struct values value_store_values(const struct value_store *store);

/* Adds values[indices[0]] and so on or, with no indices, the first `count` values. */
void value_store_add(struct value_store *store, const struct values *values, const uint32_t *indices,
                     size_t count);
