/* A flush: the oldest batches of a table's rows in the log become data files, and one commit adds them.
 *
 * A step takes as many batches as its memory allows. It writes all files to scratch and frees the rows before
 * it waits on a storage or a catalog. The job takes steps until the rows that were in the log at its start
 * are flushed.
 *
 * The commit also moves the table's marks (wal/marks.h), which say how far the log is flushed. They alone
 * decide whether a flush has landed, because neither snapshot expiry nor a rollback undoes a table property.
 * They are checked at every attempt, and read back from the table before the log is trimmed.
 *
 * Some batches must never be flushed, or never can be: those accepted before the table was replaced, those
 * that are damaged or too large for the present memory-limit, and those that no longer fit the schema once a
 * later one does. A flush sets them aside. The log then keeps them as held rows, although the marks pass over
 * them. */
#pragma once

#include "jobs/job.h"

extern const struct job_kind flush_kind;

/* `reason` is NULL for a flush that a user has requested. */
struct job *flush_new(const struct job_context *context, const struct stream_name *table,
                      const char *reason) NEVER_NULL;

/* An automatic flush that has its table's lock, or NULL if none is due. */
struct job *flush_take_due(const struct job_context *context);
