/* Bounds-checked reading of binary formats. A read past the end sets `failed`, returns zero, and makes every
 * later read fail too, so a decoder checks once for each record and not once for each field. */
#pragma once

#include "base/bytes.h"

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct cursor cursor_over(struct bytes bytes)
{
    return (struct cursor){bytes.data, bytes.size ? bytes.data + bytes.size : bytes.data, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->end;
}

static inline struct bytes cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return bytes_of("", 0);
    }
    cursor->at += size;
    return bytes_of(cursor->at - size, size);
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    if (cursor->at < cursor->end)
        return *cursor->at++;
    cursor->failed = true;
    return 0;
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_byte(cursor);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < (shift < 63 ? 0x80 : 2)) /* the tenth byte has room for one bit */
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

/* The signed integer of both Avro and Thrift's compact protocol. */
static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t value = cursor_varint(cursor);

    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}
