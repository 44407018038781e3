/* The summary of a new snapshot (spec, "Optional Snapshot Summary Fields"). */
#pragma once

#include "formats/iceberg/snapshot_draft.h"

/* `list` is the new snapshot's, and `dropped` the delete files that it no longer has. */
void summary_write(struct arena *arena, const struct file_change *change, const struct delete_set *dropped,
                   const struct snapshot *parent, const struct manifest_list *list, struct json *summary);
