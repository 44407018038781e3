/* The slots in which queries run. A slot is a worker process and its share of the memory. Any thread may
 * call.
 *
 * States of a slot:
 *     idle, without a worker   at first, and after its worker has been stopped.
 *     taken                    one query has it. slot_start() starts a worker if there is none.
 *     idle, with a worker      the worker waits for the next query. The slot that was used last is taken
 *                              first.
 *
 * Invariants:
 * - A slot that is taken has its memory reserved from the queries' share.
 * - Whatever a worker holds beyond that is reserved from the metadata share, and so is all that an idle
 *   worker holds. Idle workers together keep at most an eighth of memory-limit.
 * - A worker's limits are fixed when it starts, so it is replaced when a query needs other ones.
 * - Workers are started on the thread `query-parent`, since a worker is killed when the thread that started
 *   it ends.
 *
 * Locks: one mutex guards the list of idle slots and the precedence of large queries. A slot that is taken
 * belongs to its query alone, so no process is started or stopped under the lock. */
#pragma once

#include "base/list.h"
#include "query/process.h"

struct slots;

struct slot {
    struct process process;
    struct process_limits limits; /* of its worker */
    struct link idle;
    int64_t extra_bytes; /* what its worker holds beyond a running query's share; reserved as metadata */
};

struct slots *slots_new(int64_t count, const char *scratch_dir, struct process_limits limits) NEVER_NULL;

/* Every slot must have been returned. */
void slots_free(struct slots *slots);

/* NULL where no slot, or no memory for one, is free within that time. A query that wants more than the usual
 * memory goes before the others. */
struct slot *slots_take(struct slots *slots, int64_t memory_bytes, int64_t wait_ms);

/* Whether a caller is waiting to take one. */
bool slots_are_wanted(const struct slots *slots);

/* Starts the slot's worker, unless it has one. */
enum status slot_start(struct slots *slots, struct slot *slot, struct error *err) MUST_CHECK;

/* STATUS_OVERLOADED where the worker has more memory than a query may ever have, and STATUS_UNAVAILABLE where
 * it has more than can be spared now. */
enum status slot_check_memory(struct slots *slots, struct slot *slot, struct error *err) MUST_CHECK;

/* The worker stays for the next query if it is `reusable` and holds little memory. */
void slot_return(struct slots *slots, struct slot *slot, bool reusable);
