/* Jobs of one worker group that depend on the same catalog and the same bucket queue in one lane, and lanes
 * are served round-robin. Local tables count as one bucket. A lane has a limit of its own on the steps that
 * run at once, so a catalog or storage that is slow or silent holds up its own lanes and no other.
 *
 *   Group           Steps in one lane   Steps in all, without those that are blocked
 *   compactions     `workers`           `workers`
 *   housekeeping    2                   2
 *   flushes         2                   16
 *   large flushes   2                   2
 *
 * A step is blocked while its calls to a catalog or storage are overdue: see step_state.h. watchdog.c tells
 * what happens when slow steps fill a lane.
 *
 * Three sorts of jobs are kept apart from the others, in further lanes:
 * - those of tables whose last job has failed, and those that have stalled;
 * - large flushes, which have at least 1/32 of the flushes' memory in the log;
 * - those that read other tables before they delete, since any of those tables may be slow. That is orphan
 *   removal, and an expiry once it has committed. Beyond 64 in such a lane, an expiry frees its plan while it
 *   waits, and makes it again from its stored list.
 *
 * Every call needs the scheduler's lock. */
#pragma once

#include "jobs/scheduler/entry.h"

struct lane_key {
    const char *catalog;
    const char *storage; /* a bucket's URI, or one of the names below */
    bool has_failed;
    bool is_large;
    bool reads_other_tables;
};

#define LOCAL_STORAGE "its folder"
#define OTHER_STORAGE "its storage" /* unknown, or one of too many */

/* It lasts while it has members. */
struct lane {
    struct link in_lanes;
    struct arena arena;
    struct lane_key key;
    struct slots *slots;
    int64_t width;         /* the limit on its steps */
    struct list automatic; /* jobs that nobody has asked for, before their first step */
    struct list runnable;  /* all others */
    bool automatic_next;   /* which of the two is served next */
    int64_t members;
    int64_t plans;         /* members that have begun, and may hold a plan in memory */
    int64_t running, slow; /* steps that count against the limit, and that no longer do */
};

struct lanes {
    struct list list; /* the one that was served last is last */
    int64_t width;
    struct slots slots, large_slots;
};

/* Makes the job a member of the lane that suits it now. */
void lanes_join(struct lanes *lanes, struct job_entry *entry);

/* Whether a member's next step is to be in the same lane. */
bool lanes_keep(const struct job_entry *entry);

/* Does nothing for a job that is in no lane. */
void lanes_leave(struct job_entry *entry);

/* Queues a member. */
void lanes_queue(struct job_entry *entry);

/* Whether an automatic job waits in this lane, or in any, that could start now. */
bool lane_can_start_automatic(const struct lane *lane);
bool lanes_can_start_automatic(const struct lanes *lanes);

/* Takes the next job that can start out of its queue, or returns NULL. */
struct job_entry *lanes_take(struct lanes *lanes);

bool lane_is_full(const struct lane *lane);
