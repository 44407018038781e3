/* What the last load of each table said that later requests can use: its ETag, the token for its commits, and
 * whether the catalog refused to vend credentials. Tables are known by their URLs.
 *
 * The cache holds at most 16 MiB, and forgets the least recently used tables first. Forgetting one costs at
 * most a full reply and a refused request. Any thread may call; one mutex guards the whole cache. */
#pragma once

#include "base/arena.h"

struct load_cache_entry {
    uint64_t version;  /* that the ETag stands for */
    const char *etag;  /* or NULL */
    const char *token; /* for requests about this table, or NULL */
};

struct load_cache;

struct load_cache *load_cache_new(void) NEVER_NULL;
void load_cache_free(struct load_cache *cache);

/* A copy, which is zero for a table that has none. */
struct load_cache_entry load_cache_get(struct load_cache *cache, struct arena *arena, const char *url);
void load_cache_put(struct load_cache *cache, const char *url, struct load_cache_entry entry);

/* A refusal to vend credentials for the table is remembered for ten minutes, whatever is put meanwhile. */
void load_cache_note_vending_refused(struct load_cache *cache, const char *url);
bool load_cache_vending_was_refused(struct load_cache *cache, const char *url);
