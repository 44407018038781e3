/* The service's settings: a flag beats SINTER_* in the environment, which beats the file. */
#pragma once

#include "base/log.h"
#include "engine/spark/spark.h"
#include "service/http/server.h"
#include "tables/registry.h"
#include "wal/wal.h"

struct config {
    const char *path; /* of the file, or NULL */
    struct server_config server;
    const char *data_dir;
    const char *scratch_dir; /* or NULL */
    int64_t memory_limit_bytes;
    const char *memory_note; /* the limit and where it comes from, for people */
    bool memory_may_run_out; /* the machine or container has too little for it */
    int64_t workers;
    int64_t drain_timeout_ms;
    int64_t job_history;
    int64_t metrics_tables;
    int64_t scratch_limit_bytes;
    int64_t query_workers;
    int64_t query_timeout_ms;
    int64_t fresh_retention_ms;
    int64_t storage_rate;
    int64_t storage_cache_bytes;
    const char *wal_location;          /* or NULL */
    const struct storage *wal_storage; /* for that location */
    struct wal_config wal;
    struct spark_config spark;
    enum log_level log_level;
    enum log_format log_format;
    struct registry_config registry; /* without its data_dir */
};

/* `flags` maps keys of the file, and "config", to text. The config lives in the arena. */
enum status config_load(struct arena *arena, const struct json *flags, struct config *config,
                        struct error *err) MUST_CHECK;

/* The first setting that differs and that only a restart can change, or NULL. */
const char *config_needs_restart(const struct config *running, const struct config *next);
