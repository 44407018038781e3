/* Commits rewritten groups as one `replace` snapshot, rebased onto whatever has landed meanwhile. */
#pragma once

#include "engine/engine.h"
#include "jobs/job.h"

struct rewritten {
    const struct group *group;
    struct rewrite_result result;
    bool conflicted; /* set where another commit has touched an input */
};

/* Leaves out the groups that conflict, noting their partitions in the job, and commits the others if there
 * are any. `written_with` is the metadata in whose schema the files were written. */
enum status rewrite_commit(struct step *step, const struct table *written_with, struct rewritten *groups,
                           size_t count, struct error *err) MUST_CHECK;
