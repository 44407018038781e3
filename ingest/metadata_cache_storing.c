/* When heads are written to state.db, read back and forgotten. */
#include "ingest/metadata_cache_entry.h"

#include "base/clock.h"
#include "base/log.h"
#include "ingest/stored_metadata.h"
#include "tables/catalogs.h"

/* A row may have failed to be written, or have gone with the record of a table that is back. */
#define STORE_AGAIN_MS (10 * SECOND_MS)

void heads_update_stored(struct heads *heads, const struct catalog_view *catalog, struct table_name name,
                         struct cached *given, bool create)
{
    struct head_key key = stored_head_key(catalog, name);
    struct arena arena = {0};
    struct error err;
    bool agrees;

    pthread_mutex_lock(&heads->store_mutex);
    struct cached *newest = heads_find(heads, &arena, heads_key(&arena, catalog, name));

    if (!newest || newest->restored)
        newest = given;
    if (stored_head_update(heads->state, &key, newest ? &newest->head : NULL, newest ? newest->checked_ms : 0,
                           create, &agrees, &err) != STATUS_OK)
        log_warning(
            "cannot save the metadata of %s, which its posts need after a restart with the catalog down: %s",
            table_name_text(&arena, name), err.message);
    if (newest && (agrees || create))
        newest->stored_ms = clock_now_ms();
    pthread_mutex_unlock(&heads->store_mutex);
    arena_release(&arena);
}

void heads_store(struct heads *heads, const struct catalog_view *catalog, struct table_name name,
                 const struct head *head)
{
    struct cached *cached = (struct cached *)head;

    if (!cached->restored && clock_now_ms() >= cached->stored_ms + STORE_AGAIN_MS)
        heads_update_stored(heads, catalog, name, cached, true);
}

/* Needs the store's lock, so that no removal comes between the reading and the caching. */
static struct cached *restore(struct heads *heads, struct arena *arena, const struct catalog_view *catalog,
                              struct table_name name)
{
    struct cached *cached = cached_hold(memory_zeroed(sizeof *cached), arena);
    struct bytes key = heads_key(arena, catalog, name);
    struct error err;
    enum status status = stored_head_read(heads->state, &cached->arena, catalog, name, &cached->head, &err);

    if (status != STATUS_OK && status != STATUS_NOT_FOUND)
        log_warning("cannot read the saved metadata of %s: %s", table_name_text(arena, name), err.message);
    if (status != STATUS_OK)
        return NULL;
    cached_complete(cached, catalog);
    cached->restored = true;
    cached->checked_ms = cached->head.lineage.state.checked_ms;
    cached->stored_ms = clock_now_ms();
    pthread_mutex_lock(&heads->mutex);
    heads_install(heads, key, cached, 0);
    pthread_mutex_unlock(&heads->mutex);
    return cached;
}

const struct head *heads_recover(struct heads *heads, struct arena *arena, const struct catalog_view *catalog,
                                 struct table_name name)
{
    pthread_mutex_lock(&heads->store_mutex);
    struct cached *cached = heads_find(heads, arena, heads_key(arena, catalog, name));

    if (!cached)
        cached = restore(heads, arena, catalog, name);
    pthread_mutex_unlock(&heads->store_mutex);
    if (!cached)
        return NULL;
    heads_store(heads, catalog, name, &cached->head);
    return &cached->head;
}

/* A post may have restored the head while its row was being removed. */
void heads_remove_stored(struct heads *heads, const struct catalog_view *catalog, struct table_name name,
                         struct bytes key)
{
    heads_update_stored(heads, catalog, name, NULL, false);
    pthread_mutex_lock(&heads->mutex);
    heads_install(heads, key, NULL, 0);
    pthread_mutex_unlock(&heads->mutex);
}

void heads_forget(struct heads *heads, const struct catalog_view *catalog, struct table_name name)
{
    struct arena arena = {0};
    struct bytes key = heads_key(&arena, catalog, name);

    pthread_mutex_lock(&heads->mutex);
    heads_install(heads, key, NULL, ++heads->tickets);
    pthread_mutex_unlock(&heads->mutex);
    heads_remove_stored(heads, catalog, name, key);
    arena_release(&arena);
}

void heads_follow_catalogs(struct heads *heads, struct registry *registry)
{
    struct arena arena = {0};
    struct error err;
    size_t count;

    pthread_mutex_lock(&heads->store_mutex);
    const struct catalog_report *reports = catalogs_list(registry, &arena, &count);
    struct head_key *catalogs = ARENA_ARRAY(&arena, struct head_key, count + 1);

    for (size_t i = 0; i < count; i++)
        catalogs[i] = stored_head_key(reports[i].view, (struct table_name){0});
    if (head_rows_keep_only(heads->state, catalogs, count, &err) != STATUS_OK)
        log_warning("cannot forget the tables of catalogs that are gone: %s", err.message);
    pthread_mutex_lock(&heads->mutex);
    for (struct link *link = heads->by_use.first, *next; link; link = next) {
        struct cached *cached = CONTAINER_OF(link, struct cached, by_use);
        struct head_key key = {.catalog = cached->catalog, .address = cached->address};

        next = link->next;
        if (!head_key_is_of(&key, catalogs, count))
            heads_evict(heads, cached);
    }
    pthread_mutex_unlock(&heads->mutex);
    pthread_mutex_unlock(&heads->store_mutex);
    arena_release(&arena);
}
