/* Requests that wait for a table's flush to end, and hold no thread meanwhile. One thread, started on demand,
 * ends the waits that have lasted too long. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "jobs/statements.h"
#include "wal/wal.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* It must last until `done` has been called. */
struct flush_waiter {
    int64_t deadline_ms;
    int64_t through; /* the last sequence number that the table must have */

    /* The flush waits for the statements of other clients that have earlier tickets, until `start_by_ms`. */
    uint64_t client;
    int64_t ticket;
    int64_t start_by_ms;

    /* Called once, on any thread and under the scheduler's lock, so it must not wait. `failure` is NULL if
     * the flush has succeeded. */
    void (*done)(struct flush_waiter *waiter, const struct error *failure);

    /* Set by flush_waiters_add(). */
    const char *uuid;
    struct link link;
};

/* The owner sets the first two, and calls with `mutex` held. */
struct flush_waiters {
    pthread_mutex_t *mutex;
    pthread_cond_t changed;

    struct list list;
    pthread_t thread;
    bool started, stopping;
};

/* Borrows the UUID. STATUS_OVERLOADED where too many wait for that table already. */
enum status flush_waiters_add(struct flush_waiters *waiters, const char *uuid, struct flush_waiter *waiter,
                              struct error *err) MUST_CHECK;

/* Whether the table's flush is to wait for a statement. It is not if any of its waiters may go ahead. */
bool flush_waiters_yield(const struct flush_waiters *waiters, struct statements *statements,
                         const struct stream_name *table);

/* Ends all waits for that table. */
void flush_waiters_wake(struct flush_waiters *waiters, const char *uuid, const struct error *failure);

/* No request may be waiting. Gives up the mutex while the thread ends. */
void flush_waiters_stop(struct flush_waiters *waiters);
