/* Reserving memory whose amount shows only as work goes on: metadata files, JSON trees and replies. It comes
 * from BUDGET_METADATA. Most code reserves through an arena; see arena_meter.h.
 *
 * All of a thread's reservations count towards one task: a request, a refresh or a job. A task is small while
 * it holds at most a 1024th of memory-limit (or 512 KiB, if that is more), and otherwise large.
 *
 * - A small task gets memory at once, from a further 32nd of the limit that large tasks cannot take.
 * - A task that becomes large waits until there is room for six times its need, which is what a commit takes.
 *   It overtakes only tasks that need at least twice as much.
 * - No room is kept for a task that has not grown for 2 s, since it may be waiting for a silent storage.
 * - A large task that needs more gets the next free memory. It is refused at once if large tasks would
 *   otherwise wait for each other.
 * - A task that needs over two thirds of the share does not wait for the first third that others hold, since
 *   idle workers and slow clients may never free it.
 * - A task that has waited 20 s, or runs on an HTTP thread and would wait, is refused with CAUSE_MEMORY_BUSY.
 * - A task that needs more than the whole share is refused with CAUSE_MEMORY_NEVER_FITS.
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
