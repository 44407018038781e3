/* Loading and evaluating one table. */
#pragma once

#include "tables/registry.h"

enum refresh_depth {
    REFRESH_IF_CHANGED, /* reads no file while the catalog has the same version */
    REFRESH_IMPORTS,    /* likewise, once all its snapshots have been examined for imports */
    REFRESH_LOAD,
    REFRESH_RESCAN, /* trusts no cached evaluation or summary */
};

/* Waits for a refresh that is running, and then runs one on this thread. A table that turns out to be blocked
 * is a success; one that is gone is STATUS_NOT_FOUND, and is forgotten. */
enum status runtime_refresh(struct runtime *runtime, enum refresh_depth depth, struct error *err) MUST_CHECK;
