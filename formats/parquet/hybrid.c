#include "formats/parquet/hybrid.h"

#include "base/cursor.h"

enum {
    GROUP = 8,               /* numbers are packed in eights */
    MAX_PACKED = 60 * GROUP, /* its header is one byte, and readers unpack 32 at a time */
    MIN_RUN = 64,            /* a shorter one slows readers, and the codec shrinks it as well */
};

static uint32_t read_run_number(struct cursor *in, unsigned width)
{
    struct bytes number = cursor_take(in, (width + 7) / 8);

    return (uint32_t)bytes_read_le(number.data, number.size);
}

/* Each load takes eight bytes, so as many must be readable after the groups. With a constant width, every
 * shift and offset is one too. */
static inline __attribute__((always_inline)) void unpack_groups(const uint8_t *data, unsigned width,
                                                                uint32_t *numbers, size_t groups)
{
    for (; groups > 0; groups--, data += width, numbers += GROUP) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < GROUP; i++) {
            uint64_t word;

            memcpy(&word, data + i * width / 8, sizeof word);
            numbers[i] = (uint32_t)(word >> (i * width % 8) & ((UINT64_C(1) << width) - 1));
        }
    }
}

/* Writes up to eight bytes beyond the groups. */
static inline __attribute__((always_inline)) void pack_groups(uint8_t *data, unsigned width,
                                                              const uint32_t *numbers, size_t groups)
{
    for (; groups > 0; groups--, data += width, numbers += GROUP) {
        uint64_t word = 0;
        unsigned stored = 0;

#pragma GCC unroll 8
        for (unsigned i = 0; i < GROUP; i++) {
            unsigned at = i * width - stored * 64;

            word |= (uint64_t)numbers[i] << at;
            if (at + width >= 64) {
                memcpy(data + sizeof word * stored++, &word, sizeof word);
                word = (uint64_t)numbers[i] >> (64 - at);
            }
        }
        memcpy(data + sizeof word * stored, &word, sizeof word);
    }
}

#define WIDTH(function, width)                                                                               \
    case width:                                                                                              \
        function(data, width, numbers, groups);                                                              \
        break;
#define FOUR_WIDTHS(function, first)                                                                         \
    WIDTH(function, first)                                                                                   \
    WIDTH(function, (first) + 1) WIDTH(function, (first) + 2) WIDTH(function, (first) + 3)
#define FOR_WIDTH(function)                                                                                  \
    switch (width) {                                                                                         \
        FOUR_WIDTHS(function, 1)                                                                             \
        FOUR_WIDTHS(function, 5)                                                                             \
        FOUR_WIDTHS(function, 9)                                                                             \
        FOUR_WIDTHS(function, 13)                                                                            \
        FOUR_WIDTHS(function, 17)                                                                            \
    default:                                                                                                 \
        function(data, width, numbers, groups);                                                              \
    }

static void unpack(const uint8_t *data, unsigned width, uint32_t *numbers, size_t groups)
{
    FOR_WIDTH(unpack_groups)
}

static void pack(uint8_t *data, unsigned width, const uint32_t *numbers, size_t groups)
{
    FOR_WIDTH(pack_groups)
}

/* Some writers leave out the last group's padding, so only the bits of `count` numbers have to be there. */
static void read_packed(struct cursor *in, unsigned width, uint32_t *numbers, size_t count)
{
    size_t left = cursor_left(in);
    struct bytes packed = cursor_take(in, (count * width + 7) / 8);
    size_t groups = 0;

    /* Groups with eight readable bytes after them are unpacked in place, and the rest from a padded copy. */
    if (width > 0 && left >= sizeof(uint64_t) && !in->failed)
        groups = MIN(count / GROUP, (left - sizeof(uint64_t)) / width);
    unpack(packed.data, width, numbers, groups);
    for (size_t done = groups * GROUP; done < count && !in->failed; done += GROUP) {
        uint8_t padded[32 + sizeof(uint64_t)] = {0};
        uint32_t group[GROUP];
        size_t at = done / GROUP * width;

        memcpy(padded, packed.data + at, MIN(width, packed.size - at));
        unpack(padded, width, group, 1);
        memcpy(numbers + done, group, MIN(count - done, GROUP) * sizeof *group);
    }
}

static bool all_below(const uint32_t *numbers, size_t count, uint32_t limit)
{
    uint32_t beyond = 0;

    for (size_t i = 0; i < count; i++)
        beyond |= numbers[i] >= limit;
    return !beyond;
}

bool hybrid_decode(struct bytes encoded, unsigned width, uint64_t limit, uint32_t *numbers, size_t count)
{
    struct cursor in = cursor_over(encoded);

    for (size_t done = 0, step; done < count; done += step) {
        uint64_t header = cursor_varint(&in);

        if (in.failed || header > UINT32_MAX || width > 32)
            return false;
        /* The header's lowest bit is set for packed groups, and clear for a run. The other bits
         * count them. */
        step = MIN(header & 1 ? header / 2 * GROUP : header / 2, count - done);
        if (header & 1) {
            read_packed(&in, width, numbers + done, step);
            continue;
        }
        uint32_t number = read_run_number(&in, width);

        if (number >= limit)
            return false;
        for (size_t i = 0; i < step; i++)
            numbers[done + i] = number;
    }

    /* Packed numbers need checking only if their width allows one at or above the limit. */
    return !in.failed && (count == 0 || limit >> width > 0 || all_below(numbers, count, (uint32_t)limit));
}

bool hybrid_is_run_of(struct bytes encoded, unsigned width, uint32_t number, size_t count)
{
    struct cursor in = cursor_over(encoded);
    uint64_t header = cursor_varint(&in);

    return !(header & 1) && header / 2 >= count && header <= UINT32_MAX &&
           read_run_number(&in, width) == number && !in.failed;
}

void hybrid_encode_run(struct buffer *out, unsigned width, uint32_t number, size_t count)
{
    buffer_add_varint(out, count << 1);
    buffer_add_le(out, number, (width + 7) / 8);
}

/* Only the last numbers of all may end within a group. */
static void write_packed(struct buffer *out, unsigned width, const uint32_t *numbers, size_t count)
{
    if (count == 0)
        return;
    size_t whole = count / GROUP, groups = (count + GROUP - 1) / GROUP;
    uint8_t *data = buffer_reserve(out, 1 + groups * width + sizeof(uint64_t));
    uint32_t last[GROUP] = {0};

    *data++ = (uint8_t)(groups << 1 | 1);
    pack(data, width, numbers, whole);
    if (whole < groups) {
        memcpy(last, numbers + whole * GROUP, count % GROUP * sizeof *last);
        pack(data + whole * width, width, last, 1);
    }
    buffer_resize(out, out->size + 1 + groups * width);
}

static bool is_one_number(const uint32_t *group)
{
    uint32_t differs = 0;

    for (size_t i = 0; i < GROUP; i++)
        differs |= group[i] ^ group[0];
    return !differs;
}

void hybrid_encode(struct buffer *out, unsigned width, const uint32_t *numbers, size_t count)
{
    size_t packed = 0; /* the first of the numbers that wait to be packed */

    for (size_t at = 0; at + GROUP <= count;) {
        size_t end = at + GROUP;
        bool is_run = is_one_number(numbers + at);

        while (is_run && end < count && numbers[end] == numbers[at])
            end++;
        if (is_run && end - at >= MIN_RUN) {
            write_packed(out, width, numbers + packed, at - packed);
            hybrid_encode_run(out, width, numbers[at], end - at);
            packed = at = end;
        } else if ((at += GROUP) - packed == MAX_PACKED) {
            write_packed(out, width, numbers + packed, MAX_PACKED);
            packed = at;
        }
    }
    write_packed(out, width, numbers + packed, count - packed);
}

void hybrid_encode_levels(struct buffer *out, uint32_t max_value, const uint32_t *levels, size_t count)
{
    size_t start = out->size;
    uint32_t length = 0;

    if (max_value == 0)
        return;
    buffer_add(out, &length, sizeof length);
    if (levels)
        hybrid_encode(out, bit_width(max_value), levels, count);
    else
        hybrid_encode_run(out, bit_width(max_value), max_value, count);
    length = (uint32_t)(out->size - start - sizeof length);
    memcpy(out->data + start, &length, sizeof length);
}

void hybrid_encode_indices(struct buffer *out, size_t dictionary_count, const uint32_t *indices, size_t count)
{
    unsigned width = bit_width(MAX(dictionary_count, 2) - 1);

    buffer_add_byte(out, (uint8_t)width);
    hybrid_encode(out, width, indices, count);
}
