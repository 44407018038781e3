/* One run of spark-submit, which outlives Sinter. All that is known of it is in its folder:
 *
 *   run.json, *.py        the command and its time-out; the driver program
 *   job.json              the driver's input, with secrets; gone once it has been read, or the run has ended
 *   lock                  held by the supervisor for as long as that lives
 *   log                   made by the supervisor before it starts the command, which it does only once
 *   hold, stop            ask the driver to end after this pass; ask the supervisor to end the run now
 *   report.json, end.json what the driver has done so far; how the command ended
 *
 * The supervisor holds the lock from its birth, and creates the log before it starts anything. So the folder
 * alone tells the run's phase, even after a restart, and no job is submitted twice:
 *
 *   absent    there is no lock file
 *   ready     the lock is free, and there is no log
 *   running   the lock is held
 *   ended     the lock is free, and there is a log
 *
 * Sinter asks for a stop with a file. Only the supervisor sends signals, and only to its own child. So no
 * process id is stored, and none can be mistaken for another process's after a restart. */
#pragma once

#include "engine/spark/spark.h"

#include <sys/types.h>

enum spark_phase {
    SPARK_ABSENT,
    SPARK_READY,
    SPARK_RUNNING,
    SPARK_ENDED,
};

enum spark_phase spark_run_phase(struct arena *arena, const char *folder);

/* Makes the folder anew, durably and for its owner alone. `notes` are kept in run.json. */
enum status spark_run_prepare(struct arena *arena, const char *folder, const struct spark_config *config,
                              const struct json *job, const struct json *notes, struct error *err) MUST_CHECK;

/* Starts the supervisor, which the caller reaps. */
enum status spark_run_launch(struct arena *arena, const char *folder, pid_t *supervisor,
                             struct error *err) MUST_CHECK;

/* Makes one of the folder's files, whole or not at all. */
enum status spark_run_write(struct arena *arena, const char *folder, const char *name, const char *text,
                            struct error *err) MUST_CHECK;

/* NULL for a file that is missing or cannot be read. */
const char *spark_run_text(struct arena *arena, const char *folder, const char *name);
const struct json *spark_run_json(struct arena *arena, const char *folder, const char *name);

/* The line near the log's end that best tells what went wrong, or NULL. */
const char *spark_run_last_words(struct arena *arena, const char *folder);

/* Removes the folder, which also ends a run that goes on. With `keep_log` the log becomes FOLDER.log, and the
 * oldest such files go. Failures are logged. */
void spark_run_remove(struct arena *arena, const char *folder, bool keep_log);
