/* Keeps a table's statistics files in use as its snapshots come and go (spec, "Table Statistics" and
 * "Partition Statistics").
 *
 * Spark takes only the file that is listed for the very snapshot that it reads. Trino takes that of the
 * nearest ancestor, as far back as the ancestry is unbroken. So a file is listed again for a later snapshot.
 * Its blobs go on naming the snapshot that they were computed from. */
#pragma once

#include "formats/iceberg/table.h"

/* Adds to a commit that adds `snapshot` on top of `head` the updates that list for it those of its parent's
 * files that are still true. */
void statistics_carry(struct json *commit, const struct table *head, const struct json *snapshot);

/* The updates that keep each branch's newest statistics once the flagged snapshots are removed: a JSON array
 * in the arena. */
struct json *statistics_moves(struct arena *arena, const struct table *table, const bool *removed);

/* The file that one of those updates lists. */
const char *statistics_moved_path(const struct json *update);
