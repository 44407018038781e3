/* Where a table's new files go, by its `write.*.path` and `write.object-storage.*` properties. */
#pragma once

#include "formats/iceberg/table.h"

/* Inside the location of a table, for the temporary files of its fresh views. */
#define FRESH_FOLDER "_sinter-fresh"

const char *location_of_metadata(struct arena *arena, const struct table *table, const char *name);

/* The folder under which new data files go. */
const char *location_of_data_folder(struct arena *arena, const struct table *table);

/* The partition's spec must be one that the table has. */
const char *location_of_data(struct arena *arena, const struct table *table, struct bytes partition,
                             const char *name);

/* Whether a URI names something below a folder, by its spelling alone: no step of it may be "." or "..". */
bool location_is_inside(const char *uri, const char *folder);

/* Nothing marks an imported file, but importers set a name mapping, and keep the file's name. */
bool location_may_be_imported(const struct table *table, const char *uri);

/* Whether it is inside the table's location or metadata folder, or was written into its data folder. That
 * folder may be one for many uses, such as a bucket's root. */
bool location_is_own(const struct table *table, const char *uri);
