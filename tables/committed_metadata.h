/* The metadata that a commit through Sinter has left, which spares the next refresh its load. It is used only
 * where it descends from the version last seen, so one that comes late or is of a namesake does no harm. One
 * thread at a time. */
#pragma once

#include "tables/catalog_view.h"

struct committed_metadata {
    struct arena arena;
    struct table *table;
    uint64_t version;
};

/* From a reply that has `metadata-location` and `metadata`. NULL if it cannot be read, or the cache has no
 * room. */
struct committed_metadata *committed_metadata_new(const struct catalog_view *catalog, struct bytes reply);
void committed_metadata_free(struct committed_metadata *committed);

/* Whether its metadata log has that version. */
bool committed_metadata_follows(const struct committed_metadata *committed, uint64_t version);
