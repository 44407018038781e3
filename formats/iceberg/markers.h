/* Markers: the members of a snapshot's summary in which a writer records how far it has come. A writer that
 * restarts and finds no marker of its own commits the same rows again.
 *
 * `user_keys` names markers beyond the known ones. It has commas between the keys, and may be NULL. A key
 * that ends in `*` stands for all that begin so. */
#pragma once

#include "formats/iceberg/table.h"

#define FLINK_MARKER "flink.max-committed-checkpoint-id"

/* For each snapshot of `ancestry`, which has the newest first: whether it is some writer's last commit. */
bool *markers_find_newest(struct arena *arena, const struct snapshot *const *ancestry, size_t length,
                          const char *user_keys);

/* Some writers read only the current snapshot. Copies their markers from `parent`, which may be NULL, to the
 * summary of the snapshot that follows it. */
void markers_carry(const struct snapshot *parent, const char *user_keys, struct json *summary);

/* Whether markers_carry() would copy anything for a compaction. */
bool markers_need_carrying(const struct snapshot *parent, const char *user_keys);
