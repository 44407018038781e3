/* What a compaction does about the files that it finds it cannot rewrite: it has them left alone, and goes on
 * with the others.
 *
 * When a rewrite fails on an input, each input of the group is read again by itself, which finds all the bad
 * ones at once. The group is then rewritten without them. A file that passes that check is blamed only if the
 * rewrite fails on it a second time. Evaluations and plans then pass the bad files over. */
#pragma once

#include "jobs/compaction/rewrite_commit.h"

/* Before a job's first plan. A requested job tries the files that were left alone again, so that it can
 * report which of them it still leaves. */
void bad_files_begin(const struct job *job, const struct table *table);

/* Has evaluations and plans pass the files over from now on. */
void bad_files_note(struct job *job, const struct table *table, const struct bad_files *files);

/* Rewrites the task's group into `rewritten`. Bad inputs are added to `found`, and the rest of the group is
 * rewritten without them, or else marked as conflicted and planned again. `direct` is the task's configured
 * table with a storage that reads each file anew. */
enum status bad_files_rewrite_around(struct step *step, struct engine *engine, struct rewrite_task task,
                                     const struct configured_table *direct, struct rewritten *rewritten,
                                     struct bad_files *found, struct error *err) MUST_CHECK;

/* After a Spark run, from the driver's report, which may be NULL. */
void bad_files_note_spark(struct job *job, const struct table *table, const struct json *report);

/* Once all else is done: a requested job that has left such files fails with the reason. An automatic job
 * does not, since the table's evaluation shows the reason. */
enum status bad_files_conclude(const struct job *job, struct error *err) MUST_CHECK;
