/* What the scheduler keeps about one job. Everything here needs the scheduler's lock. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "base/timers.h"
#include "jobs/job.h"

/* scheduler.h tells how a job moves between these. */
enum job_place {
    PLACE_BEHIND,
    PLACE_LANE,
    PLACE_WORKER,
    PLACE_ASLEEP,
    PLACE_OUTAGE_QUEUE,
};

struct job_entry {
    struct job *job;

    /* As in the job's row, which a worker may be replacing. */
    const char *id, *catalog;
    struct table_name name;

    enum job_place place;
    struct link in_queue; /* in the list of that place */
    struct timer timer;   /* while it sleeps */
    int64_t probe_ms;     /* while it is in the outage queue: the earliest time at which it may leave */
    struct lane *lane;    /* NULL while it is behind another job, or in the outage queue */
    struct map_entry by_id;

    /* Only for the first job on a table. */
    struct map_entry by_table;
    struct list behind; /* the later jobs on that table */
    bool has_table_lock;

    int64_t began_us;    /* 0 until a worker of this process has first taken it */
    bool is_slow;        /* its step no longer counts against its lane's limit */
    bool stall_is_noted; /* in this step */
    char *stall;         /* what it has been waiting for, if that takes too long */

    const char *cancel_reason; /* NULL unless somebody has asked it to stop */
    bool backs_off;            /* automatic jobs wait after its cancellation */
};

#define ENTRY_OF(link) CONTAINER_OF(link, struct job_entry, in_queue)

/* The entry owns the job. */
struct job_entry *entry_new(struct job *job) NEVER_NULL;
void entry_free(struct job_entry *entry);

/* Shows what the job has been waiting for. NULL ends that. */
void entry_set_stall(struct job_entry *entry, const char *stall);
