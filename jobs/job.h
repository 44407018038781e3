/* A job while it is queued or running, shared by this folder's files. A job runs in turns, each on one worker
 * and with at most one commit.
 *
 * Invariants, which make a crash at any instant safe:
 * - A file is recorded as loose before it is written.
 * - A commit is stored durably as the intent before it is sent.
 * - The write that records a landed commit also clears the intent and takes its files off the loose list.
 * - Loose files are removed only while there is no intent. */
#pragma once

#include "base/cancel.h"
#include "base/list.h"
#include "base/map.h"
#include "base/timers.h"
#include "engine/engine.h"
#include "evaluator/writer_wait.h"
#include "ingest/metadata_cache.h"
#include "jobs/compaction/compact_request.h"
#include "jobs/compaction/spark_job.h"
#include "jobs/housekeeping/housekeeping_request.h"
#include "jobs/kind.h"
#include "jobs/scratch_room.h"
#include "jobs/step_state.h"
#include "state/job_rows.h"
#include "storage/transfer_queue.h"
#include "tables/catalogs.h"
#include "tables/housekeeping_locks.h"
#include "tables/job_locks.h"

/* What jobs run with. */
struct job_context {
    struct database *state;
    struct registry *registry;
    struct wal *wal;
    struct metadata_cache *metadata_cache;
    struct statements *statements;
    struct spark_runs *spark;
    const char *data_dir;
    const char *wal_location; /* or NULL */
    const char *scratch_dir;
    struct scratch_room *scratch_room;
    int64_t scratch_bytes;             /* for one job */
    int64_t housekeeping_memory_bytes; /* for one housekeeping job's list of files or entries */
    int64_t memory_bytes;              /* for one compaction */
    int64_t threads;                   /* likewise */
};

enum job_place {
    PLACE_BEHIND, /* another job has its table */
    PLACE_LANE,   /* it waits for a worker */
    PLACE_WORKER,
    PLACE_ASLEEP,
    PLACE_OUTAGE_QUEUE,
};

struct job {
    struct arena arena;
    const struct job_context *context;
    const struct job_kind *kind;
    struct job_row row;
    const char *table_key; /* the same for jobs of one kind that have to take turns on a table */
    struct cancel cancel;
    bool interrupted; /* an earlier process began it, and may have left an intent or loose files */
    char *intent;     /* row.intent's memory */
    struct job_outcome outcome;
    bool pins_history;   /* expiry keeps the snapshot that it began on, and all since */
    int64_t wakes_ms;    /* unless 0, its next step waits until then, and without a worker */
    bool awaits_catalog; /* its last step found the catalog down */
    bool has_stalled;    /* a blocked step has had to give way to other work */
    int outages;         /* how often either has cut a step short */

    struct step_state step;

    /* The scheduler's, under its lock. */
    const char *id, *catalog; /* as in the row, which a worker may be replacing */
    struct table_name name;   /* likewise */
    bool is_requested;        /* likewise */
    enum job_place place;
    struct map_entry by_id;
    struct map_entry by_table; /* unless it is behind another job */
    struct list behind;        /* the later jobs on its table, by their `in_queue` */
    struct link in_queue;
    struct timer timer; /* while it sleeps */
    struct lane *lane;  /* NULL while it is behind another job or stands by */
    bool has_table_lock;
    bool is_slow;        /* its step no longer counts against its lane's limit */
    bool stall_is_noted; /* of this step */
    char *stall;         /* what it has been waiting for, if that takes too long */
    int64_t cause_us;
    int64_t began_us; /* 0 until its first step in this process */
    int64_t probe_ms; /* while it stands by */
    const char *cancel_reason;
    bool backs_off; /* automatic jobs wait after its cancellation */

    /* For writer_check.c. */
    struct {
        struct writer_memory memory;
        bool has_memory;
        bool gave_way;
        uint64_t checked_version;
    } writers;

    /* A flush's: the last sequence number that was in the log when it began. */
    int64_t flush_through;

    /* A housekeeping job's. It also has a table, a plan_arena, and `request.dry_run`. */
    struct housekeeping_request housekeeping;
    struct housekeeping_outcome housekeeping_outcome;
    struct expiry *expiry;
    bool reads_other_tables; /* from now on, to see which of its files they share */

    /* A compaction's. */
    struct compact_request request;
    struct runtime *table;
    struct arena plan_arena;
    struct plan plan;
    size_t next_group;
    bool short_of_memory;          /* with one worker's share */
    int64_t awaited_scratch_bytes; /* its next step waits until so much is free */
    int plans;
    int lost_plans; /* to other writers, since the last that committed anything */
    int64_t files_removed_at_plan;
    uint64_t settings_hash; /* of the plan */
    const char *left_out;   /* why a group was of no use, which fails the job once the others are done */
    struct map *unplanned;  /* partitions that conflicted or were deferred, or NULL */
    const char *conflict;   /* what last went wrong with them */
    struct {
        const char *message; /* unless NULL, it has met files of which a rewrite would lose values */
        bool is_news;        /* to the evaluator, so that the next job will do otherwise */
    } lossy;
    struct spark_standing spark;
};

/* One step of a job. */
struct step {
    struct arena arena;
    struct job *job;
    const struct catalog_view *catalog;
    struct file_recorder recorder;
};

enum status step_begin(struct step *step, struct job *job, struct error *err) MUST_CHECK;

/* A new one each time, to begin the names of files with. */
const char *step_file_name(struct step *step);

struct engine_options step_engine_options(struct step *step, enum budget_use use, int64_t memory_bytes);

/* A transfer queue in an open engine's folder, to be closed before that engine. *conveyed is the configured
 * table with the transfer queue's storage. */
struct transfer_queue *step_transfer_queue(struct step *step, const struct engine_options *options,
                                           const struct configured_table *configured,
                                           struct configured_table *queued) NEVER_NULL;

enum status job_save(struct job *job, struct error *err) MUST_CHECK;

/* Copies the text, which may be NULL, and stores nothing. */
void job_set_intent(struct job *job, const char *text);

/* Keeps that snapshot and all later ones from expiry until the job ends. Only the first call counts. */
void job_pin_history(struct job *job, int64_t snapshot_id);

/* Loads the job's table, with a storage that heeds the job's cancel token. STATUS_NOT_FOUND also where
 * another table has taken its name. */
enum status step_load_head(struct step *step, struct arena *arena, struct table **head,
                           struct error *err) MUST_CHECK;

/* STATUS_CONFLICT where the head no longer descends from the job's anchor. */
enum status job_check_ancestry(const struct job *job, const struct table *head, struct error *err) MUST_CHECK;

/* The table with its settings, as the job's request amends them. */
struct configured_table job_configured_table(const struct step *step, struct arena *arena,
                                             const struct table *table);

/* Has the group's partition planned again once the present plan is worked off. */
void job_plan_later(struct job *job, struct bytes partition);
void job_note_conflict(struct job *job, const struct group *group, const char *why);

/* Whether the table is managed by the configuration of this instant. */
bool job_may_write(struct job *job);

/* Removes the loose files, unless there is an intent. Failures are logged. */
void job_remove_loose_files(struct job *job);

struct job *job_new(const struct job_context *context, const struct job_kind *kind, const char *catalog,
                    struct table_name name) NEVER_NULL;

/* An automatic compaction has no request, and a requested flush no reason. */
struct job *compact_new(const struct job_context *context, struct runtime *table,
                        const struct compact_request *request) NEVER_NULL;
struct job *flush_new(const struct job_context *context, const struct stream_name *table,
                      const char *reason) NEVER_NULL;

const struct job_kind *housekeeping_kind(enum housekeeping_type housekeeping) NEVER_NULL;

/* `uuid` is that of the table which had the name when the job was asked for, or NULL. */
struct job *housekeeping_new(const struct job_context *context, struct runtime *table, const char *uuid,
                             const struct housekeeping_request *request) NEVER_NULL;
