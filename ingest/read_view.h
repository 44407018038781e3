/* One version of a table, and the rows of the log that it lacks: together every acknowledged row, once. Any
 * thread may call. */
#pragma once

#include "ingest/metadata_cache.h"

struct read_view_source {
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    struct registry *registry;
    const struct catalog_view *catalog;
    bool allow_stale;
};

/* It lasts as long as its arena. */
struct read_view {
    const struct cached_metadata *metadata;
    struct wal_pin pin;
    bool stale; /* the catalog has not confirmed the head */

    struct wal_batch *batches;
    size_t count;
    int64_t held_rows; /* which are left out */
};

/* Sets the head and the pin. Waits on the catalog. After STATUS_UNAVAILABLE the head may be an old one. */
enum status read_view_pin(const struct read_view_source *source, struct arena *arena, struct table_name name,
                          struct read_view *read_view, struct error *err) MUST_CHECK;

/* Chooses the pinned batches that this version lacks: the head's, or any later one of the same table.
 * STATUS_CONFLICT where that cannot be told. */
enum status read_view_select(struct arena *arena, const struct table *table,
                             struct table_incarnation incarnation, struct read_view *read_view,
                             struct error *err) MUST_CHECK;

/* Both, for the head. */
enum status read_view_open(const struct read_view_source *source, struct arena *arena, struct table_name name,
                           struct read_view *read_view, struct error *err) MUST_CHECK;
