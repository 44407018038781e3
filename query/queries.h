/* Runs users' SQL in pooled worker processes, under hard limits of time and memory. */
#pragma once

#include "base/pool.h"
#include "engine/results/results.h"
#include "ingest/metadata_cache.h"

struct queries;

struct queries_config {
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    struct registry *registry;
    const char *scratch_dir; /* borrowed, like those above */
    int64_t scratch_bytes;
    int64_t workers;
    int64_t cache_bytes; /* for copies of remote files */
};

/* Starts no process until there is a query. */
struct queries *queries_new(const struct queries_config *config) NEVER_NULL;

/* Has the queries that are running or waiting fail once this time has come. */
void queries_stop_by(struct queries *queries, int64_t deadline_ms);
void queries_free(struct queries *queries);

/* The threads on which query_run() is to be called, one for each worker. */
struct pool *queries_pool(struct queries *queries);

enum query_failure {
    QUERY_FAILED, /* the status tells */
    QUERY_TIMED_OUT,
    QUERY_TOO_LARGE,
    QUERY_NO_SUCH_TABLE,
};

struct query_request {
    const char *sql;
    enum result_format format;
    const struct catalog_view *catalog;
    bool allow_stale;
    int64_t deadline_ms;
    int client;              /* a socket whose closing ends the query */
    struct result_sink sink; /* may answer STATUS_OVERLOADED after a short wait, and is then called again */

    /* Set before the sink's first call. */
    struct json *stats;

    enum query_failure failure;
    bool log_checked;
};

/* Each table is one snapshot, plus exactly the rows of the log that this snapshot lacks. */
enum status query_run(struct queries *queries, struct arena *arena, struct query_request *request,
                      struct error *err) MUST_CHECK;
