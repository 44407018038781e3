/* The durable queue of jobs, and the workers that run them.
 *
 * Compactions, flushes and housekeeping have their own workers. They take in turn from the queue and from the
 * tables that have waited longest for an automatic job. A job goes to the back of the queue after each
 * commit, and a table has one job at a time, so no table starves another. Nor does a catalog or a storage:
 * see lanes.h. Any thread may call; all but the last three wait on state.db. */
#pragma once

#include "ingest/metadata_cache.h"
#include "jobs/compaction/compact_request.h"
#include "jobs/compaction/spark_runs.h"
#include "jobs/housekeeping/housekeeping_request.h"
#include "jobs/scheduler/flush_waiters.h"
#include "state/job_rows.h"
#include "tables/wait_reasons.h"
#include "wal/stalls.h"

struct scheduler;

struct scheduler_config {
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    struct spark_runs *spark;
    const char *data_dir;
    const char *wal_location; /* or NULL */
    const char *scratch_dir;  /* borrowed, like all above */
    int64_t scratch_bytes;
    int64_t workers;
    int64_t job_history;
};

/* Queues again the jobs that the last process left unfinished. */
enum status scheduler_open(struct database *state, struct registry *registry,
                           const struct scheduler_config *config, struct scheduler **out,
                           struct error *err) MUST_CHECK;

/* Starts the workers and the registry. */
void scheduler_start(struct scheduler *scheduler);

/* Lets running steps finish for so long, and then breaks them off. Unfinished jobs go on after the next
 * start. */
void scheduler_close(struct scheduler *scheduler, int64_t drain_ms);

/* Returns the job's id. A key that the table has seen gives the earlier job, or STATUS_CONFLICT if that one's
 * request was another. STATUS_OVERLOADED where too many are queued for that table. */
enum status scheduler_submit(struct scheduler *scheduler, struct arena *arena, struct runtime *table,
                             const struct compact_request *request, const char *idempotency_key,
                             const char **id, struct error *err) MUST_CHECK;

/* Likewise, for housekeeping. `uuid` is the table's, or NULL where it is not known. */
enum status scheduler_housekeeping(struct scheduler *scheduler, struct arena *arena, struct runtime *table,
                                   const char *uuid, const struct housekeeping_request *request,
                                   const char *idempotency_key, const char **id,
                                   struct error *err) MUST_CHECK;

/* Likewise, for a flush of all the rows that the table has in the log when the job begins. */
enum status scheduler_flush(struct scheduler *scheduler, struct arena *arena, const struct stream_name *table,
                            const char *idempotency_key, const char **id, struct error *err) MUST_CHECK;

/* Gives every table that has rows in the log such a flush, or finds one that has not begun yet. It is never
 * refused for their number, and the history has room for them all. */
enum status scheduler_flush_all(struct scheduler *scheduler, struct arena *arena, struct strings *ids,
                                struct error *err) MUST_CHECK;

/* Calls the waiter once the table's unfinished flush has ended, or a new one with this reason if it has none.
 * An earlier flush may leave rows behind, so the waiter has to look again. Borrows the table's UUID until
 * then. */
void scheduler_await_flush(struct scheduler *scheduler, const struct stream_name *table, const char *reason,
                           struct flush_waiter *waiter);

/* Flushes that nobody has requested wait for these. */
struct statements *scheduler_statements(struct scheduler *scheduler);

/* A job that is seen to have ended has also let go of its table. */
enum status scheduler_find(struct scheduler *scheduler, struct arena *arena, const struct job_query *query,
                           struct job_list *list, struct error *err) MUST_CHECK;

/* Asks a job to stop, if it has not ended. Automatic jobs on its table then back off. */
void scheduler_cancel(struct scheduler *scheduler, const char *id);

/* Asks every job in the scope, flushes aside, to stop, with no back-off. */
void scheduler_cancel_scope(struct scheduler *scheduler, struct pause_scope scope);

void scheduler_count(struct scheduler *scheduler, int64_t *unfinished, int64_t *on_workers);

/* STATUS_UNAVAILABLE while a fault of this server's own disks stops all flushes. Waits on nothing. */
enum status scheduler_check(struct scheduler *scheduler, struct error *err) MUST_CHECK;

/* The tables whose flushes fail or stall, as of a second ago at most. */
struct stuck_totals scheduler_stuck(struct scheduler *scheduler);
