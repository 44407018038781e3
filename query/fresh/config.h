/* What fresh views are made with. */
#pragma once

#include "ingest/metadata_cache.h"
#include "tables/registry.h"

/* All of it is borrowed. */
struct fresh_config {
    struct database *state;
    struct registry *registry;
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    const char *scratch_dir;
    int64_t scratch_bytes;
    int64_t retention_ms;
};
