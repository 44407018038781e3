/* A growing run of bytes, always followed by a NUL so that it can be used as text. A zeroed struct buffer is
 * empty and must be freed; one from buffer_in() goes with its arena. */
#pragma once

#include "base/arena.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

struct buffer *buffer_in(struct arena *arena) NEVER_NULL;
void buffer_free(struct buffer *buffer);

/* Makes room for `size` more bytes and returns where they go; buffer_resize() then keeps them. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size) NEVER_NULL;

/* Bytes that it adds are undefined, unless they have been written to reserved room. */
void buffer_resize(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_byte(struct buffer *buffer, uint8_t byte);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_le(struct buffer *buffer, uint64_t value, size_t size);
void buffer_add_varint(struct buffer *buffer, uint64_t value);
void buffer_add_zigzag(struct buffer *buffer, int64_t value);
void buffer_add_hex(struct buffer *buffer, struct bytes bytes);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Views that last until the buffer next changes. */
const char *buffer_text(const struct buffer *buffer) NEVER_NULL;
struct bytes buffer_bytes(const struct buffer *buffer);
