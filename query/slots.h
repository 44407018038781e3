/* The places in which queries run. A slot is a worker process and its share of the memory. Any thread may
 * call, and a slot that is taken is its taker's alone. */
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

/* None may be taken. */
void slots_free(struct slots *slots);

/* NULL where no slot, or no memory for one, is free within that time. A taker that wants more than the usual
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
