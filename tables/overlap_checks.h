/* Other tables whose files a deletion could hit. These calls wait on catalogs. A table that is in the way is
 * STATUS_UNSUPPORTED, and the message names it. */
#pragma once

#include "tables/registry.h"

/* The table whose files are about to be deleted. */
struct file_owner {
    const struct catalog_view *catalog;
    struct table_name name;
    const struct table *table;
};

bool file_owner_is(const struct file_owner *owner, const char *catalog, struct table_name name);

/* Looks among the known tables for a copy: one that was registered from this table's metadata. */
enum status overlap_check_copies(struct registry *registry, const struct file_owner *owner,
                                 struct error *err) MUST_CHECK;

/* Looks among the known tables for a copy, or for a table that writes to this one's location. */
enum status overlap_check_location(struct registry *registry, const struct file_owner *owner,
                                   struct error *err) MUST_CHECK;
