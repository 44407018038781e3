/* The list of the files that a job is to delete, in state.db. Being on it is no proof that a file is unused,
 * so a job that finds an earlier list checks its files again. */
#pragma once

#include "jobs/housekeeping/deletion_candidates.h"
#include "jobs/job.h"

/* An empty list of candidates, with the job's limit on memory. */
struct deletion_candidates *deletion_candidates_new(const struct job *job, struct arena *arena,
                                                    enum candidates_source source) NEVER_NULL;

/* Adds the files that this job has yet to delete, and those left by the table's earlier jobs of the same type
 * that failed or were cancelled. */
enum status deletion_add_unfinished(struct job *job, struct deletion_candidates *files,
                                    struct error *err) MUST_CHECK;

/* Files that the table has no more use for, by what becomes of them. The kept ones may be NULL. */
struct deletion_list {
    struct deletion_candidates *to_delete;
    struct deletion_candidates *kept_imported;
    struct deletion_candidates *kept_shared;
};

/* Makes these the job's list, durably, in place of the unfinished ones. A dry run lists and counts them. The
 * job's warning tells of those that are kept. */
enum status deletion_store(struct job *job, struct deletion_list list, struct error *err) MUST_CHECK;

/* Moves the files that another known table reaches from `to_delete` to `kept_shared`. */
enum status deletion_keep_shared(struct step *step, struct arena *arena, const struct table *table,
                                 struct deletion_list *list, struct error *err) MUST_CHECK;

/* Adds a sentence to the job's warning. */
void deletion_warn(struct job *job, const char *text);

/* Deletes, logs and counts the files on the job's list. Those that cannot be deleted stay on it, and fail the
 * job if they lie in the table's own folders. */
enum status deletion_run(struct step *step, const struct table *table, struct error *err) MUST_CHECK;

/* For the log: "deleted 3 files of 2 KiB". */
const char *deletion_summary(struct job *job);
