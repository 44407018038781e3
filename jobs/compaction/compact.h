/* A compaction makes a plan, and then rewrites and commits one batch of it in each step. A group is the files
 * of one partition, or a part of them, and a batch closes at 100 groups, 16 target sizes or 10,000 files.
 *
 * Partitions in which another writer got in the way are planned again at the end. That is tried at most three
 * times without a commit in between. A plan may also go to Spark as a whole: see spark_job.h.
 *
 * A compaction never deletes its inputs, since older snapshots still use them. */
#pragma once

#include "jobs/compaction/compact_request.h"
#include "jobs/job.h"

extern const struct job_kind compact_kind;

/* Copies the request, which is NULL for an automatic job. */
struct job *compact_new(const struct job_context *context, struct runtime *table,
                        const struct compact_request *request) NEVER_NULL;

/* An automatic compaction that has its table's lock, or NULL if none is due. */
struct job *compact_take_due(const struct job_context *context);
