/* Local copies of remote files that never change, within a bound on their bytes. Any thread may call. */
#pragma once

#include "storage/storage.h"

struct file_cache;

/* The folder is the cache's own. It is made when the first file comes. */
struct file_cache *file_cache_new(const char *folder, int64_t max_bytes) NEVER_NULL;

/* No copy may be held. */
void file_cache_free(struct file_cache *cache);

/* Sets each file's path to a copy that stays until the arena is released, and fetches at once those that the
 * cache lacks. STATUS_OVERLOADED where the copies that are held leave no room. On failure *failed is the
 * file's index. */
enum status file_cache_get(struct file_cache *cache, const struct storage *storage, struct arena *arena,
                           struct transfer *files, size_t count, size_t *failed,
                           struct error *err) MUST_CHECK;

/* Has the file fetched anew when it is next wanted, since a damaged one may be repaired under its name. */
void file_cache_forget(struct file_cache *cache, const struct storage *storage, const char *uri);
