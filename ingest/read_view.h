/* One version of a table, and the rows of the log that it lacks: together every acknowledged row, once. Any
 * thread may call. */
#pragma once

#include "ingest/metadata_cache.h"

struct tail_source {
    struct wal *wal;
    struct heads *heads;
    struct registry *registry;
    const struct catalog_view *catalog;
    bool allow_stale;
};

/* It lasts as long as its arena. */
struct tail {
    const struct head *head;
    struct wal_pin pin;
    bool stale; /* the catalog has not confirmed the head */

    struct wal_batch *batches;
    size_t count;
    int64_t held_rows; /* which are left out */
};

/* Sets the head and the pin. Waits on the catalog. After STATUS_UNAVAILABLE the head may be an old one. */
enum status tail_pin(const struct tail_source *source, struct arena *arena, struct table_name name,
                     struct tail *tail, struct error *err) MUST_CHECK;

/* Chooses the pinned batches that this version lacks: the head's, or any later one of the same table.
 * STATUS_CONFLICT where that cannot be told. */
enum status tail_select(struct arena *arena, const struct table *table, struct lineage lineage,
                        struct tail *tail, struct error *err) MUST_CHECK;

/* Both, for the head. */
enum status tail_read(const struct tail_source *source, struct arena *arena, struct table_name name,
                      struct tail *tail, struct error *err) MUST_CHECK;
