/* Turns events into wanted refreshes. Afterwards an event that is still an EVENT_HINT has been accepted.
 *
 * An event is only a hint, and may be lost, late, repeated or false.
 *
 * - An event for the snapshot or version that is already evaluated is accepted, and costs nothing more.
 * - Otherwise the table is marked in state.db before the reply, so that a restart refreshes it. The mark
 *   stays for 30 s after the refresh, so a busy table's events need no further write.
 * - If a table's last event led to no change, its next refresh goes through a rate-limited queue.
 * - An unknown table gets a runtime only once its catalog confirms it. Look-ups that find nothing are limited
 *   to 20 a second for each catalog, after a burst of 100. */
#pragma once

#include "events/event.h"
#include "tables/committed_metadata.h"
#include "tables/registry.h"

struct lookup;

struct intake {
    struct registry *registry;
    struct arena *arena;
    struct event_list events;
    bool landed; /* Sinter has seen the commits succeed, so their tables exist and show them */
    /* The metadata of the one event's table, or NULL. The caller frees whatever is here afterwards. */
    struct committed_metadata *committed;
    struct lookup *lookups; /* tables that only their catalog can tell of */
    size_t lookup_count;
    bool unsaved;        /* the reply has to wait for registry_when_saved() */
    enum status trouble; /* STATUS_OVERLOADED or STATUS_UNAVAILABLE, if that is why an event was rejected */
};

/* Follows the events for known tables, and lists the others. Waits on nothing. */
void intake_known(struct intake *intake);

/* The threads of the one catalog that those concern, or NULL if they concern several. */
struct pool *intake_pool(const struct intake *intake);

/* Asks the catalogs about the others. Misses are rate-limited, and leave nothing in memory. */
void intake_unknown(struct intake *intake);
