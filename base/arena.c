#include "base/arena.h"
#include "base/arena_meter.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

/* AddressSanitizer sees only whole blocks, unless it is told which of their bytes are given out. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define GAP_BYTES 1
#else
#define GAP_BYTES 0
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
    ALIGNMENT = alignof(max_align_t),
    FIRST_BLOCK_BYTES = 1000,
    MAX_BLOCK_BYTES = 64 * 1000,
    UNCOUNTED_BYTES = 16 * KIB, /* so that small work never takes the budget's lock */
};

struct meter {
    struct reservation reservation;
    int64_t used_bytes;
};

struct arena_block {
    struct arena_block *older;
    struct meter *meter; /* in the newest block of a metered arena */
    size_t usual_size;   /* doubles with each block, so that small arenas stay small */
    alignas(max_align_t) char data[];
};

struct arena_cleanup {
    struct arena_cleanup *older;
    void (*release)(void *);
    void *object;
};

static struct meter *meter_of(const struct arena *arena)
{
    return arena->blocks ? arena->blocks->meter : NULL;
}

static int64_t unreserved_bytes(const struct meter *meter)
{
    return meter->used_bytes - UNCOUNTED_BYTES - meter->reservation.bytes;
}

void arena_meter(struct arena *arena)
{
    if (meter_of(arena))
        return;
    struct meter *meter = ARENA_NEW(arena, struct meter);

    arena->blocks->meter = meter;
}

size_t arena_metered_bytes(const struct arena *arena)
{
    const struct meter *meter = meter_of(arena);

    return meter ? (size_t)meter->used_bytes : 0;
}

enum status arena_reserve(struct arena *arena, size_t bytes, struct error *err)
{
    struct meter *meter = meter_of(arena);
    int64_t lacking = meter ? unreserved_bytes(meter) + (int64_t)bytes : 0;

    return lacking > 0 ? reservation_grow(&meter->reservation, lacking, err) : STATUS_OK;
}

void arena_trim_reserve(struct arena *arena)
{
    struct meter *meter = meter_of(arena);

    if (meter)
        reservation_shrink_to(&meter->reservation, MAX(meter->used_bytes - UNCOUNTED_BYTES, 0));
}

void arena_charge(struct arena *arena, size_t bytes)
{
    struct meter *meter = meter_of(arena);

    if (!meter)
        return;
    meter->used_bytes += (int64_t)bytes;
    if (unreserved_bytes(meter) > 0)
        reservation_charge(&meter->reservation, unreserved_bytes(meter));
}

void arena_release(struct arena *arena)
{
    for (struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->older)
        cleanup->release(cleanup->object);
    const struct meter *meter = meter_of(arena);
    struct reservation reservation = meter ? meter->reservation : (struct reservation){0};

    for (struct arena_block *block = arena->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    reservation_shrink_to(&reservation, 0);
    *arena = (struct arena){0};
}

void arena_defer(struct arena *arena, void (*release)(void *), void *object)
{
    struct arena_cleanup *cleanup = ARENA_NEW(arena, struct arena_cleanup);

    *cleanup = (struct arena_cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
}

static void release_other(void *other)
{
    arena_release(other);
}

void arena_defer_release(struct arena *arena, struct arena *other)
{
    arena_defer(arena, release_other, other);
}

static void release_child(void *child)
{
    arena_release(child);
}

void arena_adopt(struct arena *owner, struct arena *child)
{
    arena_defer(owner, release_child, child);
    if (meter_of(owner))
        arena_meter(child);
}

size_t arena_footprint(const struct arena *arena)
{
    size_t bytes = 0;

    for (struct arena_block *block = arena->blocks; block; block = block->older)
        bytes += malloc_usable_size(block);
    for (const struct arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->older) {
        if (cleanup->release == release_child)
            bytes += arena_footprint(cleanup->object);
    }
    return bytes;
}

static void *take_from_new_block(struct arena *arena, size_t size)
{
    size_t usual = arena->blocks ? MIN(arena->blocks->usual_size * 2, MAX_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
    /* A large allocation gets a block of its own, so that the rest of the current block stays in use. */
    bool by_itself = size > usual / 2;
    size_t block_size = by_itself ? size : usual;
    struct arena_block *block = memory_resize(NULL, sizeof *block + block_size);

    arena_charge(arena, block_size);
    block->meter = meter_of(arena);
    block->older = arena->blocks;
    block->usual_size = usual;
    arena->blocks = block;
    ASAN_POISON_MEMORY_REGION(block->data, block_size);
    if (!by_itself) {
        arena->next = block->data + size;
        arena->left = usual - size;
    }
    return block->data;
}

static void *take_aligned(struct arena *arena, size_t size)
{
    size = (MAX(size, 1) + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size > arena->left)
        return take_from_new_block(arena, size);
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

static void *take(struct arena *arena, size_t size)
{
    void *taken = take_aligned(arena, size + GAP_BYTES);

    ASAN_UNPOISON_MEMORY_REGION(taken, size);
    return taken;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

char *arena_strndup(struct arena *arena, const void *text, size_t size)
{
    char *copy = take(arena, size + 1);

    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

struct bytes arena_copy(struct arena *arena, struct bytes bytes)
{
    return bytes.data ? bytes_of(arena_strndup(arena, bytes.data, bytes.size), bytes.size) : bytes;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);

    char *text = take(arena, size);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size)
{
    /* The capacity is the next power of two, so it needs no field of its own. */
    if (items && (count & (count - 1)) != 0)
        return items;

    void *larger = arena_alloc(arena, MAX(count * 2, 1) * item_size);
    return items ? memcpy(larger, items, count * item_size) : larger;
}

void strings_add(struct arena *arena, struct strings *list, const char *text)
{
    *ARENA_PUSH(arena, list->items, list->count) = text;
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0)
            return true;
    }
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}
