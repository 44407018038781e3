/* What all compactions that go to Spark share: the folder that has their runs, and how many there are. Any
 * thread may use the counts. */
#pragma once

#include "engine/spark/spark.h"
#include "state/job_rows.h"

#include <stdatomic.h>

struct spark_runs {
    const struct spark_config *config;
    const char *folder; /* has a folder for each run, named after its job */
    _Atomic int64_t running, waiting;
};

const char *spark_runs_folder(const struct spark_runs *runs, struct arena *arena, const char *job_id);

/* Ends and removes the runs that belong to no unfinished job. Call it before any worker starts. */
enum status spark_runs_remove_stale(const struct spark_runs *runs, struct database *state,
                                    struct error *err) MUST_CHECK;
