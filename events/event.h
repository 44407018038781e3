/* Commit events: every wire format that Sinter accepts, turned into one struct. Decoding is pure. An event is
 * only a hint, and no location in it is ever opened. */
#pragma once

#include "base/json.h"

enum event_outcome {
    EVENT_HINT,     /* something may have happened to the table */
    EVENT_IGNORED,  /* understood, and of no interest: a scan report, a data file's notification */
    EVENT_REJECTED, /* not understood; `problem` says why */
};

enum event_action {
    EVENT_COMMIT,
    EVENT_CREATE,
    EVENT_DROP,
    EVENT_RENAME, /* the table is named as it was, and `new_namespace` and `new_table` as it is */
};

/* Text that the event does not give is NULL. A hint names its table by `namespace` and `table`, or else by
 * `qualified_name`, `metadata_location` or `uuid`. Namespace levels are joined by the byte 0x1f. */
struct event {
    size_t index; /* of the item in the request; one notification can hold several events */
    enum event_outcome outcome;
    const char *problem;

    enum event_action action;
    const char *catalog;   /* a configured name or alias */
    bool catalog_is_guess; /* it is the producer's own name for the catalog, which may mean nothing here */
    const char *namespace;
    const char *table;
    const char *qualified_name; /* dotted, and normally led by the engine's alias for the catalog */
    const char *metadata_location;
    const char *uuid;
    const char *new_namespace;
    const char *new_table;

    bool has_snapshot_id;
    int64_t snapshot_id;
};

struct event_list {
    struct event *items;
    size_t count;
};

/* The request that carried the events. `header` looks one up by its lower-case name, or returns NULL. */
struct event_request {
    struct bytes body;
    const char *(*header)(void *context, const char *name);
    void *context;
};

/* Decodes one event, an array or NDJSON into the arena. Fails with STATUS_INVALID only when the body as a
 * whole cannot be read; a bad item among others becomes an EVENT_REJECTED. */
enum status events_decode(struct arena *arena, const struct event_request *request, struct event_list *events,
                          struct error *err) MUST_CHECK;
