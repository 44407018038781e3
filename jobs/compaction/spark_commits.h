/* What a Spark run has committed, as the catalog and not Spark tells it. */
#pragma once

#include "jobs/job.h"

/* Adds the head's snapshots that name the job, and their files, to the job's record, unless they are in it.
 */
enum status spark_commits_record(struct job *job, const struct table *head, struct error *err) MUST_CHECK;

/* STATUS_CORRUPT where one of those snapshots is not a rewrite that keeps its rows. */
enum status spark_commits_check(const struct job *job, const struct table *head,
                                struct error *err) MUST_CHECK;

/* How many the job has on record. */
int64_t spark_commits_count(const struct job *job);
