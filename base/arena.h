/* Memory grouped by lifetime: everything in an arena is released together. A zeroed struct arena is ready
 * for use. One thread at a time. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/memory.h"

struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t left;
};

/* Runs the cleanups, newest first, and frees the memory. The arena can then be used again. */
void arena_release(struct arena *arena);

/* Has `release(object)` called when the arena is released. */
void arena_defer(struct arena *arena, void (*release)(void *), void *object);

/* Has `other` released together with the arena. It may also be released earlier, and used again. */
void arena_defer_release(struct arena *arena, struct arena *other);

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size) NEVER_NULL;

/* Copies are followed by a NUL byte. Absent bytes stay absent. */
struct bytes arena_copy(struct arena *arena, struct bytes bytes);
char *arena_strndup(struct arena *arena, const void *text, size_t size) NEVER_NULL;
char *arena_strdup(struct arena *arena, const char *text) NEVER_NULL;
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2) NEVER_NULL;

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))

/* Appends a zeroed element to an array that began as NULL with a count of 0, and yields its address.
 * Earlier elements may move. */
#define ARENA_PUSH(arena, items, count)                                                                      \
    ((items) = arena_grow(arena, items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++])

void *arena_grow(struct arena *arena, void *items, size_t count, size_t item_size) NEVER_NULL;

/* A list of borrowed or arena-owned strings. */
struct strings {
    const char **items;
    size_t count;
};

void strings_add(struct arena *arena, struct strings *list, const char *text);
bool strings_contain(const struct strings *list, const char *text);

/* In the order of strcmp(). */
void strings_sort(struct strings *list);
