#include "base/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void release(void *buffer)
{
    buffer_free(buffer);
}

struct buffer *buffer_in(struct arena *arena)
{
    struct buffer *buffer = ARENA_NEW(arena, struct buffer);

    arena_defer(arena, release, buffer);
    return buffer;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->data || size >= buffer->capacity - buffer->size) {
        buffer->capacity = MAX(buffer->size + size + 1, MAX(buffer->capacity * 2, 64));
        buffer->data = memory_resize(buffer->data, buffer->capacity);
        buffer->data[buffer->size] = 0;
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    if (size > buffer->size && size >= buffer->capacity)
        buffer_reserve(buffer, size - buffer->size);
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = 0;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
    buffer_add(buffer, &byte, 1);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_le(struct buffer *buffer, uint64_t value, size_t size)
{
    value = htole64(value);
    buffer_add(buffer, &value, size);
}

void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_byte(buffer, (uint8_t)(value | 0x80));
    buffer_add_byte(buffer, (uint8_t)value);
}

void buffer_add_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_add_varint(buffer, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

void buffer_add_hex(struct buffer *buffer, struct bytes bytes)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < bytes.size; i++)
        buffer_add(buffer, (char[]){digits[bytes.data[i] >> 4], digits[bytes.data[i] & 15]}, 2);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    va_start(args, format);
    vsnprintf((char *)buffer_reserve(buffer, size), size + 1, format, args);
    va_end(args);
    buffer->size += size;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? (const char *)buffer->data : "";
}

struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_of(buffer_text(buffer), buffer->size);
}
