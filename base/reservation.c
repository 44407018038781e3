#include "base/reservation.h"

#include "base/blocking.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/cutoff.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/units.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    /* A commit holds a file's text, its tree, a copy of that, and the next text twice. */
    EXPECTED_GROWTH = 6,
    MAX_GROWTH_PAUSE_MS = 2000,
    SMALL_TASKS_PER_LIMIT = 1024,
    MIN_SMALL_TASK_BYTES = 512 * KIB,
    SMALL_ALLOWANCES_PER_LIMIT = 32,
};

struct memory_task {
    _Atomic int64_t held_bytes;
    bool has_ended;

    /* While it is in `growing`. */
    struct link link;
    int64_t expected_bytes;
    int64_t grown_us;
};

struct waiter {
    struct link link;
    struct memory_task *task;
    int64_t bytes;
};

/* The mutex guards the tasks too. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t freed;
    struct list waiters; /* the oldest first */
    struct list growing; /* large tasks that have not ended */
    int64_t small_bytes; /* held by small tasks */
} accounts = {.mutex = PTHREAD_MUTEX_INITIALIZER, .freed = PTHREAD_COND_INITIALIZER};

static _Thread_local struct memory_task *current_task;
static _Thread_local bool must_not_wait;
static pthread_key_t thread_exit_key;

/* Tasks */

static bool is_small(int64_t bytes)
{
    return bytes <= MAX(budget_limit() / SMALL_TASKS_PER_LIMIT, MIN_SMALL_TASK_BYTES);
}

/* `bytes` may be negative. Frees the task if it has ended and now holds nothing. */
static void add_held(struct memory_task *task, int64_t bytes)
{
    int64_t before = atomic_fetch_add(&task->held_bytes, bytes), after = before + bytes;

    accounts.small_bytes += (is_small(after) ? after : 0) - (is_small(before) ? before : 0);
    if (task->has_ended || is_small(after))
        list_remove(&task->link);
    else if (bytes > 0)
        task->grown_us = clock_steady_us();
    if (task->has_ended && after == 0)
        free(task);
}

void memory_task_end(void)
{
    struct memory_task *task = current_task;

    if (!task)
        return;
    current_task = NULL;
    pthread_mutex_lock(&accounts.mutex);
    task->has_ended = true;
    add_held(task, 0);
    pthread_cond_broadcast(&accounts.freed);
    pthread_mutex_unlock(&accounts.mutex);
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    memory_task_end();
}

static void create_key(void)
{
    pthread_key_create(&thread_exit_key, on_thread_exit);
}

/* Moves what the reservation holds to this thread's task. Returns that task, with the mutex held. */
static struct memory_task *lock_and_adopt(struct reservation *reservation)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!current_task) {
        current_task = memory_zeroed(sizeof *current_task);
        pthread_once(&once, create_key);
        pthread_setspecific(thread_exit_key, &accounts);
    }
    pthread_mutex_lock(&accounts.mutex);
    if (reservation->bytes > 0 && reservation->task != current_task) {
        add_held(reservation->task, -reservation->bytes);
        add_held(current_task, reservation->bytes);
    }
    return reservation->task = current_task;
}

/* Who may have memory now */

static bool is_still_small(const struct waiter *waiter)
{
    return is_small(waiter->task->held_bytes);
}

/* Not even the largest task is expected to take the whole share, so that others can run beside it. */
static int64_t expected_need(const struct waiter *waiter)
{
    int64_t bytes = waiter->task->held_bytes + waiter->bytes;

    return MAX(bytes, MIN(bytes * EXPECTED_GROWTH, budget_share(BUDGET_METADATA) / 4 * 3));
}

/* A task that is about to become large waits behind older waiters and behind those that are large already, so
 * that none starves. It does overtake one that needs twice as much, so that a huge task holds up no others.
 */
static bool must_let_others_go_first(const struct waiter *self)
{
    bool is_older = true;

    for (const struct link *link = accounts.waiters.first; link; link = link->next) {
        const struct waiter *other = CONTAINER_OF(link, struct waiter, link);

        if (other == self) {
            is_older = false;
            continue;
        }
        bool has_priority = is_older || !is_still_small(other);
        bool is_huge = other->task->held_bytes + other->bytes >= 2 * (self->task->held_bytes + self->bytes);

        if (has_priority && !is_huge)
            return true;
    }
    return false;
}

/* No room is kept for a task that has stopped growing, since it may be waiting for a silent storage. */
static bool has_room_to_grow(const struct waiter *waiter)
{
    int64_t now_us = clock_steady_us(), future_bytes = 0;

    for (const struct link *link = accounts.growing.first; link; link = link->next) {
        const struct memory_task *task = CONTAINER_OF(link, struct memory_task, link);

        if (now_us - task->grown_us < MAX_GROWTH_PAUSE_MS * 1000LL)
            future_bytes += MAX(task->expected_bytes - task->held_bytes, 0);
    }
    return future_bytes == 0 || future_bytes + expected_need(waiter) <= budget_available(BUDGET_METADATA);
}

/* Idle query workers and slow clients may hold a little for ever. A task that waited for that near the end of
 * the share would keep all the rest from everyone, so it overdraws the share instead. It then soon ends, or
 * learns that it can never fit. */
static int64_t allowed_overdraft(const struct waiter *waiter)
{
    int64_t third = budget_share(BUDGET_METADATA) / 3;

    return waiter->task->held_bytes + waiter->bytes > 2 * third ? third : 0;
}

static bool try_take(const struct waiter *waiter)
{
    struct memory_task *task = waiter->task;
    bool stays_small = is_small(task->held_bytes + waiter->bytes);
    bool becomes_large = !stays_small && is_still_small(waiter);
    bool fits_small_allowance =
        accounts.small_bytes + waiter->bytes <= budget_limit() / SMALL_ALLOWANCES_PER_LIMIT;

    if (becomes_large && (!has_room_to_grow(waiter) || must_let_others_go_first(waiter)))
        return false;
    if (stays_small && fits_small_allowance)
        budget_charge(BUDGET_METADATA, waiter->bytes);
    else if (!budget_try_reserve_beyond(BUDGET_METADATA, waiter->bytes, allowed_overdraft(waiter)))
        return false;
    if (becomes_large) {
        task->expected_bytes = expected_need(waiter);
        list_append(&accounts.growing, &task->link);
    }
    add_held(task, waiter->bytes);
    return true;
}

/* Waiting */

/* Each large task that waits must be able to go on once all that do not wait have ended. */
static bool would_deadlock(const struct waiter *self)
{
    int64_t stuck_bytes = 0, max_need = 0;

    if (is_still_small(self))
        return false;
    for (const struct link *link = accounts.waiters.first; link; link = link->next) {
        const struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);

        if (!is_still_small(waiter)) {
            stuck_bytes += waiter->task->held_bytes;
            max_need = MAX(max_need, waiter->bytes);
        }
    }
    return stuck_bytes + max_need > budget_share(BUDGET_METADATA);
}

static enum status refuse(const struct waiter *waiter, struct error *err)
{
    return error_set_cause(
        err, STATUS_UNAVAILABLE, CAUSE_MEMORY_BUSY,
        "this needs %s, and other work is using the memory that memory-limit allows; try again shortly",
        units_size(waiter->task->held_bytes + waiter->bytes).text);
}

static enum status wait_in_line(const struct waiter *waiter, struct error *err)
{
    int64_t since_us = clock_steady_us();

    if (would_deadlock(waiter))
        return refuse(waiter, err);
    while (!try_take(waiter)) {
        if (clock_steady_us() - since_us > BUDGET_MAX_WAIT_MS * 1000LL)
            return refuse(waiter, err);
        TRY(cutoff_check(err));
        if (blocking_wait(&accounts.freed, &accounts.mutex, since_us, err) != STATUS_OK)
            return refuse(waiter, err);
    }
    return STATUS_OK;
}

static enum status take(struct waiter *waiter, bool may_wait, struct error *err)
{
    int64_t total_bytes = waiter->task->held_bytes + waiter->bytes;

    if (total_bytes > budget_share(BUDGET_METADATA))
        return error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_MEMORY_NEVER_FITS,
                               "memory-limit is too low for this: it needs %s or more, and metadata may use "
                               "%s; raise memory-limit",
                               units_size(total_bytes).text, units_size(budget_share(BUDGET_METADATA)).text);
    if (try_take(waiter))
        return STATUS_OK;
    if (!may_wait)
        return refuse(waiter, err);
    list_append(&accounts.waiters, &waiter->link);
    enum status status = wait_in_line(waiter, err);

    list_remove(&waiter->link);
    pthread_cond_broadcast(&accounts.freed);
    return status;
}

static enum status grow(struct reservation *reservation, int64_t bytes, bool may_wait, struct error *err)
{
    struct waiter waiter = {.task = lock_and_adopt(reservation), .bytes = bytes};
    enum status status = take(&waiter, may_wait, err);

    pthread_mutex_unlock(&accounts.mutex);
    if (status == STATUS_OK)
        reservation->bytes += bytes;
    return status;
}

enum status reservation_grow(struct reservation *reservation, int64_t bytes, struct error *err)
{
    TRY(grow(reservation, bytes, !must_not_wait, err));
    if (!must_not_wait && !is_small(bytes))
        budget_return_freed_memory();
    return STATUS_OK;
}

bool reservation_try_grow(struct reservation *reservation, int64_t bytes)
{
    struct error err;

    return grow(reservation, bytes, false, &err) == STATUS_OK;
}

enum status reservation_check(struct error *err)
{
    if (!current_task || is_small(current_task->held_bytes) || budget_available(BUDGET_METADATA) >= 0)
        return STATUS_OK;
    return reservation_grow(&(struct reservation){0}, 0, err);
}

void reservation_charge(struct reservation *reservation, int64_t bytes)
{
    struct memory_task *task = lock_and_adopt(reservation);

    budget_charge(BUDGET_METADATA, bytes);
    add_held(task, bytes);
    pthread_mutex_unlock(&accounts.mutex);
    reservation->bytes += bytes;
}

void reservation_shrink_to(struct reservation *reservation, int64_t bytes)
{
    struct memory_task *task = reservation->task;
    int64_t freed_bytes = reservation->bytes - bytes;

    if (freed_bytes <= 0)
        return;
    reservation->bytes = bytes;
    pthread_mutex_lock(&accounts.mutex);
    budget_release(BUDGET_METADATA, freed_bytes);
    add_held(task, -freed_bytes);
    pthread_cond_broadcast(&accounts.freed);
    pthread_mutex_unlock(&accounts.mutex);
    if (is_small(freed_bytes))
        return;
    budget_note_freed_memory(freed_bytes);
    /* Query workers and flushes may take the room at once. */
    if (!must_not_wait)
        budget_return_freed_memory();
}

bool reservation_never_fits(const struct error *err)
{
    return err->cause == CAUSE_MEMORY_NEVER_FITS;
}

bool reservation_was_refused(const struct error *err)
{
    return reservation_never_fits(err) || err->cause == CAUSE_MEMORY_BUSY;
}

bool reservation_holds_up_others(void)
{
    if (!current_task || current_task->held_bytes == 0)
        return false;
    pthread_mutex_lock(&accounts.mutex);
    bool others_wait = accounts.waiters.count > 0;
    pthread_mutex_unlock(&accounts.mutex);
    return others_wait;
}

void reservation_forbid_waiting(void)
{
    must_not_wait = true;
}
