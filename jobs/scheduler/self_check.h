/* Tells whether flushes fail for a fault of this server: a state.db or a scratch folder that cannot be
 * written. Nothing is checked until a flush has failed or a job's end could not be stored, and then once a
 * second for as long as the fault lasts.
 */
#pragma once

#include "wal/stalls.h"

#include <pthread.h>
#include <stdint.h>

struct self_check {
    const char *scratch_dir;

    /* Under the scheduler's lock. */
    int64_t due_ms; /* or NEVER */
    int64_t last_ms;

    /* These have a lock of their own, since the scheduler's is held across writes to a disk that may hang. */
    pthread_mutex_t mutex;
    struct error fault;
    struct stuck_totals stuck;
    int64_t counted_us;
};

/* Borrows the folder's name. */
void self_check_init(struct self_check *check, const char *scratch_dir);

/* Needs the scheduler's lock. Returns when the check is due. */
int64_t self_check_request(struct self_check *check);

/* Needs that lock, and releases it meanwhile. `state_fault` is NULL if state.db can be written. */
void self_check_run(struct self_check *check, pthread_mutex_t *lock, const struct error *state_fault);

/* The totals are up to a second old, so that readiness probes cost little however many tables there are. Any
 * thread may call. */
struct stuck_totals self_check_stuck(struct self_check *check, struct wal *wal);

/* STATUS_UNAVAILABLE if the last check has found a fault. Any thread may call. */
enum status self_check_result(struct self_check *check, struct error *err) MUST_CHECK;
