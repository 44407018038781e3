#include "service/iceberg-rest/uuid_cache.h"

#include "base/text.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    SLOT_COUNT = 32768,
    UUID_LENGTH = 36,
};

struct slot {
    uint64_t key;
    char uuid[UUID_LENGTH + 1];
};

struct uuid_cache {
    pthread_mutex_t mutex;
    struct slot slots[SLOT_COUNT];
};

struct uuid_cache *uuid_cache_in(struct arena *arena)
{
    struct uuid_cache *cache = memory_zeroed(sizeof *cache);

    pthread_mutex_init(&cache->mutex, NULL);
    arena_defer(arena, free, cache);
    return cache;
}

void uuid_cache_put(struct uuid_cache *cache, uint64_t key, const char *uuid)
{
    struct slot *slot = &cache->slots[key % SLOT_COUNT];

    if (!text_is_uuid(uuid))
        return;
    pthread_mutex_lock(&cache->mutex);
    slot->key = key;
    memcpy(slot->uuid, uuid, sizeof slot->uuid);
    pthread_mutex_unlock(&cache->mutex);
}

const char *uuid_cache_get(struct uuid_cache *cache, struct arena *arena, uint64_t key)
{
    const struct slot *slot = &cache->slots[key % SLOT_COUNT];

    pthread_mutex_lock(&cache->mutex);
    const char *uuid = slot->key == key && *slot->uuid ? arena_strdup(arena, slot->uuid) : NULL;
    pthread_mutex_unlock(&cache->mutex);
    return uuid;
}
