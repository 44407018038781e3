#include "formats/parquet/encoders.h"

#include "formats/parquet/hybrid.h"

/* DELTA_BINARY_PACKED divides the deltas into blocks, each with its least delta, and those into miniblocks,
 * each with its bit width. */
struct block_shape {
    size_t values, miniblocks;
};

/* Those of parquet-java, Arrow and DuckDB. Small blocks confine an outlier, and large ones have fewer
 * headers, which is all that a steady sequence consists of. */
static const struct block_shape shapes[] = {{128, 4}, {256, 4}, {2048, 8}};

enum {
    STRIDE = 32, /* every miniblock is a multiple of so many deltas */
    MAX_MINIBLOCK_VALUES = 256,
    MAX_MINIBLOCKS = 8,
};

struct range {
    int64_t min, max;
};

/* The differences between consecutive integers of 4 or 8 bytes. */
struct deltas {
    const uint8_t *integers;
    size_t width;
    size_t count;
    const struct range *strides;
};

struct block {
    int64_t min;
    uint8_t bit_widths[MAX_MINIBLOCKS]; /* 0 for a miniblock beyond the end */
};

unsigned parquet_advanced_encodings(enum parquet_physical physical)
{
    switch (physical) {
    case PARQUET_INT32:
    case PARQUET_INT64:
        return encoding_bit(ENCODING_DELTA);
    case PARQUET_BYTE_ARRAY:
        return encoding_bit(ENCODING_DELTA_LENGTHS) | encoding_bit(ENCODING_DELTA_BYTES);
    case PARQUET_FIXED:
        return encoding_bit(ENCODING_DELTA_BYTES);
    case PARQUET_FLOAT:
    case PARQUET_DOUBLE:
        return encoding_bit(ENCODING_BYTE_SPLIT); /* DuckDB reads it on no other type */
    default:
        return 0;
    }
}

static int64_t integer_at(const uint8_t *integers, size_t width, size_t index)
{
    int64_t wide;
    int32_t narrow;

    if (width == sizeof wide) {
        memcpy(&wide, integers + index * sizeof wide, sizeof wide);
        return wide;
    }
    memcpy(&narrow, integers + index * sizeof narrow, sizeof narrow);
    return narrow;
}

/* It wraps around within the type, since Arrow refuses deltas that are wider. */
static inline int64_t delta_at(const struct deltas *deltas, size_t index)
{
    uint64_t delta = (uint64_t)integer_at(deltas->integers, deltas->width, index + 1) -
                     (uint64_t)integer_at(deltas->integers, deltas->width, index);

    return deltas->width == sizeof(int64_t) ? (int64_t)delta : (int32_t)delta;
}

static void find_ranges(struct deltas *deltas, struct range *strides)
{
    for (size_t first = 0; first < deltas->count; first += STRIDE) {
        struct range range = {INT64_MAX, INT64_MIN};

        for (size_t i = first, end = MIN(first + STRIDE, deltas->count); i < end; i++) {
            int64_t delta = delta_at(deltas, i);

            range = (struct range){MIN(range.min, delta), MAX(range.max, delta)};
        }
        strides[first / STRIDE] = range;
    }
    deltas->strides = strides;
}

static struct block block_at(const struct deltas *deltas, struct block_shape shape, size_t first)
{
    size_t count = MIN(shape.values, deltas->count - first), size = shape.values / shape.miniblocks;
    const struct range *strides = deltas->strides + first / STRIDE;
    struct block block = {.min = INT64_MAX};

    for (size_t at = 0; at < count; at += STRIDE)
        block.min = MIN(block.min, strides[at / STRIDE].min);
    for (size_t at = 0; at < count; at += STRIDE) {
        unsigned bits = bit_width((uint64_t)strides[at / STRIDE].max - (uint64_t)block.min);

        block.bit_widths[at / size] = (uint8_t)MAX(block.bit_widths[at / size], bits);
    }
    return block;
}

static size_t zigzag_bytes(int64_t number)
{
    return bit_width((uint64_t)(number < 0 ? ~number : number)) / 7 + 1;
}

static size_t bytes_in_shape(const struct deltas *deltas, struct block_shape shape)
{
    size_t bytes = 0;

    for (size_t first = 0; first < deltas->count; first += shape.values) {
        struct block block = block_at(deltas, shape, first);

        bytes += zigzag_bytes(block.min) + shape.miniblocks;
        for (size_t i = 0; i < shape.miniblocks; i++)
            bytes += shape.values / shape.miniblocks / 8 * block.bit_widths[i];
    }
    return bytes;
}

static struct block_shape smallest_shape(const struct deltas *deltas)
{
    size_t best = 0, min_bytes = SIZE_MAX;

    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        size_t bytes = bytes_in_shape(deltas, shapes[i]);

        if (bytes < min_bytes) {
            min_bytes = bytes;
            best = i;
        }
    }
    return shapes[best];
}

/* The count is a multiple of 8, and the width is from 1 to 64. */
static void write_bits(struct buffer *out, const uint64_t *numbers, size_t count, unsigned width)
{
    size_t bytes = count / 8 * width;
    uint8_t *to = buffer_reserve(out, bytes + sizeof(uint64_t));
    uint64_t word = 0;
    unsigned filled = 0;

    for (size_t i = 0; i < count; i++) {
        word |= numbers[i] << filled;
        if ((filled += width) < 64)
            continue;
        memcpy(to, &word, sizeof word);
        to += sizeof word;
        filled -= 64;
        word = filled > 0 ? numbers[i] >> (width - filled) : 0;
    }
    memcpy(to, &word, sizeof word);
    buffer_resize(out, out->size + bytes);
}

/* The last miniblock is padded with zeros. */
static void write_block(struct buffer *out, const struct deltas *deltas, struct block_shape shape,
                        size_t first)
{
    struct block block = block_at(deltas, shape, first);
    size_t size = shape.values / shape.miniblocks;

    buffer_add_zigzag(out, block.min);
    buffer_add(out, block.bit_widths, shape.miniblocks);
    for (size_t miniblock = 0; miniblock < shape.miniblocks; miniblock++, first += size) {
        uint64_t numbers[MAX_MINIBLOCK_VALUES];

        if (block.bit_widths[miniblock] == 0)
            continue;
        for (size_t i = 0; i < size; i++)
            numbers[i] =
                first + i < deltas->count ? (uint64_t)delta_at(deltas, first + i) - (uint64_t)block.min : 0;
        write_bits(out, numbers, size, block.bit_widths[miniblock]);
    }
}

static size_t stride_count(size_t integer_count)
{
    return integer_count / STRIDE + 1;
}

/* `strides` is room for stride_count() of them. */
static void write_deltas(struct buffer *out, const void *integers, size_t width, size_t count,
                         struct range *strides)
{
    struct deltas deltas = {integers, width, MAX(count, 1) - 1, NULL};

    find_ranges(&deltas, strides);
    struct block_shape shape = smallest_shape(&deltas);

    buffer_add_varint(out, shape.values);
    buffer_add_varint(out, shape.miniblocks);
    buffer_add_varint(out, count);
    buffer_add_zigzag(out, count > 0 ? integer_at(integers, width, 0) : 0);
    for (size_t first = 0; first < deltas.count; first += shape.values)
        write_block(out, &deltas, shape, first);
}

/* Room for the strides of so many integers, and after them for `further_bytes`. */
static struct range *strides_in(struct buffer *scratch, size_t count, size_t further_bytes)
{
    buffer_resize(scratch, 0);
    return (void *)buffer_reserve(scratch, stride_count(count) * sizeof(struct range) + further_bytes);
}

static uint32_t shared_prefix(struct bytes a, struct bytes b)
{
    size_t size = 0, limit = MIN(a.size, b.size);

    while (size + sizeof(uint64_t) <= limit && memcmp(a.data + size, b.data + size, sizeof(uint64_t)) == 0)
        size += sizeof(uint64_t);
    while (size < limit && a.data[size] == b.data[size])
        size++;
    return (uint32_t)size;
}

size_t parquet_shared_prefix_bytes(const struct values *values, size_t first)
{
    size_t bytes = 0;

    for (size_t i = MAX(first, 1); i < values->count; i++)
        bytes += shared_prefix(values_content(values, i - 1), values_content(values, i));
    return bytes;
}

/* DELTA_LENGTH_BYTE_ARRAY is the lengths and then the bytes. DELTA_BYTE_ARRAY first tells how much each value
 * shares with the one before, and leaves that out. */
static void write_delta_bytes(struct buffer *out, const struct values *values, bool shares_prefixes,
                              struct buffer *scratch)
{
    size_t count = values->count, all_bytes = 0;
    struct range *strides = strides_in(scratch, count, 2 * count * sizeof(uint32_t));
    uint32_t *prefixes = (void *)(strides + stride_count(count)), *lengths = prefixes + count;

    for (size_t i = 0; i < count; i++) {
        struct bytes value = values_content(values, i);

        prefixes[i] = shares_prefixes && i > 0 ? shared_prefix(values_content(values, i - 1), value) : 0;
        lengths[i] = (uint32_t)value.size - prefixes[i];
        all_bytes += lengths[i];
    }
    if (shares_prefixes)
        write_deltas(out, prefixes, sizeof *prefixes, count, strides);
    write_deltas(out, lengths, sizeof *lengths, count, strides);
    uint8_t *to = buffer_reserve(out, all_bytes);

    for (size_t i = 0; i < count; to += lengths[i++])
        memcpy(to, values_content(values, i).data + prefixes[i], lengths[i]);
    buffer_resize(out, out->size + all_bytes);
}

static void write_byte_split(struct buffer *out, const struct values *values)
{
    size_t count = values->count, width = values->width;
    const uint8_t *from = values->data;
    uint8_t *to = buffer_reserve(out, count * width);

    for (size_t byte = 0; byte < width; byte++) {
        for (size_t i = 0; i < count; i++)
            to[byte * count + i] = from[i * width + byte];
    }
    buffer_resize(out, out->size + count * width);
}

static void write_plain(struct buffer *out, enum parquet_physical physical, const struct values *values)
{
    struct bytes plain = values_range(values, 0, values->count);

    if (physical != PARQUET_BOOLEAN) {
        buffer_add(out, plain.data, plain.size);
        return;
    }
    size_t bytes = (plain.size + 7) / 8;
    uint8_t *bits = memset(buffer_reserve(out, bytes), 0, bytes);

    for (size_t i = 0; i < plain.size; i++)
        bits[i / 8] |= (uint8_t)(plain.data[i] << (i % 8));
    buffer_resize(out, out->size + bytes);
}

void parquet_encode(struct buffer *out, enum page_encoding encoding, enum parquet_physical physical,
                    const struct values *values, struct buffer *scratch)
{
    if (encoding == ENCODING_DELTA)
        write_deltas(out, values->data, values->width, values->count, strides_in(scratch, values->count, 0));
    else if (encoding == ENCODING_DELTA_LENGTHS || encoding == ENCODING_DELTA_BYTES)
        write_delta_bytes(out, values, encoding == ENCODING_DELTA_BYTES, scratch);
    else if (encoding == ENCODING_BYTE_SPLIT)
        write_byte_split(out, values);
    else
        write_plain(out, physical, values);
}
