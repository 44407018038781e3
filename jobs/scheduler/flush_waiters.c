#include "jobs/scheduler/flush_waiters.h"

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"

/* Each waiter holds a connection, and one table whose flush stalls must not use up the connections. */
enum {
    MAX_WAITERS_PER_TABLE = 256
};

#define WAITER_OF(member) CONTAINER_OF(member, struct flush_waiter, link)

static void finish(struct flush_waiter *waiter, const struct error *failure)
{
    list_remove(&waiter->link);
    waiter->done(waiter, failure);
}

static void *watch_deadlines(void *argument)
{
    struct flush_waiters *waiters = argument;
    struct error late;

    error_set(&late, STATUS_UNAVAILABLE, "the flush has not ended in time");
    pthread_mutex_lock(waiters->mutex);
    while (!waiters->stopping) {
        int64_t now_ms = clock_now_ms(), next_ms = NEVER;

        for (struct link *link = waiters->list.first, *next; link; link = next) {
            struct flush_waiter *waiter = WAITER_OF(link);

            next = link->next;
            if (waiter->deadline_ms <= now_ms)
                finish(waiter, &late);
            else
                next_ms = MIN(next_ms, waiter->deadline_ms);
        }
        clock_wait(&waiters->changed, waiters->mutex, next_ms);
    }
    pthread_mutex_unlock(waiters->mutex);
    return NULL;
}

enum status flush_waiters_add(struct flush_waiters *waiters, const char *uuid, struct flush_waiter *waiter,
                              struct error *err)
{
    size_t count = 0;

    for (struct link *link = waiters->list.first; link; link = link->next)
        count += text_equal(WAITER_OF(link)->uuid, uuid);
    if (count >= MAX_WAITERS_PER_TABLE)
        return error_set(err, STATUS_OVERLOADED, "%zu requests wait for the flush already", count);
    waiter->uuid = uuid;
    list_append(&waiters->list, &waiter->link);
    if (!waiters->started) {
        waiters->started = true;
        waiters->thread = thread_start("flush-waits", watch_deadlines, waiters);
    }
    pthread_cond_signal(&waiters->changed);
    return STATUS_OK;
}

bool flush_waiters_yield(const struct flush_waiters *waiters, struct statements *statements,
                         const struct stream_name *table)
{
    uint64_t key = statements_table_key(table->catalog, table->name);

    if (!statements_delay_flush(statements, (struct session){.table = key}, NO_TICKET))
        return false;
    for (struct link *link = waiters->list.first; link; link = link->next) {
        const struct flush_waiter *waiter = WAITER_OF(link);

        if (!text_equal(waiter->uuid, table->uuid))
            continue;
        if (waiter->start_by_ms <= clock_now_ms() ||
            !statements_delay_flush(statements, (struct session){key, waiter->client}, waiter->ticket))
            return false;
    }
    return true;
}

void flush_waiters_wake(struct flush_waiters *waiters, const char *uuid, const struct error *failure)
{
    for (struct link *link = waiters->list.first, *next; link; link = next) {
        next = link->next;
        if (text_equal(WAITER_OF(link)->uuid, uuid))
            finish(WAITER_OF(link), failure);
    }
}

void flush_waiters_stop(struct flush_waiters *waiters)
{
    waiters->stopping = true;
    pthread_cond_signal(&waiters->changed);
    pthread_mutex_unlock(waiters->mutex);
    if (waiters->started)
        pthread_join(waiters->thread, NULL);
    pthread_mutex_lock(waiters->mutex);
}
