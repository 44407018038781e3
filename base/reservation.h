/* Reserving memory whose amount shows only as work goes on: metadata files, JSON trees and replies. It comes
 * from BUDGET_METADATA. Most code reserves through an arena; see arena_meter.h.
 *
 * A thread's reservations count as one task's: a request's, a refresh's or a job's.
 * - Small tasks have an allowance of their own, and do not wait for large ones.
 * - A task that becomes large waits until there is also room for what it will probably need later.
 * - A large task that needs more is refused at once if tasks would otherwise wait for each other.
 *
 * Every refusal is STATUS_UNAVAILABLE, so that no caller takes it for damage. */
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

/* For memory that is in use already. The task's next reservation_grow() or reservation_check() answers for
 * it.
 */
void reservation_charge(struct reservation *reservation, int64_t bytes);
void reservation_shrink_to(struct reservation *reservation, int64_t bytes);

/* As growing by nothing. A loop that is charged as it goes calls this now and then. */
enum status reservation_check(struct error *err) MUST_CHECK;

/* Whether an error is a refusal of memory, and whether that is of more than there can ever be. */
bool reservation_was_refused(const struct error *err);
bool reservation_never_fits(const struct error *err);

/* Whether this thread's task holds memory while another waits for some. */
bool reservation_holds_up_others(void);

/* From now on this thread is refused where another would wait. */
void reservation_forbid_waiting(void);

/* For a thread whose task leaves memory behind, such as a reply. That stays reserved, and the thread's later
 * reservations are a new task's. */
void memory_task_end(void);
