/* What a kind of job provides. Compactions, flushes and housekeeping each have workers of their own, so that
 * none waits behind another. */
#pragma once

#include "base/metrics.h"
#include "formats/iceberg/table.h"

struct job;
struct step;
struct job_context;

struct job_kind {
    const char *type;
    enum counter ended[3]; /* succeeded, failed and cancelled */
    enum counter bytes_written;
    enum counter files_added;

    /* It deletes files and adds no snapshot. So it pins none, and after a crash it recovers by itself. */
    bool deletes;
    enum counter files_deleted;
    enum counter bytes_deleted;

    /* These four run under the scheduler's lock. */

    /* An automatic job that has claimed its table, or NULL. */
    struct job *(*take_due)(const struct job_context *context);
    /* Completes a job that has been read from state.db. STATUS_NOT_FOUND ends that job alone. */
    enum status (*restore)(struct job *job, struct error *err);
    /* False if another job of this kind has the table. */
    bool (*claim)(struct job *job);
    /* With `hand_over` the table stays claimed, for a job that has waited for it. */
    void (*release)(struct job *job, bool hand_over);

    /* Runs one step, and sets *more if the job needs another. */
    enum status (*take_step)(struct step *step, bool *more, struct error *err);
    /* Unless NULL: whether a commit has landed although the head does not list its snapshot. */
    bool (*has_landed)(const struct table *head, const struct json *commit);
    /* After the last step: has the table evaluated, and sets the job's outcome. */
    void (*review)(struct job *job, enum status status);
};

extern const struct job_kind compact_kind, flush_kind, manifests_kind, expire_kind, orphans_kind;
