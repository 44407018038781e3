#include "formats/parquet/values.h"

enum {
    SHORT_BYTES = 32 /* copied by a fixed number of moves */
};

size_t parquet_width(const struct parquet_node *leaf)
{
    static const size_t widths[PARQUET_GROUP + 1] = {
        [PARQUET_BOOLEAN] = 1, [PARQUET_INT32] = 4, [PARQUET_INT64] = 8,
        [PARQUET_INT96] = 12,  [PARQUET_FLOAT] = 4, [PARQUET_DOUBLE] = 8,
    };

    return leaf->physical == PARQUET_FIXED ? (size_t)leaf->length : widths[leaf->physical];
}

uint32_t *numbers_in(struct buffer *buffer, size_t count)
{
    buffer_resize(buffer, 0);
    return (uint32_t *)(void *)buffer_reserve(buffer, count * sizeof(uint32_t));
}

bool values_over(struct bytes plain, size_t width, size_t count, struct buffer *starts, struct values *values)
{
    *values = (struct values){plain.data, count, width, NULL};
    if (plain.size / (width ? width : LENGTH_BYTES) < count)
        return false;
    if (width)
        return true;
    uint32_t *start = numbers_in(starts, count + 1);
    size_t at = 0;

    values->starts = start;
    for (size_t i = 0; i < count; i++) {
        uint32_t length;

        if (at + LENGTH_BYTES > plain.size)
            return false;
        memcpy(&length, plain.data + at, sizeof length);
        start[i] = (uint32_t)at;
        at += (size_t)LENGTH_BYTES + length;
    }
    start[count] = (uint32_t)at;
    return at <= plain.size;
}

void value_store_reset(struct value_store *store, size_t width)
{
    buffer_resize(&store->data, 0);
    buffer_reserve(&store->data, 1);
    buffer_resize(&store->starts, 0);
    buffer_add_le(&store->starts, 0, sizeof(uint32_t));
    store->count = 0;
    store->width = width;
}

void value_store_free(struct value_store *store)
{
    buffer_free(&store->data);
    buffer_free(&store->starts);
}

struct values value_store_values(const struct value_store *store)
{
    return (struct values){store->data.data, store->count, store->width,
                           (const uint32_t *)(const void *)store->starts.data};
}

static inline __attribute__((always_inline)) void gather(uint8_t *to, const uint8_t *from, size_t width,
                                                         const uint32_t *indices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * width, from + indices[i] * width, width);
}

static void add_fixed(struct buffer *data, const struct values *values, const uint32_t *indices, size_t count)
{
    uint8_t *to = buffer_reserve(data, count * values->width);

    if (!indices)
        memcpy(to, values->data, count * values->width);
    else if (values->width == 4)
        gather(to, values->data, 4, indices, count);
    else if (values->width == 8)
        gather(to, values->data, 8, indices, count);
    else
        gather(to, values->data, values->width, indices, count);
    buffer_resize(data, data->size + count * values->width);
}

static void add_arrays(struct value_store *store, const struct values *values, const uint32_t *indices,
                       size_t count)
{
    uint32_t *ends = (uint32_t *)(void *)buffer_reserve(&store->starts, count * sizeof *ends);
    const uint32_t *starts = values->starts;
    size_t first = store->data.size, at = first;

    for (size_t i = 0; i < count; i++) {
        size_t index = indices ? indices[i] : i;

        ends[i] = (uint32_t)(at += starts[index + 1] - starts[index]);
    }
    uint8_t *to = buffer_reserve(&store->data, at - first + SHORT_BYTES);

    if (!indices)
        memcpy(to, values->data + starts[0], at - first);
    for (size_t i = 0; indices && i < count; i++) {
        size_t start = starts[indices[i]], size = starts[indices[i] + 1] - start;

        if (size <= SHORT_BYTES && start + SHORT_BYTES <= starts[values->count])
            memcpy(to, values->data + start, SHORT_BYTES);
        else
            memcpy(to, values->data + start, size);
        to += size;
    }
    buffer_resize(&store->data, at);
    buffer_resize(&store->starts, store->starts.size + count * sizeof *ends);
}

void value_store_add(struct value_store *store, const struct values *values, const uint32_t *indices,
                     size_t count)
{
    if (count > 0 && store->width)
        add_fixed(&store->data, values, indices, count);
    else if (count > 0)
        add_arrays(store, values, indices, count);
    store->count += count;
}
