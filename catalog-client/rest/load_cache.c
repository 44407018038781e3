#include "catalog-client/rest/load_cache.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"

#include <pthread.h>
#include <stdlib.h>

#define MOST_BYTES (16 * MIB)
#define REFUSAL_KEPT_MS (10 * MINUTE_MS)

struct entry {
    struct map_entry by_url;
    struct link by_use;
    size_t size;
    struct memo memo;
    int64_t refused_until_ms;
    char texts[];
};

struct memos {
    pthread_mutex_t mutex;
    struct map by_url;
    struct list by_use;
    size_t size;
};

struct memos *memos_new(void)
{
    struct memos *memos = memory_zeroed(sizeof *memos);

    pthread_mutex_init(&memos->mutex, NULL);
    return memos;
}

static void forget(struct memos *memos, struct entry *entry)
{
    map_remove(&memos->by_url, &entry->by_url);
    list_remove(&entry->by_use);
    memos->size -= entry->size;
    free(entry);
}

static void shrink(struct memos *memos, size_t most_bytes)
{
    while (memos->size > most_bytes)
        forget(memos, CONTAINER_OF(list_take_first(&memos->by_use), struct entry, by_use));
}

void memos_free(struct memos *memos)
{
    shrink(memos, 0);
    free(memos);
}

struct memo memos_get(struct memos *memos, struct arena *arena, const char *url)
{
    struct memo copy = {0};

    pthread_mutex_lock(&memos->mutex);
    struct entry *entry = MAP_FIND(&memos->by_url, bytes_of_text(url), struct entry, by_url);

    if (entry) {
        list_append(&memos->by_use, &entry->by_use);
        copy = (struct memo){entry->memo.version,
                             *entry->memo.etag ? arena_strdup(arena, entry->memo.etag) : NULL,
                             *entry->memo.token ? arena_strdup(arena, entry->memo.token) : NULL};
    }
    pthread_mutex_unlock(&memos->mutex);
    return copy;
}

static struct entry *entry_new(const char *url, uint64_t version, const char *etag, const char *token)
{
    size_t size = sizeof(struct entry) + strlen(url) + strlen(etag) + strlen(token) + 3;
    struct entry *entry = memory_zeroed(size);
    char *etag_copy = stpcpy(entry->texts, url) + 1, *token_copy = stpcpy(etag_copy, etag) + 1;

    stpcpy(token_copy, token);
    entry->size = size;
    entry->memo = (struct memo){version, etag_copy, token_copy};
    return entry;
}

static void add(struct memos *memos, const char *url, struct memo memo, int64_t refused_until_ms)
{
    struct entry *entry =
        entry_new(url, memo.version, memo.etag ? memo.etag : "", memo.token ? memo.token : "");

    entry->refused_until_ms = refused_until_ms;
    map_add(&memos->by_url, &entry->by_url, bytes_of_text(entry->texts));
    list_append(&memos->by_use, &entry->by_use);
    memos->size += entry->size;
    shrink(memos, MOST_BYTES);
}

void memos_put(struct memos *memos, const char *url, struct memo memo)
{
    pthread_mutex_lock(&memos->mutex);
    struct entry *entry = MAP_FIND(&memos->by_url, bytes_of_text(url), struct entry, by_url);
    int64_t refused_until_ms = entry ? entry->refused_until_ms : 0;

    if (entry)
        forget(memos, entry);
    if (memo.etag || memo.token || refused_until_ms > clock_now_ms())
        add(memos, url, memo, refused_until_ms);
    pthread_mutex_unlock(&memos->mutex);
}

void memos_note_vending_refused(struct memos *memos, const char *url)
{
    int64_t until_ms = clock_now_ms() + REFUSAL_KEPT_MS;

    pthread_mutex_lock(&memos->mutex);
    struct entry *entry = MAP_FIND(&memos->by_url, bytes_of_text(url), struct entry, by_url);

    if (entry)
        entry->refused_until_ms = until_ms;
    else
        add(memos, url, (struct memo){0}, until_ms);
    pthread_mutex_unlock(&memos->mutex);
}

bool memos_vending_was_refused(struct memos *memos, const char *url)
{
    pthread_mutex_lock(&memos->mutex);
    struct entry *entry = MAP_FIND(&memos->by_url, bytes_of_text(url), struct entry, by_url);
    bool refused = entry && entry->refused_until_ms > clock_now_ms();

    pthread_mutex_unlock(&memos->mutex);
    return refused;
}
