/* What a kind of job provides. The scheduler, and the code that all jobs share, know a kind only through this
 * table. A function that is marked as optional may be NULL. */
#pragma once

#include "base/metrics.h"
#include "evaluator/settings.h"
#include "formats/iceberg/table.h"
#include "state/job_rows.h"

struct job;
struct step;

/* Each of these has workers of its own, so that none waits behind another. */
enum worker_group_id {
    COMPACTION_WORKERS,
    FLUSH_WORKERS,
    HOUSEKEEPING_WORKERS,
    WORKER_GROUP_COUNT,
};

/* What decides the lane in which a job queues. */
struct job_profile {
    const char *location; /* where its table's files are, or NULL if that is not known */
    bool table_has_failed;
    bool is_large;
};

struct job_kind {
    const char *type;
    enum worker_group_id workers;

    /* It deletes files and adds no snapshot. So it pins no history, and after a crash it begins again instead
     * of recovering a commit. */
    bool deletes;

    /* Clients depend on it, and its steps usually take milliseconds. So requests can wait for its end, the
     * watchdog has tighter limits for it, and its failure makes the server check its own disks. */
    bool is_urgent;

    /* An automatic job waits for other clients' statements before its first step, and not before each commit.
     * See statements.h. */
    bool awaits_statements_at_start;

    enum counter ended[3]; /* succeeded, failed and cancelled */
    enum counter files_deleted;
    enum counter bytes_deleted;

    /* A new job gets a zeroed `kind_state` of this size. The optional function frees what that owns. */
    size_t state_size;
    void (*free_state)(struct job *job);

    /* The next group runs under the scheduler's lock, or before the workers start. */

    /* Completes a job that has been read from state.db. STATUS_NOT_FOUND ends that job alone. */
    enum status (*restore)(struct job *job, struct error *err);
    struct job_profile (*profile)(const struct job *job, struct arena *arena);
    /* False if something else has the table's lock for this kind. */
    bool (*lock_table)(struct job *job);
    /* With `backs_off`, a cancellation makes the table's automatic jobs wait. With `hand_over` the table
     * stays locked, for a job that has waited for it. */
    void (*unlock_table)(struct job *job, bool backs_off, bool hand_over);
    /* For the log, after a success: "merged 9 files into 1". */
    const char *(*summarize)(struct job *job);
    /* Optional. The job has ended, in whatever way. */
    void (*end)(struct job *job);

    /* These two optional ones run under that lock too, but a worker may be taking a step meanwhile. */

    /* Somebody has asked the job to stop. The reason is a constant. */
    void (*cancel)(struct job *job, const char *reason);
    /* Shows on the table what the job has been waiting for. NULL ends that. */
    void (*show_stall)(struct job *job, const char *stall);

    /* The next group runs on a worker, without the lock. */

    /* Optional. It comes before the first step, and again before the first after an interruption. */
    void (*begin)(struct job *job);
    /* Runs one step, and sets *more if the job needs another. */
    enum status (*take_step)(struct step *step, bool *more, struct error *err);
    /* Optional. Puts the request's own settings on top of the table's. */
    struct setting_layers (*amend_settings)(const struct job *job, struct arena *arena,
                                            struct setting_layers layers);
    /* Optional. Whether a commit has landed although the head does not list its snapshot. */
    bool (*has_landed)(const struct table *head, const struct json *commit);
    /* Optional. Adds what one commit has done to the metrics. */
    void (*count_commit)(const struct job_tally *added);
    /* After the last step: has the table evaluated, and decides what the job's end means for it. */
    void (*review)(struct job *job, enum status status);

    /* Makes the next step plan anew. It never runs during a step. NULL for a kind that keeps no plan between
     * steps. */
    void (*drop_plan)(struct job *job);

    /* Optional, as a pair: whether the work has gone to a process that outlasts this one, and the step that
     * then replaces take_step(). */
    bool (*runs_elsewhere)(const struct job *job);
    enum status (*follow)(struct step *step, bool *more, struct error *err);
};
