#include "base/cancel.h"

#include "base/clock.h"

void cancel_request(struct cancel *cancel)
{
    pthread_mutex_lock(&cancel->mutex);
    cancel->requested = true;
    if (cancel->interrupt)
        cancel->interrupt(cancel->context);
    pthread_cond_broadcast(&cancel->changed);
    pthread_mutex_unlock(&cancel->mutex);
}

enum status cancel_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err)
{
    struct cancel never = CANCEL_INIT;
    int64_t until_ms = clock_after(clock_now_ms(), duration_ms);

    if (!cancel)
        cancel = &never;
    pthread_mutex_lock(&cancel->mutex);
    while (!cancel->requested && duration_ms > 0 && clock_now_ms() < until_ms)
        clock_wait(&cancel->changed, &cancel->mutex, until_ms);
    bool requested = cancel->requested;
    pthread_mutex_unlock(&cancel->mutex);
    return requested ? error_set(err, STATUS_CANCELLED, "cancelled") : STATUS_OK;
}

enum status cancel_check(struct cancel *cancel, struct error *err)
{
    return cancel ? cancel_sleep(cancel, 0, err) : STATUS_OK;
}

void cancel_set_interrupt(struct cancel *cancel, void (*interrupt)(void *context), void *context)
{
    if (!cancel)
        return;
    pthread_mutex_lock(&cancel->mutex);
    cancel->interrupt = interrupt;
    cancel->context = context;
    pthread_mutex_unlock(&cancel->mutex);
}
