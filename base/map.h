/* A hash table of entries that are embedded in their owners, over uthash. Keys are borrowed and must outlive
 * their entries. A zeroed struct map is empty; iteration is in order of insertion. Not locked. */
#pragma once

#include "base/arena.h"

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)hash_bytes(bytes_of(key, size), 0))
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
};

struct map {
    struct map_entry *head;
};

/* Stable across runs and releases, so it may be stored. */
uint64_t hash_bytes(struct bytes bytes, uint64_t seed);

/* A map whose index is freed with the arena, which must also hold its entries. */
struct map *map_in(struct arena *arena) NEVER_NULL;

struct map_entry *map_find(const struct map *map, struct bytes key);

/* For a map that has a key several times: the next entry with the key of one that was found, or NULL. */
struct map_entry *map_find_next(const struct map_entry *entry);

void map_add(struct map *map, struct map_entry *entry, struct bytes key);
void map_remove(struct map *map, struct map_entry *entry);
size_t map_size(const struct map *map);
struct map_entry *map_next(const struct map_entry *entry);

/* Changes the order of iteration. */
void map_sort(struct map *map, int (*compare)(struct map_entry *a, struct map_entry *b));

/* The owner of an entry that may be NULL. */
void *map_owner(struct map_entry *entry, size_t offset);
#define MAP_OWNER(entry, type, member) ((type *)map_owner(entry, offsetof(type, member)))
#define MAP_FIND(map, key, type, member) MAP_OWNER(map_find(map, key), type, member)

/* For a map_in() that holds plain pointers. Putting a key that is present changes nothing. */
void map_put(struct arena *arena, struct map *map, struct bytes key, const void *value);
void *map_get(const struct map *map, struct bytes key);
