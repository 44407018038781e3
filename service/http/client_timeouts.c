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
    struct list connections;
    bool asleep, stopping;
};

struct connection {
    struct link link;
    struct client_timeouts *timeouts;
    int socket;
    _Atomic int64_t deadline_us;
};

static void *watch(void *argument)
{
    struct client_timeouts *timeouts = argument;

    pthread_mutex_lock(&timeouts->mutex);
    while (!timeouts->stopping) {
        int64_t now_us = clock_steady_us();

        for (struct link *link = timeouts->connections.first; link; link = link->next) {
            const struct connection *connection = CONTAINER_OF(link, struct connection, link);

            if (connection->deadline_us <= now_us)
                shutdown(connection->socket, SHUT_RDWR);
        }
        timeouts->asleep = !timeouts->connections.first;
        int64_t next_round_ms = clock_now_ms() + timeouts->timeout_ms / ROUNDS_PER_TIMEOUT;

        clock_wait(&timeouts->changed, &timeouts->mutex, timeouts->asleep ? NEVER : next_round_ms);
    }
    pthread_mutex_unlock(&timeouts->mutex);
    return NULL;
}

struct client_timeouts *client_timeouts_new(int64_t timeout_ms)
{
    struct client_timeouts *timeouts = memory_zeroed(sizeof *timeouts);

    *timeouts = (struct client_timeouts){
        .timeout_ms = timeout_ms, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    timeouts->thread = thread_start("client-timeouts", watch, timeouts);
    return timeouts;
}

void client_timeouts_free(struct client_timeouts *timeouts)
{
    pthread_mutex_lock(&timeouts->mutex);
    timeouts->stopping = true;
    pthread_cond_signal(&timeouts->changed);
    pthread_mutex_unlock(&timeouts->mutex);
    pthread_join(timeouts->thread, NULL);
    free(timeouts);
}

struct connection *client_timeouts_add(struct client_timeouts *timeouts, int socket)
{
    struct connection *connection = memory_zeroed(sizeof *connection);

    connection->timeouts = timeouts;
    connection->socket = socket;
    connection_await_client(connection, true);
    pthread_mutex_lock(&timeouts->mutex);
    list_append(&timeouts->connections, &connection->link);
    if (timeouts->asleep)
        pthread_cond_signal(&timeouts->changed);
    pthread_mutex_unlock(&timeouts->mutex);
    return connection;
}

void client_timeouts_remove(struct connection *connection)
{
    pthread_mutex_lock(&connection->timeouts->mutex);
    list_remove(&connection->link);
    pthread_mutex_unlock(&connection->timeouts->mutex);
    free(connection);
}

void connection_await_client(struct connection *connection, bool awaited)
{
    int64_t timeout_us = connection->timeouts->timeout_ms * 1000;

    connection->deadline_us = awaited ? clock_steady_us() + timeout_us : NEVER;
}
