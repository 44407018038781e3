/* Tells the owner of a thread, such as a pool, that the thread is blocked on something outside the process.
 * The owner then lets other work take its place.
 *
 * The owner attaches a `struct blocking` to the thread, and threads that help with the same work attach the
 * same one. On a thread without one, all of this does nothing.
 *
 * The work is blocked while it has more waits than calls that are on time. A wait is an overdue call
 * (base/peer.h), a sleep before a retry, or a wait for other work that may be blocked. Once the work is
 * interrupted, its waits fail until the owner clears the flag.
 *
 * `mutex` guards the two counts, and comes before the owner's lock. */
#pragma once

#include "base/cancel.h"

#include <stdatomic.h>

struct blocking {
    /* Runs on the thread that waits, under `mutex`. It may take the owner's lock, so no thread may begin or
     * end a wait while it holds that. */
    void (*changed)(struct blocking *blocking, bool blocked);

    /* Unless NULL, whether the owner has too many threads blocked. A long wait then fails. */
    bool (*is_saturated)(struct blocking *blocking);

    pthread_mutex_t mutex;
    int waits;
    int timely_calls;
    _Atomic int64_t blocked_since_us; /* 0 while it is not blocked */
    _Atomic int64_t moved_us;         /* when one of its calls last sent or received a byte */
    atomic_bool interrupted;
};

#define BLOCKING_INIT(on_change) ((struct blocking){.changed = on_change, .mutex = PTHREAD_MUTEX_INITIALIZER})

/* Attaches it, or none for NULL, to this thread. Returns the one that was attached. */
struct blocking *blocking_attach(struct blocking *blocking);
struct blocking *blocking_current(void);

/* For how long the work has been blocked, or -1 if it is not or `blocking` is NULL. Any thread may call. */
int64_t blocking_duration_ms(const struct blocking *blocking);

/* Likewise, but only since a byte last moved. That tells a silent peer from a slow one. */
int64_t blocking_silence_ms(const struct blocking *blocking);

/* Makes the work's waits fail within CUTOFF_CHECK_MS, until `interrupted` is cleared. Any thread may call. */
void blocking_interrupt(struct blocking *blocking);

/* Around a wait. Pairs may nest. */
void blocking_begin(void);
void blocking_end(void);

/* For base/peer.c: changes this thread's numbers of waits and of calls that are on time in one step. */
void blocking_count(int waits, int timely_calls);

/* Whoever waits calls this every CUTOFF_CHECK_MS, and gives up without a retry on STATUS_UNAVAILABLE.
 * `since_us` is the steady time from which what it waits for has not responded. */
enum status blocking_check(int64_t since_us, struct error *err) MUST_CHECK;

/* Whether this thread's work has been interrupted, so that blocking_check() fails. */
bool blocking_is_interrupted(void);

/* Like cutoff_sleep(), and counts as a wait. */
enum status blocking_sleep(struct cancel *cancel, int64_t duration_ms, int64_t since_us,
                           struct error *err) MUST_CHECK;

/* Takes a lock that another thread may hold while it is blocked. */
void blocking_lock(pthread_mutex_t *mutex);

/* As pthread_cond_wait(), for a condition that depends on another thread's calls on the network. It returns
 * after CUTOFF_CHECK_MS at the latest. `since_us` is when the caller began to wait: only a wait of some
 * milliseconds counts as blocked, and then the mutex is also released before and after it. */
enum status blocking_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t since_us,
                          struct error *err) MUST_CHECK;
