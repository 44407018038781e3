#include "catalog-client/rest/load_cache.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

#define MAX_BYTES (16 * MIB)
#define REFUSAL_KEPT_MS (10 * MINUTE_MS)

struct node {
    struct map_entry by_url;
    struct link by_use;
    size_t size;
    struct load_cache_entry entry;
    int64_t refused_until_ms;
    char texts[]; /* the URL, the ETag and the token, each with its NUL; "" stands for none */
};

struct load_cache {
    pthread_mutex_t mutex;
    struct map by_url;
    struct list by_use;
    size_t size;
};

struct load_cache *load_cache_new(void)
{
    struct load_cache *cache = memory_zeroed(sizeof *cache);

    pthread_mutex_init(&cache->mutex, NULL);
    return cache;
}

static void forget(struct load_cache *cache, struct node *node)
{
    map_remove(&cache->by_url, &node->by_url);
    list_remove(&node->by_use);
    cache->size -= node->size;
    free(node);
}

static void shrink(struct load_cache *cache, size_t max_bytes)
{
    while (cache->size > max_bytes)
        forget(cache, CONTAINER_OF(list_take_first(&cache->by_use), struct node, by_use));
}

void load_cache_free(struct load_cache *cache)
{
    shrink(cache, 0);
    free(cache);
}

struct load_cache_entry load_cache_get(struct load_cache *cache, struct arena *arena, const char *url)
{
    struct load_cache_entry copy = {0};

    pthread_mutex_lock(&cache->mutex);
    struct node *node = MAP_FIND(&cache->by_url, bytes_of_text(url), struct node, by_url);

    if (node) {
        list_append(&cache->by_use, &node->by_use);
        copy = (struct load_cache_entry){node->entry.version,
                                         *node->entry.etag ? arena_strdup(arena, node->entry.etag) : NULL,
                                         *node->entry.token ? arena_strdup(arena, node->entry.token) : NULL};
    }
    pthread_mutex_unlock(&cache->mutex);
    return copy;
}

static struct node *node_new(const char *url, uint64_t version, const char *etag, const char *token)
{
    size_t size = sizeof(struct node) + strlen(url) + strlen(etag) + strlen(token) + 3;
    struct node *node = memory_zeroed(size);
    char *etag_copy = stpcpy(node->texts, url) + 1, *token_copy = stpcpy(etag_copy, etag) + 1;

    stpcpy(token_copy, token);
    node->size = size;
    node->entry = (struct load_cache_entry){version, etag_copy, token_copy};
    return node;
}

static void add(struct load_cache *cache, const char *url, struct load_cache_entry entry,
                int64_t refused_until_ms)
{
    struct node *node =
        node_new(url, entry.version, entry.etag ? entry.etag : "", entry.token ? entry.token : "");

    node->refused_until_ms = refused_until_ms;
    map_add(&cache->by_url, &node->by_url, bytes_of_text(node->texts));
    list_append(&cache->by_use, &node->by_use);
    cache->size += node->size;
    shrink(cache, MAX_BYTES);
}

void load_cache_put(struct load_cache *cache, const char *url, struct load_cache_entry entry)
{
    pthread_mutex_lock(&cache->mutex);
    struct node *node = MAP_FIND(&cache->by_url, bytes_of_text(url), struct node, by_url);
    int64_t refused_until_ms = node ? node->refused_until_ms : 0;

    if (node)
        forget(cache, node);
    if (entry.etag || entry.token || refused_until_ms > clock_now_ms())
        add(cache, url, entry, refused_until_ms);
    pthread_mutex_unlock(&cache->mutex);
}

void load_cache_note_vending_refused(struct load_cache *cache, const char *url)
{
    int64_t until_ms = clock_now_ms() + REFUSAL_KEPT_MS;

    pthread_mutex_lock(&cache->mutex);
    struct node *node = MAP_FIND(&cache->by_url, bytes_of_text(url), struct node, by_url);

    if (node)
        node->refused_until_ms = until_ms;
    else
        add(cache, url, (struct load_cache_entry){0}, until_ms);
    pthread_mutex_unlock(&cache->mutex);
}

bool load_cache_vending_was_refused(struct load_cache *cache, const char *url)
{
    pthread_mutex_lock(&cache->mutex);
    struct node *node = MAP_FIND(&cache->by_url, bytes_of_text(url), struct node, by_url);
    bool refused = node && node->refused_until_ms > clock_now_ms();

    pthread_mutex_unlock(&cache->mutex);
    return refused;
}
