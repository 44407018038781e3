/* Work that waits to be published to the main branch (write-audit-publish). A fast-forward fails once main
 * has moved, and so does the cherry-pick of anything but an append or a dynamic overwrite. Pure, and reads no
 * file. */
#pragma once

#include "evaluator/configured_table.h"

struct unpublished {
    int64_t until_ms;   /* when it is too old to wait for; 0 where there is none */
    const char *branch; /* borrowed from the table; NULL for a staged snapshot */
    int64_t snapshot_id;
};

/* Of the young branches and staged snapshots that can still be published, the one to wait for the longest. */
struct unpublished unpublished_find(const struct configured_table *configured, int64_t now_ms);
