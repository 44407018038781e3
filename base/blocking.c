#include "base/blocking.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/memory.h"

enum {
    MIN_FAILING_WAIT_US = 1000 * 1000, /* a shorter one may be for a healthy peer */
    SHORT_WAIT_MS = 3,                 /* a wait that ends sooner does not count as blocked */
};

static _Thread_local struct blocking *current;

struct blocking *blocking_attach(struct blocking *blocking)
{
    struct blocking *previous = current;

    current = blocking;
    return previous;
}

struct blocking *blocking_current(void)
{
    return current;
}

int64_t blocking_duration_ms(const struct blocking *blocking)
{
    int64_t since_us = blocking ? blocking->blocked_since_us : 0;

    return since_us ? (clock_steady_us() - since_us) / 1000 : -1;
}

int64_t blocking_silence_ms(const struct blocking *blocking)
{
    int64_t blocked_ms = blocking_duration_ms(blocking);

    return blocked_ms < 0 ? -1 : MIN(blocked_ms, (clock_steady_us() - blocking->moved_us) / 1000);
}

void blocking_interrupt(struct blocking *blocking)
{
    blocking->interrupted = true;
}

bool blocking_is_interrupted(void)
{
    return current && current->interrupted;
}

void blocking_count(int waits, int timely_calls)
{
    if (!current)
        return;
    pthread_mutex_lock(&current->mutex);
    current->waits += waits;
    current->timely_calls += timely_calls;

    bool blocked = current->waits > current->timely_calls;
    if (blocked != (current->blocked_since_us != 0)) {
        current->blocked_since_us = blocked ? clock_steady_us() : 0;
        current->changed(current, blocked);
    }
    pthread_mutex_unlock(&current->mutex);
}

void blocking_begin(void)
{
    blocking_count(1, 0);
}

void blocking_end(void)
{
    blocking_count(-1, 0);
}

enum status blocking_check(int64_t since_us, struct error *err)
{
    if (!current)
        return STATUS_OK;
    bool is_long_wait = clock_steady_us() - since_us >= MIN_FAILING_WAIT_US;

    if (is_long_wait && current->is_saturated && current->is_saturated(current))
        current->interrupted = true;
    if (current->interrupted)
        return error_set(err, STATUS_UNAVAILABLE, "no answer has come, and other work needs the place");
    return STATUS_OK;
}

enum status blocking_sleep(struct cancel *cancel, int64_t duration_ms, int64_t since_us, struct error *err)
{
    enum status status;

    blocking_begin();
    do {
        status = cutoff_sleep(cancel, MIN(duration_ms, CUTOFF_CHECK_MS), err);
        if (status == STATUS_OK)
            status = blocking_check(since_us, err);
        duration_ms -= CUTOFF_CHECK_MS;
    } while (status == STATUS_OK && duration_ms > 0);
    blocking_end();
    return status;
}

void blocking_lock(pthread_mutex_t *mutex)
{
    struct timespec until = clock_timespec(clock_now_ms() + SHORT_WAIT_MS);

    if (pthread_mutex_timedlock(mutex, &until) == 0)
        return;
    blocking_begin();
    pthread_mutex_lock(mutex);
    blocking_end();
}

enum status blocking_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t since_us,
                          struct error *err)
{
    if (clock_steady_us() - since_us < SHORT_WAIT_MS * 1000LL) {
        clock_wait(condition, mutex, clock_now_ms() + SHORT_WAIT_MS);
        return STATUS_OK;
    }
    /* Beginning or ending a wait takes the owner's lock, which may come before this mutex. So the mutex is
     * released around both. A signal that is missed meanwhile costs one more wait. */
    pthread_mutex_unlock(mutex);
    blocking_begin();
    pthread_mutex_lock(mutex);
    clock_wait(condition, mutex, clock_now_ms() + CUTOFF_CHECK_MS);
    pthread_mutex_unlock(mutex);

    enum status status = blocking_check(since_us, err);
    blocking_end();
    pthread_mutex_lock(mutex);
    return status;
}
