/* The updates that take something out of a table's metadata. Each edits the JSON in place, and does nothing
 * where its object is already gone. A malformed update is STATUS_INVALID. */
#pragma once

#include "base/json.h"

/* With the snapshots go their statistics, the refs that name them, and the snapshot log up to the last of
 * them: a log with a gap would send a reader by time to the wrong snapshot. */
enum status metadata_remove_snapshots(struct json *metadata, const struct json *update,
                                      struct error *err) MUST_CHECK;

/* Without the main branch, a table has no current snapshot. */
enum status metadata_remove_ref(struct json *metadata, const struct json *update,
                                struct error *err) MUST_CHECK;

/* Moves a snapshot's `parent-snapshot-id` into its summary, where only Sinter looks for it. */
enum status metadata_unlink_parent(struct json *metadata, const struct json *update,
                                   struct error *err) MUST_CHECK;

/* `list` is "statistics" or "partition-statistics". */
enum status metadata_remove_statistics(struct json *metadata, const char *list, const struct json *update,
                                       struct error *err) MUST_CHECK;
