#include "service/http/client_timeouts.h"

#include "base/clock.h"
#include "base/pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    ROUNDS_PER_TIMEOUT = 8
};

struct client_timeouts {
    int64_t timeout_ms;
    pthread_t thread;
    pthread_mutex_t mutex; /* for the members below */
    pthread_cond_t changed;
    struct list callers;
    bool asleep, stopping;
};

struct caller {
    struct link link;
    struct client_timeouts *patience;
    int socket;
    _Atomic int64_t deadline_us;
};

static void *watch(void *argument)
{
    struct client_timeouts *patience = argument;

    pthread_mutex_lock(&patience->mutex);
    while (!patience->stopping) {
        int64_t now_us = clock_steady_us();

        for (struct link *link = patience->callers.first; link; link = link->next) {
            const struct caller *caller = CONTAINER_OF(link, struct caller, link);

            if (caller->deadline_us <= now_us)
                shutdown(caller->socket, SHUT_RDWR);
        }
        patience->asleep = !patience->callers.first;
        clock_wait(&patience->changed, &patience->mutex,
                   patience->asleep ? NEVER : clock_now_ms() + patience->timeout_ms / ROUNDS_PER_TIMEOUT);
    }
    pthread_mutex_unlock(&patience->mutex);
    return NULL;
}

struct client_timeouts *client_timeouts_new(int64_t timeout_ms)
{
    struct client_timeouts *patience = memory_zeroed(sizeof *patience);

    *patience = (struct client_timeouts){
        .timeout_ms = timeout_ms, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    patience->thread = thread_start("patience", watch, patience);
    return patience;
}

void client_timeouts_free(struct client_timeouts *patience)
{
    pthread_mutex_lock(&patience->mutex);
    patience->stopping = true;
    pthread_cond_signal(&patience->changed);
    pthread_mutex_unlock(&patience->mutex);
    pthread_join(patience->thread, NULL);
    free(patience);
}

struct caller *caller_arrive(struct client_timeouts *patience, int socket)
{
    struct caller *caller = memory_zeroed(sizeof *caller);

    caller->patience = patience;
    caller->socket = socket;
    caller_await(caller, true);
    pthread_mutex_lock(&patience->mutex);
    list_append(&patience->callers, &caller->link);
    if (patience->asleep)
        pthread_cond_signal(&patience->changed);
    pthread_mutex_unlock(&patience->mutex);
    return caller;
}

void caller_leave(struct caller *caller)
{
    pthread_mutex_lock(&caller->patience->mutex);
    list_remove(&caller->link);
    pthread_mutex_unlock(&caller->patience->mutex);
    free(caller);
}

void caller_await(struct caller *caller, bool awaited)
{
    caller->deadline_us = awaited ? clock_steady_us() + caller->patience->timeout_ms * 1000 : NEVER;
}
