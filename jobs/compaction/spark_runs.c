#include "jobs/compaction/spark_runs.h"

#include "base/text.h"
#include "engine/spark/run.h"

#include <dirent.h>

const char *spark_runs_folder(const struct spark_runs *runs, struct arena *arena, const char *job_id)
{
    return arena_printf(arena, "%s/%s", runs->folder, job_id);
}

/* A run that was prepared and never recorded in its job holds secrets, and is made again if need be. */
static bool is_only_prepared(struct arena *arena, const char *folder, const struct job_row *row)
{
    return !text_equal(row->engine, SPARK_ENGINE_NAME) && spark_run_phase(arena, folder) < SPARK_RUNNING;
}

static enum status remove_stale(const struct spark_runs *runs, struct database *state, struct arena *arena,
                                DIR *listing, struct error *err)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct job_list jobs;

        /* The folder may have been there before Sinter, with someone else's files. */
        if (!text_is_uuid(entry->d_name))
            continue;
        TRY(job_rows_find(state, arena, &(struct job_query){.id = entry->d_name, .unfinished = true}, &jobs,
                          err));
        const char *folder = spark_runs_folder(runs, arena, entry->d_name);

        if (jobs.count == 0 || is_only_prepared(arena, folder, &jobs.rows[0]))
            spark_run_remove(arena, folder, true);
    }
    return STATUS_OK;
}

enum status spark_runs_remove_stale(const struct spark_runs *runs, struct database *state, struct error *err)
{
    DIR *listing = opendir(runs->folder);
    struct arena arena = {0};

    if (!listing)
        return STATUS_OK;
    enum status status = remove_stale(runs, state, &arena, listing, err);

    closedir(listing);
    arena_release(&arena);
    return status;
}
