/* Heap allocation. Sinter is crash-only, so running out of memory ends the process and none of these
 * returns NULL. Sizes that come from outside are bounded before they reach this point. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

/* -1, 0 or 1, as qsort() wants. Like the macros above, it evaluates its arguments twice. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB 1024LL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NEVER_NULL __attribute__((returns_nonnull))

void *memory_zeroed(size_t size) NEVER_NULL;
void *memory_resize(void *block, size_t size) NEVER_NULL;
char *memory_strdup(const char *text) NEVER_NULL;

/* Frees *slot and stores a copy of `text`, which may be NULL. */
void memory_replace_text(char **slot, const char *text);

/* glibc keeps freed pages, in up to eight heaps for each core, so a process grows to the sum of every heap's
 * busiest moment. The server therefore sets glibc's trim and mmap thresholds at its start, whatever the
 * environment says, and gives freed memory back to the system now and then. */
void memory_tune(void);
void memory_give_back(void);
