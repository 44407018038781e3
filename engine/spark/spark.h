/* The user's Spark cluster, as the configuration describes it. */
#pragma once

#include "base/json.h"

#define SPARK_ENGINE_NAME "spark"

struct spark_config {
    const char *master; /* NULL where there is no cluster */
    const char *submit; /* a path, or a name on PATH */
    int64_t min_plan_bytes;
    int64_t timeout_ms;
    int64_t max_runs;
    const struct json *conf; /* Spark's own properties, all strings; or NULL */
};

/* Check `master`, which may be NULL, and a member of `conf`. No message quotes the value. */
enum status spark_master_check(const char *master, struct error *err) MUST_CHECK;
enum status spark_conf_check(const char *key, const struct json *value, struct error *err) MUST_CHECK;

/* What starts the driver program at `driver_path`. Of `conf` it has only what must be known before the JVM
 * starts, since any user can read a command line. */
struct json *spark_command(struct arena *arena, const struct spark_config *config, const char *driver_path);

/* The text with the secrets among the properties, which may be NULL, left out. */
const char *spark_redact(struct arena *arena, const char *text, const struct json *properties);
