/* The newest known metadata of the tables that are appended to or queried, cut down to the current snapshot.
 * It spares those paths a load, and lets appends go on while a catalog is down. Any thread may call. */
#pragma once

#include "ingest/cached_metadata.h"
#include "wal/backlog.h"

struct database;
struct metadata_cache;
struct registry;

struct metadata_cache *metadata_cache_new(struct database *state) NEVER_NULL;
void metadata_cache_free(struct metadata_cache *metadata_cache);

/* A head lasts as long as the arena that it was got with. Names must be normalised. */

/* Tells a table from those of other catalogs, and from those of the same catalog at another address. */
struct bytes metadata_cache_key(struct arena *arena, const struct catalog_view *catalog,
                                struct table_name name);

/* The next three are for posts. What they give is stored, so a table that takes rows on it also does after a
 * restart; and it may have come from state.db, and then serves nothing else. Each gives NULL for none. */

/* The head, if the catalog has confirmed it a moment ago or has just failed, or if the check that follows
 * such a moment is under way. Waits on nothing. */
const struct cached_metadata *metadata_cache_peek(struct metadata_cache *metadata_cache, struct arena *arena,
                                                  const struct catalog_view *catalog, struct table_name name);

/* The cached head however old. Waits on nothing. */
const struct cached_metadata *metadata_cache_fallback(struct metadata_cache *metadata_cache,
                                                      struct arena *arena, const struct catalog_view *catalog,
                                                      struct table_name name);

/* The cached head, or else the stored one. Waits on state.db. */
const struct cached_metadata *metadata_cache_recover(struct metadata_cache *metadata_cache,
                                                     struct arena *arena, const struct catalog_view *catalog,
                                                     struct table_name name);

/* Stores the head, if that is due. A failure is logged. Waits on state.db. */
void metadata_cache_store(struct metadata_cache *metadata_cache, const struct catalog_view *catalog,
                          struct table_name name, const struct cached_metadata *metadata);

/* Asks the catalog once. After any failure but STATUS_NOT_FOUND, *head is the last known one, or NULL. */
enum status metadata_cache_check(struct metadata_cache *metadata_cache, struct arena *arena,
                                 const struct catalog_view *catalog, struct table_name name,
                                 const struct cached_metadata **metadata, struct error *err) MUST_CHECK;

/* What rows that are checked against this head now must record of it. */
struct table_state cached_metadata_state(const struct cached_metadata *metadata);

/* Holds the head for another arena too. */
const struct cached_metadata *cached_metadata_retain(const struct cached_metadata *metadata,
                                                     struct arena *arena);

/* How long the catalog and the storage took to give it; 0 for one from state.db. */
int64_t cached_metadata_load_ms(const struct cached_metadata *metadata);

/* The table has just changed, so metadata_cache_peek() must not answer before the catalog has. */
void metadata_cache_distrust(struct metadata_cache *metadata_cache, const struct catalog_view *catalog,
                             struct table_name name);

/* The table is gone. Waits on state.db. */
void metadata_cache_forget(struct metadata_cache *metadata_cache, const struct catalog_view *catalog,
                           struct table_name name);

/* Forgets the tables of catalogs that have been removed, or point elsewhere now. Waits on state.db. */
void metadata_cache_follow_catalogs(struct metadata_cache *metadata_cache, struct registry *registry);

/* The last head that the catalog has given, however old, or NULL. */
const struct cached_metadata *metadata_cache_last(struct metadata_cache *metadata_cache, struct arena *arena,
                                                  const struct catalog_view *catalog, struct table_name name);

/* The table has just been found under this name. Where the log has its UUID's rows under another, they follow
 * it if that name is gone. If not, the table is a copy and they are not its rows: STATUS_CONFLICT. */
enum status metadata_cache_follow_rename(struct metadata_cache *metadata_cache, struct registry *registry,
                                         struct wal *wal, struct arena *arena,
                                         const struct stream_name *table, struct error *err) MUST_CHECK;

/* The same, for a caller that has asked the catalog about the name `known`: `namesake` is the head that it
 * has there, or NULL. */
enum status metadata_cache_decide_rename(struct wal *wal, struct arena *arena,
                                         const struct stream_name *table, const struct stream_name *known,
                                         const struct cached_metadata *namesake,
                                         struct error *err) MUST_CHECK;
