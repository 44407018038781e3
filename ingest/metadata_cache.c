#include "ingest/metadata_cache_entry.h"

#include "base/arena_meter.h"
#include "base/budget.h"
#include "base/clock.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    FRESH_MS = 100,
    REST_AFTER_FAILURE_MS = 2000,
};

struct metadata_cache *metadata_cache_new(struct database *state)
{
    struct metadata_cache *metadata_cache = memory_zeroed(sizeof *metadata_cache);

    metadata_cache->state = state;
    pthread_mutex_init(&metadata_cache->store_mutex, NULL);
    pthread_mutex_init(&metadata_cache->mutex, NULL);
    return metadata_cache;
}

static void release(void *object)
{
    struct cache_entry *entry = object;

    if (--entry->users == 0) {
        arena_release(&entry->arena);
        free(entry);
    }
}

void metadata_cache_evict(struct metadata_cache *metadata_cache, struct cache_entry *entry)
{
    map_remove(&metadata_cache->by_name, &entry->by_name);
    list_remove(&entry->by_use);
    metadata_cache->size -= entry->size;
    budget_release(BUDGET_CACHE, entry->size);
    release(entry);
}

void metadata_cache_free(struct metadata_cache *metadata_cache)
{
    while (metadata_cache && metadata_cache->by_use.first)
        metadata_cache_evict(metadata_cache,
                             CONTAINER_OF(metadata_cache->by_use.first, struct cache_entry, by_use));
    free(metadata_cache);
}

struct bytes metadata_cache_key(struct arena *arena, const struct catalog_view *catalog,
                                struct table_name name)
{
    size_t size =
        sizeof catalog->address + strlen(catalog->name) + strlen(name.namespace) + strlen(name.table) + 3;
    char *key = arena_alloc(arena, size), *names = mempcpy(key, &catalog->address, sizeof catalog->address);

    stpcpy(stpcpy(stpcpy(names, catalog->name) + 1, name.namespace) + 1, name.table);
    return bytes_of(key, size);
}

struct cache_entry *cache_entry_retain(struct cache_entry *entry, struct arena *arena)
{
    entry->users++;
    arena_defer(arena, release, entry);
    return entry;
}

static struct cache_entry *find(struct metadata_cache *metadata_cache, struct arena *arena, struct bytes key)
{
    struct cache_entry *entry = MAP_FIND(&metadata_cache->by_name, key, struct cache_entry, by_name);

    if (entry)
        list_append(&metadata_cache->by_use, &cache_entry_retain(entry, arena)->by_use);
    return entry;
}

struct cache_entry *metadata_cache_find(struct metadata_cache *metadata_cache, struct arena *arena,
                                        struct bytes key)
{
    pthread_mutex_lock(&metadata_cache->mutex);
    struct cache_entry *entry = find(metadata_cache, arena, key);
    pthread_mutex_unlock(&metadata_cache->mutex);
    return entry;
}

const struct cached_metadata *metadata_cache_peek(struct metadata_cache *metadata_cache, struct arena *arena,
                                                  const struct catalog_view *catalog, struct table_name name)
{
    pthread_mutex_lock(&metadata_cache->mutex);
    const struct cache_entry *entry = find(metadata_cache, arena, metadata_cache_key(arena, catalog, name));
    bool trusted =
        entry && (clock_now_ms() < entry->trusted_until_ms || (entry->checking > 0 && entry->stands_in));
    pthread_mutex_unlock(&metadata_cache->mutex);
    return trusted && entry->stored_ms ? &entry->metadata : NULL;
}

const struct cached_metadata *metadata_cache_fallback(struct metadata_cache *metadata_cache,
                                                      struct arena *arena, const struct catalog_view *catalog,
                                                      struct table_name name)
{
    const struct cache_entry *entry =
        metadata_cache_find(metadata_cache, arena, metadata_cache_key(arena, catalog, name));

    return entry && entry->stored_ms ? &entry->metadata : NULL;
}

const struct cached_metadata *metadata_cache_last(struct metadata_cache *metadata_cache, struct arena *arena,
                                                  const struct catalog_view *catalog, struct table_name name)
{
    const struct cache_entry *entry =
        metadata_cache_find(metadata_cache, arena, metadata_cache_key(arena, catalog, name));

    return entry && !entry->restored ? &entry->metadata : NULL;
}

const struct cached_metadata *cached_metadata_retain(const struct cached_metadata *metadata,
                                                     struct arena *arena)
{
    return &cache_entry_retain((struct cache_entry *)metadata, arena)->metadata;
}

int64_t cached_metadata_load_ms(const struct cached_metadata *metadata)
{
    return ((const struct cache_entry *)metadata)->load_ms;
}

struct table_state cached_metadata_state(const struct cached_metadata *metadata)
{
    struct table_state state = metadata->incarnation.state;

    state.checked_ms = ((const struct cache_entry *)metadata)->checked_ms;
    return state;
}

void metadata_cache_distrust(struct metadata_cache *metadata_cache, const struct catalog_view *catalog,
                             struct table_name name)
{
    struct arena arena = {0};

    pthread_mutex_lock(&metadata_cache->mutex);
    struct cache_entry *entry = find(metadata_cache, &arena, metadata_cache_key(&arena, catalog, name));

    if (entry) {
        entry->trusted_until_ms = 0;
        entry->stands_in = false;
        entry->distrusted_ticket = metadata_cache->tickets;
    }
    pthread_mutex_unlock(&metadata_cache->mutex);
    arena_release(&arena);
}

void cache_entry_complete(struct cache_entry *entry, const struct catalog_view *catalog)
{
    entry->metadata.incarnation.cache = &entry->replacement;
    pthread_mutex_init(&entry->replacement.mutex, NULL);
    entry->catalog = arena_strdup(&entry->arena, catalog->name);
    entry->address = catalog->address;
    entry->config_hash = catalog->hash;
    entry->size = (int64_t)(sizeof *entry + arena_footprint(&entry->arena));
}

/* Leaves *loaded NULL where `known` is still the table's head. */
static enum status load(const struct catalog_view *catalog, struct arena *arena, struct table_name name,
                        const struct cache_entry *known, struct cache_entry **loaded, struct error *err)
{
    struct arena scratch = {0};
    int64_t start_us = clock_steady_us();
    struct table *table;
    /* A catalog can begin to take commits while the table stays as it is. */
    bool may_serve =
        known && known->config_hash == catalog->hash && !known->metadata.configured.table->commit_refusal;
    enum status status =
        catalog_load(catalog->client, &scratch, name, may_serve ? known->version : NO_VERSION, &table, err);

    if (status == STATUS_OK && table) {
        struct cache_entry *entry = *loaded = cache_entry_retain(memory_zeroed(sizeof *entry), arena);

        entry->version = catalog_version_of(table->metadata_location);
        entry->load_ms = (clock_steady_us() - start_us) / 1000;
        status = cached_metadata_make(&entry->arena, catalog, table, &entry->metadata, err);
        if (status == STATUS_OK)
            cache_entry_complete(entry, catalog);
    }
    arena_release(&scratch);
    return status;
}

void metadata_cache_install(struct metadata_cache *metadata_cache, struct bytes key,
                            struct cache_entry *loaded, uint64_t ticket)
{
    struct cache_entry *present = MAP_FIND(&metadata_cache->by_name, key, struct cache_entry, by_name);

    if (present && present->ticket > ticket)
        return;
    if (present && loaded)
        loaded->distrusted_ticket = present->distrusted_ticket;
    if (present)
        metadata_cache_evict(metadata_cache, present);
    if (!loaded)
        return;
    loaded->users++;
    map_add(&metadata_cache->by_name, &loaded->by_name, arena_copy(&loaded->arena, key));
    list_append(&metadata_cache->by_use, &loaded->by_use);
    metadata_cache->size += loaded->size;
    budget_charge(BUDGET_CACHE, loaded->size);
    while (metadata_cache->size > budget_share(BUDGET_CACHE) / 2 &&
           metadata_cache->by_use.first != &loaded->by_use)
        metadata_cache_evict(metadata_cache,
                             CONTAINER_OF(metadata_cache->by_use.first, struct cache_entry, by_use));
}

/* A steady stream of rows does not wait for checks. After a lull the table may have become another. */
static void begin_check(struct cache_entry *entry)
{
    if (entry->checking++ == 0)
        entry->stands_in = clock_now_ms() < entry->trusted_until_ms + FRESH_MS;
}

static void confirm(struct cache_entry *entry, uint64_t ticket, int64_t begun_ms)
{
    entry->checked_ms = MAX(entry->checked_ms, begun_ms);
    entry->ticket = MAX(entry->ticket, ticket);
    if (ticket > entry->distrusted_ticket)
        entry->trusted_until_ms = clock_now_ms() + FRESH_MS;
}

enum status metadata_cache_check(struct metadata_cache *metadata_cache, struct arena *arena,
                                 const struct catalog_view *catalog, struct table_name name,
                                 const struct cached_metadata **metadata, struct error *err)
{
    struct bytes key = metadata_cache_key(arena, catalog, name);
    struct cache_entry *loaded = NULL;
    int64_t begun_ms = clock_now_ms();

    pthread_mutex_lock(&metadata_cache->mutex);
    struct cache_entry *known = find(metadata_cache, arena, key);
    uint64_t ticket = ++metadata_cache->tickets;

    if (known)
        begin_check(known);
    pthread_mutex_unlock(&metadata_cache->mutex);

    enum status status = load(catalog, arena, name, known, &loaded, err);
    bool is_gone = status == STATUS_NOT_FOUND, is_new = status == STATUS_OK && loaded;
    struct cache_entry *result = is_new ? loaded : known;

    if (is_gone)
        result = NULL;
    pthread_mutex_lock(&metadata_cache->mutex);
    if (known)
        known->checking--;
    if (is_new || is_gone)
        metadata_cache_install(metadata_cache, key, result, ticket);
    if (result && status == STATUS_OK)
        confirm(result, ticket, begun_ms);
    else if (result)
        result->trusted_until_ms = clock_now_ms() + REST_AFTER_FAILURE_MS;
    pthread_mutex_unlock(&metadata_cache->mutex);
    if (is_gone)
        metadata_cache_remove_stored(metadata_cache, catalog, name, key);
    else if (is_new)
        metadata_cache_update_stored(metadata_cache, catalog, name, loaded, false);
    *metadata = result && !result->restored ? &result->metadata : NULL;
    return status;
}
