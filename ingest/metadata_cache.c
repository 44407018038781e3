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

struct heads *heads_new(struct database *state)
{
    struct heads *heads = memory_zeroed(sizeof *heads);

    heads->state = state;
    pthread_mutex_init(&heads->store_mutex, NULL);
    pthread_mutex_init(&heads->mutex, NULL);
    return heads;
}

static void release(void *object)
{
    struct cached *cached = object;

    if (--cached->users == 0) {
        arena_release(&cached->arena);
        free(cached);
    }
}

void heads_evict(struct heads *heads, struct cached *cached)
{
    map_remove(&heads->by_name, &cached->by_name);
    list_remove(&cached->by_use);
    heads->size -= cached->size;
    budget_release(BUDGET_CACHE, cached->size);
    release(cached);
}

void heads_free(struct heads *heads)
{
    while (heads && heads->by_use.first)
        heads_evict(heads, CONTAINER_OF(heads->by_use.first, struct cached, by_use));
    free(heads);
}

struct bytes heads_key(struct arena *arena, const struct catalog_view *catalog, struct table_name name)
{
    size_t size =
        sizeof catalog->address + strlen(catalog->name) + strlen(name.namespace) + strlen(name.table) + 3;
    char *key = arena_alloc(arena, size), *names = mempcpy(key, &catalog->address, sizeof catalog->address);

    stpcpy(stpcpy(stpcpy(names, catalog->name) + 1, name.namespace) + 1, name.table);
    return bytes_of(key, size);
}

struct cached *cached_hold(struct cached *cached, struct arena *arena)
{
    cached->users++;
    arena_defer(arena, release, cached);
    return cached;
}

static struct cached *find(struct heads *heads, struct arena *arena, struct bytes key)
{
    struct cached *cached = MAP_FIND(&heads->by_name, key, struct cached, by_name);

    if (cached)
        list_append(&heads->by_use, &cached_hold(cached, arena)->by_use);
    return cached;
}

struct cached *heads_find(struct heads *heads, struct arena *arena, struct bytes key)
{
    pthread_mutex_lock(&heads->mutex);
    struct cached *cached = find(heads, arena, key);
    pthread_mutex_unlock(&heads->mutex);
    return cached;
}

const struct head *heads_peek(struct heads *heads, struct arena *arena, const struct catalog_view *catalog,
                              struct table_name name)
{
    pthread_mutex_lock(&heads->mutex);
    const struct cached *cached = find(heads, arena, heads_key(arena, catalog, name));
    bool trusted =
        cached && (clock_now_ms() < cached->trusted_until_ms || (cached->checking > 0 && cached->stands_in));
    pthread_mutex_unlock(&heads->mutex);
    return trusted && cached->stored_ms ? &cached->head : NULL;
}

const struct head *heads_fallback(struct heads *heads, struct arena *arena,
                                  const struct catalog_view *catalog, struct table_name name)
{
    const struct cached *cached = heads_find(heads, arena, heads_key(arena, catalog, name));

    return cached && cached->stored_ms ? &cached->head : NULL;
}

const struct head *heads_last(struct heads *heads, struct arena *arena, const struct catalog_view *catalog,
                              struct table_name name)
{
    const struct cached *cached = heads_find(heads, arena, heads_key(arena, catalog, name));

    return cached && !cached->restored ? &cached->head : NULL;
}

const struct head *head_hold(const struct head *head, struct arena *arena)
{
    return &cached_hold((struct cached *)head, arena)->head;
}

int64_t head_load_ms(const struct head *head)
{
    return ((const struct cached *)head)->load_ms;
}

struct table_state head_state(const struct head *head)
{
    struct table_state state = head->lineage.state;

    state.checked_ms = ((const struct cached *)head)->checked_ms;
    return state;
}

void heads_distrust(struct heads *heads, const struct catalog_view *catalog, struct table_name name)
{
    struct arena arena = {0};

    pthread_mutex_lock(&heads->mutex);
    struct cached *cached = find(heads, &arena, heads_key(&arena, catalog, name));

    if (cached) {
        cached->trusted_until_ms = 0;
        cached->stands_in = false;
        cached->distrusted_ticket = heads->tickets;
    }
    pthread_mutex_unlock(&heads->mutex);
    arena_release(&arena);
}

void cached_complete(struct cached *cached, const struct catalog_view *catalog)
{
    cached->head.lineage.cache = &cached->replacement;
    pthread_mutex_init(&cached->replacement.mutex, NULL);
    cached->catalog = arena_strdup(&cached->arena, catalog->name);
    cached->address = catalog->address;
    cached->config_hash = catalog->hash;
    cached->size = (int64_t)(sizeof *cached + arena_footprint(&cached->arena));
}

/* Leaves *loaded NULL where `known` is still the table's head. */
static enum status load(const struct catalog_view *catalog, struct arena *arena, struct table_name name,
                        const struct cached *known, struct cached **loaded, struct error *err)
{
    struct arena scratch = {0};
    int64_t start_us = clock_steady_us();
    struct table *table;
    /* A catalog can begin to take commits while the table stays as it is. */
    bool may_serve =
        known && known->config_hash == catalog->hash && !known->head.subject.table->commit_refusal;
    enum status status =
        catalog_load(catalog->client, &scratch, name, may_serve ? known->version : NO_VERSION, &table, err);

    if (status == STATUS_OK && table) {
        struct cached *cached = *loaded = cached_hold(memory_zeroed(sizeof *cached), arena);

        cached->version = catalog_version_of(table->metadata_location);
        cached->load_ms = (clock_steady_us() - start_us) / 1000;
        status = head_make(&cached->arena, catalog, table, &cached->head, err);
        if (status == STATUS_OK)
            cached_complete(cached, catalog);
    }
    arena_release(&scratch);
    return status;
}

void heads_install(struct heads *heads, struct bytes key, struct cached *loaded, uint64_t ticket)
{
    struct cached *present = MAP_FIND(&heads->by_name, key, struct cached, by_name);

    if (present && present->ticket > ticket)
        return;
    if (present && loaded)
        loaded->distrusted_ticket = present->distrusted_ticket;
    if (present)
        heads_evict(heads, present);
    if (!loaded)
        return;
    loaded->users++;
    map_add(&heads->by_name, &loaded->by_name, arena_copy(&loaded->arena, key));
    list_append(&heads->by_use, &loaded->by_use);
    heads->size += loaded->size;
    budget_charge(BUDGET_CACHE, loaded->size);
    while (heads->size > budget_share(BUDGET_CACHE) / 2 && heads->by_use.first != &loaded->by_use)
        heads_evict(heads, CONTAINER_OF(heads->by_use.first, struct cached, by_use));
}

/* A steady stream of rows does not wait for checks. After a lull the table may have become another. */
static void begin_check(struct cached *cached)
{
    if (cached->checking++ == 0)
        cached->stands_in = clock_now_ms() < cached->trusted_until_ms + FRESH_MS;
}

static void confirm(struct cached *cached, uint64_t ticket, int64_t begun_ms)
{
    cached->checked_ms = MAX(cached->checked_ms, begun_ms);
    cached->ticket = MAX(cached->ticket, ticket);
    if (ticket > cached->distrusted_ticket)
        cached->trusted_until_ms = clock_now_ms() + FRESH_MS;
}

enum status heads_check(struct heads *heads, struct arena *arena, const struct catalog_view *catalog,
                        struct table_name name, const struct head **head, struct error *err)
{
    struct bytes key = heads_key(arena, catalog, name);
    struct cached *loaded = NULL;
    int64_t begun_ms = clock_now_ms();

    pthread_mutex_lock(&heads->mutex);
    struct cached *known = find(heads, arena, key);
    uint64_t ticket = ++heads->tickets;

    if (known)
        begin_check(known);
    pthread_mutex_unlock(&heads->mutex);

    enum status status = load(catalog, arena, name, known, &loaded, err);
    bool is_gone = status == STATUS_NOT_FOUND, is_new = status == STATUS_OK && loaded;
    struct cached *result = is_new ? loaded : known;

    if (is_gone)
        result = NULL;
    pthread_mutex_lock(&heads->mutex);
    if (known)
        known->checking--;
    if (is_new || is_gone)
        heads_install(heads, key, result, ticket);
    if (result && status == STATUS_OK)
        confirm(result, ticket, begun_ms);
    else if (result)
        result->trusted_until_ms = clock_now_ms() + REST_AFTER_FAILURE_MS;
    pthread_mutex_unlock(&heads->mutex);
    if (is_gone)
        heads_remove_stored(heads, catalog, name, key);
    else if (is_new)
        heads_update_stored(heads, catalog, name, loaded, false);
    *head = result && !result->restored ? &result->head : NULL;
    return status;
}
