/* Reserving memory whose amount shows only as work goes on: metadata files, JSON trees and replies. It comes
 * from BUDGET_METADATA. Most code reserves through an arena; see arena_meter.h.
 *
 * All of a thread's reservations count towards one task: a request, a refresh or a job. A task is small while
 * it holds at most a 1024th of memory-limit (or 512 KiB, if that is more), and otherwise large.
 *
 *   A task that                    gets
 *   stays small                    memory at once, from a further 32nd of the limit that large tasks cannot
 * take becomes large                  memory once there is room for six times its need, which is what a
 * commit takes. It overtakes only tasks that need at least twice as much has not grown for 2 s          no
 * room kept for its growth, since it may be waiting for a silent storage is large and needs more        the
 * next free memory; or a refusal at once, if large tasks would otherwise wait for each other needs over 2/3
 * of the share    no wait for the first third that others hold, since idle workers and slow clients may never
 * free it has waited 20 s, or may not    a refusal with CAUSE_MEMORY_BUSY; HTTP threads may not wait needs
 * more than the share      a refusal with CAUSE_MEMORY_NEVER_FITS, which names memory-limit
 *
 * Every refusal is STATUS_UNAVAILABLE, so that no caller takes it for a damaged file.
 *
 * One mutex guards the tasks and the queue of those that wait. It is released during a wait. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct memory_task;

/* Zeroed means empty. One thread at a time; what it holds passes to the task that last made it grow. */
struct reservation {
    struct memory_task *task;
    int64_t bytes;
};

/* Waits for room, for 20 seconds at most. */
enum status reservation_grow(struct reservation *reservation, int64_t bytes, struct error *err) MUST_CHECK;

/* Never waits. False if there is no room now. */
bool reservation_try_grow(struct reservation *reservation, int64_t bytes);

/* For memory that is in use already. If that overdraws the budget, the task's next reservation_grow() or
 * reservation_check() waits or fails. */
void reservation_charge(struct reservation *reservation, int64_t bytes);
void reservation_shrink_to(struct reservation *reservation, int64_t bytes);

/* Waits or fails if charges have overdrawn the budget. A loop that is charged as it goes calls this now and
 * then. */
enum status reservation_check(struct error *err) MUST_CHECK;

/* Whether an error is either refusal of memory, and whether it is CAUSE_MEMORY_NEVER_FITS. */
bool reservation_was_refused(const struct error *err);
bool reservation_never_fits(const struct error *err);

/* Whether this thread's task holds memory while another waits for some. */
bool reservation_holds_up_others(void);

/* From now on this thread is refused where another would wait. */
void reservation_forbid_waiting(void);

/* For a thread whose task leaves memory behind, such as a reply. That stays reserved, and the thread's later
 * reservations are a new task's. */
void memory_task_end(void);
