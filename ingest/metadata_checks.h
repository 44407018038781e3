/* Asks the catalogs for the heads that posts wait for. A post holds no thread meanwhile, and posts to one
 * table share a check.
 *
 * A check that outlasts the posts' patience, or takes a while to fail, has stalled. Posts stop waiting for
 * it, and for every check of a catalog that has answered nothing else either; see stalls.h. It is repeated in
 * the background until it is answered, and from then on posts wait again. Any thread may call. */
#pragma once

#include "ingest/metadata_cache.h"
#include "tables/catalogs.h"

/* One table of a wait. */
struct metadata_want {
    struct table_name name;
    bool asked; /* the others are passed over */
    const struct cached_metadata
        *metadata; /* the last known one or NULL, until the catalog tells otherwise */

    bool ended; /* a check has ended for it, with this status */
    enum status status;
    const struct error *failure; /* unless that is STATUS_OK */
    bool confirmed;              /* that check began during the wait, and succeeded */

    /* These are head_checks.c's. */
    struct metadata_wait *wait;
    struct link link;
    bool joined_late;
};

enum metadata_need {
    NEED_RECENT,    /* a check that is under way will do */
    NEED_NEW,       /* only one that begins from now on will */
    NEED_AN_ANSWER, /* likewise, and for as long as it takes */
};

struct metadata_wait {
    struct arena *arena; /* holds the heads and failures; nothing else may use it during the wait */
    struct catalog_report catalog;
    enum metadata_need need;
    struct metadata_want *wants;
    size_t count;
    void (*done)(struct metadata_wait *wait); /* must not wait, and may run at once */

    /* These are head_checks.c's. */
    size_t pending;
    bool gave_up;
    struct link link;
};

struct metadata_checks;

struct metadata_checks *metadata_checks_new(struct metadata_cache *metadata_cache,
                                            struct registry *registry) NEVER_NULL;

/* Starts no more checks. No wait may be left. */
void metadata_checks_stop(struct metadata_checks *checks);

/* Once the catalogs' pools have ended. */
void metadata_checks_free(struct metadata_checks *checks);

void metadata_checks_wait(struct metadata_checks *checks, struct metadata_wait *wait);

/* Whether a check of that catalog has stalled. */
bool metadata_checks_have_stalled(struct metadata_checks *checks, const struct catalog_view *catalog);
