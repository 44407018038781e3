/* The metadata that a commit through /iceberg has left, which the next refresh can use instead of a load.
 *
 * It is used only if its metadata log has the version that was last evaluated, and no other event is waiting.
 * So replies that overtake each other, a commit that went around Sinter, or another table of the same name
 * cost a load and never a wrong verdict. Its memory counts against the cache's share. One thread at a time.
 */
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
