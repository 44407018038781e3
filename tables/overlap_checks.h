/* Other tables whose files a deletion could hit. These calls wait on catalogs. A table that is in the way is
 * STATUS_UNSUPPORTED, and the message names it. */
#pragma once

#include "tables/registry.h"

struct resident {
    const struct catalog_view *catalog;
    struct table_name name;
    const struct table *table;
};

bool resident_is(const struct resident *resident, const char *catalog, struct table_name name);

/* Looks among the known tables for a copy: one that was registered from this table's metadata. */
enum status overlap_check_copies(struct registry *registry, const struct resident *resident,
                                 struct error *err) MUST_CHECK;

/* Looks among the known tables for a copy, or for a table that writes to this one's location. */
enum status overlap_check_location(struct registry *registry, const struct resident *resident,
                                   struct error *err) MUST_CHECK;
