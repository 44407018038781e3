/* Turns events into wanted refreshes. Afterwards an event that is still an EVENT_HINT has been accepted. */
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
    struct committed_metadata
        *committed;         /* of the one event's table, or NULL; the caller frees what is here afterwards */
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
