/* Reading many of a table's manifests or manifest lists at once. */
#pragma once

#include "formats/iceberg/manifest.h"

/* The reader is the running thread's own. */
typedef enum status manifest_step(void *context, struct manifest_reader *reader, size_t index,
                                  struct error *err);

/* Runs steps 0 to count - 1 on a few threads. After a failure no further step starts. */
enum status manifest_run_parallel(const struct table *table, struct cancel *cancel, size_t count,
                                  manifest_step *step, void *context, struct error *err) MUST_CHECK;

/* How many threads that is at most. */
size_t manifest_thread_count(const struct table *table);
