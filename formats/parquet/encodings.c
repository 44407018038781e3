#include "formats/parquet/encodings.h"

#include "base/cursor.h"
#include "formats/parquet/hybrid.h"

enum {
    MAX_BLOCK_VALUES = 1 << 20
};

static uint64_t read_bits(struct bytes packed, size_t first, unsigned width)
{
    size_t at = first / 8;
    unsigned shift = first % 8;
    uint64_t word = 0;

    if (packed.size - at >= sizeof word)
        memcpy(&word, packed.data + at, sizeof word);
    else
        word = bytes_read_le(packed.data + at, packed.size - at);
    word >>= shift;
    if (shift + width > 64)
        word |= (uint64_t)packed.data[at + sizeof word] << (64 - shift);
    return width < 64 ? word & ((UINT64_C(1) << width) - 1) : word;
}

static void store_integer(uint8_t *to, size_t width, size_t index, uint64_t value)
{
    if (width == sizeof value)
        memcpy(to + index * width, &value, sizeof value);
    else
        memcpy(to + index * width, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* DELTA_BINARY_PACKED, into integers of 4 or 8 bytes. Sums wrap around. */
static void read_deltas(struct decoding *decoding, struct cursor *in, size_t width, uint8_t *to)
{
    size_t count = decoding->count;
    uint64_t block = cursor_varint(in), miniblocks = cursor_varint(in), total = cursor_varint(in);
    uint64_t value = (uint64_t)cursor_zigzag(in);

    /* A block must divide evenly into miniblocks, and each of those into whole bytes at any bit width. */
    if (total != count || miniblocks == 0 || block == 0 || block > MAX_BLOCK_VALUES ||
        block % miniblocks != 0 || block / miniblocks % 8 != 0) {
        cursor_fail(in);
        return;
    }
    store_integer(to, width, 0, value);
    for (size_t done = 1; done < count && !in->failed;) {
        uint64_t min_delta = (uint64_t)cursor_zigzag(in);
        struct bytes widths = cursor_take(in, miniblocks);

        for (size_t miniblock = 0; miniblock < widths.size && done < count; miniblock++) {
            unsigned bits = widths.data[miniblock];
            struct bytes packed = cursor_take(in, bits <= 64 ? block / miniblocks / 8 * bits : UINT64_MAX);

            decoding->irregular |= bits > 8 * width;
            for (size_t i = 0; i < block / miniblocks && done < count && !in->failed; i++)
                store_integer(to, width, done++, value += min_delta + read_bits(packed, i * bits, bits));
        }
    }
}

/* Each value is a prefix of the one before it, then its own bytes. False if the result is too large. */
static bool read_delta_bytes(struct decoding *decoding, struct cursor *in)
{
    size_t count = decoding->count, last = 0, last_size = 0;
    uint32_t *lengths = numbers_in(decoding->scratch, 2 * count), *prefixes = lengths + count;
    struct buffer *out = decoding->out;

    memset(prefixes, 0, count * sizeof *prefixes);
    if (decoding->encoding == ENCODING_DELTA_BYTES)
        read_deltas(decoding, in, sizeof *prefixes, (uint8_t *)prefixes);
    read_deltas(decoding, in, sizeof *lengths, (uint8_t *)lengths);
    for (size_t i = 0; i < count && !in->failed; i++) {
        struct bytes own = cursor_take(in, lengths[i]);
        size_t size = prefixes[i] + own.size;

        if (prefixes[i] > last_size || (decoding->width && size != decoding->width)) {
            cursor_fail(in);
            break;
        }
        if (out->size + size > decoding->max_bytes)
            return false;
        if (!decoding->width)
            buffer_add_le(out, size, LENGTH_BYTES);
        uint8_t *to = buffer_reserve(out, size);

        memcpy(to, out->data + last, prefixes[i]);
        memcpy(to + prefixes[i], own.data, own.size);
        last = out->size;
        last_size = size;
        buffer_resize(out, last + size);
    }
    return true;
}

static void read_byte_split(struct cursor *in, size_t width, size_t count, uint8_t *to)
{
    struct bytes streams = cursor_take(in, count * width);

    if (cursor_left(in) > 0)
        cursor_fail(in);
    for (size_t byte = 0; byte < width && !in->failed; byte++) {
        for (size_t i = 0; i < count; i++)
            to[i * width + byte] = streams.data[byte * count + i];
    }
}

static void read_booleans(const struct decoding *decoding, struct cursor *in, uint8_t *to)
{
    size_t count = decoding->count;

    if (decoding->encoding == ENCODING_PLAIN) {
        struct bytes bits = cursor_take(in, (count + 7) / 8);

        for (size_t i = 0; i < count && !in->failed; i++)
            to[i] = bits.data[i / 8] >> (i % 8) & 1;
        return;
    }
    struct bytes length = cursor_take(in, LENGTH_BYTES);
    uint32_t *numbers = numbers_in(decoding->scratch, count);

    if (!hybrid_decode(cursor_take(in, bytes_read_le(length.data, length.size)), 1, 2, numbers, count))
        cursor_fail(in);
    for (size_t i = 0; i < count && !in->failed; i++)
        to[i] = (uint8_t)numbers[i];
}

static bool is_known(int encoding, enum parquet_physical physical)
{
    switch (encoding) {
    case ENCODING_PLAIN:
        return true;
    case ENCODING_RLE:
        return physical == PARQUET_BOOLEAN;
    case ENCODING_DELTA:
        return physical == PARQUET_INT32 || physical == PARQUET_INT64;
    case ENCODING_DELTA_LENGTHS:
        return physical == PARQUET_BYTE_ARRAY;
    case ENCODING_DELTA_BYTES:
        return physical == PARQUET_BYTE_ARRAY || physical == PARQUET_FIXED;
    case ENCODING_BYTE_SPLIT:
        return physical != PARQUET_BYTE_ARRAY && physical != PARQUET_BOOLEAN;
    default:
        return false;
    }
}

enum status parquet_decode(struct decoding *decoding, struct bytes encoded, struct bytes *plain,
                           struct error *err)
{
    size_t count = decoding->count, width = decoding->width;
    struct cursor in = cursor_over(encoded);
    bool fits = count * width <= decoding->max_bytes;
    int encoding = decoding->encoding;

    *plain = encoded;
    if (!is_known(encoding, decoding->physical))
        return error_set(err, STATUS_UNSUPPORTED, "it has encoding %d", encoding);
    if (count == 0 || (encoding == ENCODING_PLAIN && decoding->physical != PARQUET_BOOLEAN))
        return STATUS_OK;
    buffer_resize(decoding->out, 0);
    if (fits && (encoding == ENCODING_DELTA_LENGTHS || encoding == ENCODING_DELTA_BYTES)) {
        fits = read_delta_bytes(decoding, &in);
        *plain = buffer_bytes(decoding->out);
    } else if (fits) {
        uint8_t *to = buffer_reserve(decoding->out, count * width);

        if (decoding->physical == PARQUET_BOOLEAN)
            read_booleans(decoding, &in, to);
        else if (encoding == ENCODING_DELTA)
            read_deltas(decoding, &in, width, to);
        else
            read_byte_split(&in, width, count, to);
        *plain = bytes_of(to, count * width);
    }
    if (!fits)
        return error_set(err, STATUS_UNSUPPORTED, "its values are too large for the memory at hand");
    return in.failed ? error_set(err, STATUS_CORRUPT, "its values are malformed") : STATUS_OK;
}
