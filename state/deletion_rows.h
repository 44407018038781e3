/* The files that a job is to delete. They are among its listed files, as FILE_TO_DELETE until they go. */
#pragma once

#include "state/job_rows.h"

/* The numbers of the jobs, this one included, that are of its type and table and have files to delete. */
enum status deletion_jobs_find(struct database *state, struct arena *arena, const struct job_row *row,
                               int64_t **numbers, size_t *count, struct error *err) MUST_CHECK;

/* The number of the file that any job has listed last, or 0. */
enum status deletion_last_number(struct database *state, int64_t *number, struct error *err) MUST_CHECK;

/* Takes the files up to that number off the job's list: those that are to be deleted, or with `whole` all. */
enum status deletion_withdraw(struct database *state, int64_t job, int64_t through_number, bool whole,
                              struct error *err) MUST_CHECK;

/* Appends the files that any job is writing, and that no snapshot is known to have. */
enum status loose_files_of_all(struct database *state, struct arena *arena, struct strings *uris,
                               struct error *err) MUST_CHECK;
