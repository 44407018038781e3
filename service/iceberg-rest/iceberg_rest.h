/* Iceberg's REST catalog protocol (rest-catalog-open-api.yaml), at /iceberg and /iceberg-fresh. */
#pragma once

#include "ingest/metadata_cache.h"
#include "service/http/server.h"
#include "tables/registry.h"

struct iceberg_rest;
struct scheduler;

/* All of it is borrowed. */
struct iceberg_rest_config {
    struct database *state;
    struct registry *registry;
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    const char *scratch_dir;
    int64_t scratch_bytes;
    int64_t fresh_retention_ms;
    struct scheduler *scheduler;
};

/* Adds the routes to a server that has not started, and begins to remove fresh views that have expired. */
enum status iceberg_rest_open(const struct iceberg_rest_config *config, struct server *server,
                              struct iceberg_rest **out, struct error *err) MUST_CHECK;

/* Counts for each view from its next load. Any thread may call. */
void iceberg_rest_set_retention(struct iceberg_rest *rest, int64_t retention_ms);

/* The server must have been closed. */
void iceberg_rest_close(struct iceberg_rest *rest);
