/* The metadata that a commit through Sinter has left, which spares the next refresh its load. It is used only
 * where it descends from the version last seen, so one that comes late or is of a namesake does no harm. One
 * thread at a time. */
#pragma once

#include "tables/catalog_view.h"

struct offer {
    struct arena arena;
    struct table *table;
    uint64_t version;
};

/* From a reply that has `metadata-location` and `metadata`. NULL if it cannot be read, or the cache has no
 * room. */
struct offer *offer_new(const struct catalog_view *catalog, struct bytes reply);
void offer_free(struct offer *offer);

/* Whether its metadata log has that version. */
bool offer_follows(const struct offer *offer, uint64_t version);
