/* The history that streaming upserts into a v3 table need.
 *
 * A commit through Iceberg's Java library that adds deletion vectors is validated against every snapshot
 * since the one that its writer started from. Flink's sinks, and others like them, name no such snapshot. The
 * library then reads the branch's whole ancestry, and fails with "Cannot determine history" unless that ends
 * in a snapshot without a parent.
 *
 * So expiry must either take the link to its parent from the oldest snapshot that it keeps, as PyIceberg's
 * does, or keep them all. The REST protocol has no update for the first.
 *
 * A branch may get upserts if the table sets `write.upsert.enabled`, or its history has an upsert or an
 * equality delete. A writer counts as running if it has committed since `since_ms`. Such a writer may still
 * be reading the expired history, so expiry waits before it deletes the files: `sinter.expire.rest-delay`,
 * plus 0.1 s for each ancestor. */
#pragma once

#include "formats/iceberg/table.h"

/* Clears the flags of the snapshots that a running writer validates against, and returns how many
 * were set. */
size_t upsert_history_keep(const struct table *table, int64_t since_ms, bool *removed);

/* Adds the updates that unlink, on each branch that may get upserts, the oldest snapshot that the flagged
 * ones leave. They are only for commit_apply(). */
void upsert_history_unlink(struct json *commit, const struct table *table, const bool *removed);

/* How many manifest lists a running writer reads for a commit; 0 where there is no such writer. */
size_t upsert_history_length(const struct table *table, int64_t since_ms);
