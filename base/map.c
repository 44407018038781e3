#include "base/map.h"

#include <xxhash.h>

struct pair {
    struct map_entry entry;
    const void *value;
};

uint64_t hash_bytes(struct bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

static void release(void *object)
{
    struct map *map = object;

    HASH_CLEAR(hh, map->head);
}

struct map *map_in(struct arena *arena)
{
    struct map *map = ARENA_NEW(arena, struct map);

    arena_defer(arena, release, map);
    return map;
}

struct map_entry *map_find(const struct map *map, struct bytes key)
{
    struct map_entry *entry;

    HASH_FIND(hh, map->head, key.data, key.size, entry);
    return entry;
}

struct map_entry *map_find_next(const struct map_entry *entry)
{
    struct bytes key = bytes_of(entry->hh.key, entry->hh.keylen);

    for (UT_hash_handle *next = entry->hh.hh_next; next; next = next->hh_next) {
        if (bytes_compare(key, bytes_of(next->key, next->keylen)) == 0)
            return CONTAINER_OF(next, struct map_entry, hh);
    }
    return NULL;
}

void map_add(struct map *map, struct map_entry *entry, struct bytes key)
{
    HASH_ADD_KEYPTR(hh, map->head, key.data, key.size, entry);
}

void map_remove(struct map *map, struct map_entry *entry)
{
    HASH_DELETE(hh, map->head, entry);
}

size_t map_size(const struct map *map)
{
    return HASH_COUNT(map->head);
}

struct map_entry *map_next(const struct map_entry *entry)
{
    return entry->hh.next;
}

void *map_owner(struct map_entry *entry, size_t offset)
{
    return entry ? (char *)entry - offset : NULL;
}

void map_put(struct arena *arena, struct map *map, struct bytes key, const void *value)
{
    if (map_find(map, key))
        return;

    struct pair *pair = ARENA_NEW(arena, struct pair);
    pair->value = value;
    map_add(map, &pair->entry, key);
}

void *map_get(const struct map *map, struct bytes key)
{
    struct pair *pair = MAP_FIND(map, key, struct pair, entry);

    return pair ? (void *)pair->value : NULL;
}

void map_sort(struct map *map, int (*compare)(struct map_entry *a, struct map_entry *b))
{
    HASH_SORT(map->head, compare);
}
