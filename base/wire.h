/* The primitives of Sinter's own binary formats: zigzag varints, and bytes led by their size. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

/* Absent bytes have size -1. */
static inline void wire_add_bytes(struct buffer *out, struct bytes bytes)
{
    buffer_add_zigzag(out, bytes.data ? (int64_t)bytes.size : -1);
    buffer_add(out, bytes.data, bytes.size);
}

/* With its NUL, so that it can be read in place. */
static inline void wire_add_text(struct buffer *out, const char *text)
{
    wire_add_bytes(out, bytes_of(text, text ? strlen(text) + 1 : 0));
}

static inline struct bytes wire_bytes(struct cursor *in)
{
    int64_t size = cursor_zigzag(in);

    return size == -1 ? bytes_of(NULL, 0) : cursor_take(in, (uint64_t)size);
}

/* Empty where there is none. */
static inline const char *wire_text(struct cursor *in)
{
    int64_t size = cursor_zigzag(in);

    if (size == -1)
        return "";
    struct bytes bytes = cursor_take(in, (uint64_t)size);

    if (bytes.size == 0 || bytes.data[bytes.size - 1] != 0)
        cursor_fail(in);
    return in->failed ? "" : (const char *)bytes.data;
}

/* A number that cannot be negative. */
static inline size_t wire_size(struct cursor *in)
{
    int64_t size = cursor_zigzag(in);

    if (size < 0)
        cursor_fail(in);
    return size < 0 ? 0 : (size_t)size;
}

static inline uint64_t wire_fixed(struct cursor *in, size_t size)
{
    struct bytes bytes = cursor_take(in, size);

    return bytes_read_le(bytes.data, bytes.size);
}
