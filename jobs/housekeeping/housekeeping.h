/* The three housekeeping jobs: the manifest rewrite, snapshot expiry and orphan removal. A table has one of
 * them at a time.
 *
 * A manifest rewrite commits and recovers as a compaction does. The two jobs that delete rest on one rule
 * instead. A file is deleted only if both of these hold:
 * - A version of the table that was loaded after the file was listed, and after the job's own commit, does
 *   not reach it.
 * - No other known table reaches it (shared_files.h).
 *
 * So they need no recovery: a job that was cut short begins again. They build on these parts:
 * - formats/iceberg/retention.h tells until when each snapshot and ref is kept.
 * - formats/iceberg/reach.h finds the files that snapshots reach.
 * - deletion_candidates.h takes the files in use out of a list that may be larger than memory.
 * - tables/pins.h has the snapshots that queries, fresh views and other jobs are using. */
#pragma once

#include "jobs/housekeeping/housekeeping_request.h"
#include "jobs/job.h"

extern const struct job_kind manifests_kind, expire_kind, orphans_kind;

/* `kind` is the one for the request's type. `uuid` is that of the table which had the name when the job was
 * asked for, or NULL. */
struct job *housekeeping_new(const struct job_context *context, const struct job_kind *kind,
                             struct runtime *table, const char *uuid,
                             const struct housekeeping_request *request) NEVER_NULL;

struct job *housekeeping_new_automatic(const struct job_context *context, const struct job_kind *kind,
                                       struct runtime *table) NEVER_NULL;
