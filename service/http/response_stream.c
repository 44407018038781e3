#include "service/http/exchange.h"

#include "base/clock.h"
#include "base/log.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define HELD_BACK_BYTES (256 * KIB)
#define MAX_WAITING_BYTES MIB
#define BLOCK_BYTES (64 * KIB)

enum {
    WAIT_MS = 10
};

static void feed(struct exchange *exchange)
{
    if (exchange->outflow.starved)
        MHD_resume_connection(exchange->connection);
    exchange->outflow.starved = false;
}

enum status reply_write(struct request *request, struct bytes bytes, struct error *err)
{
    struct exchange *exchange = exchange_of(request);
    struct outflow *flow = &exchange->outflow;
    enum status status = STATUS_OK;

    if (!flow->started)
        TRY(exchange_check_room(flow->waiting.size + bytes.size, err));
    pthread_mutex_lock(&flow->mutex);
    if (flow->state == FLOWING && flow->waiting.size >= MAX_WAITING_BYTES)
        clock_wait(&flow->drained, &flow->mutex, clock_now_ms() + WAIT_MS);
    if (flow->state != FLOWING)
        status = error_set(err, STATUS_UNAVAILABLE, "the client has left");
    else if (flow->waiting.size >= MAX_WAITING_BYTES)
        status = error_set(err, STATUS_OVERLOADED, "the client reads slowly");
    else
        buffer_add(&flow->waiting, bytes.data, bytes.size);
    if (!flow->started && flow->waiting.size >= HELD_BACK_BYTES) {
        flow->started = flow->starved = true;
        exchange->users++;
    }
    feed(exchange);
    pthread_mutex_unlock(&flow->mutex);
    return status;
}

void reply_write_last(struct request *request, struct bytes bytes)
{
    struct outflow *flow = &exchange_of(request)->outflow;

    pthread_mutex_lock(&flow->mutex);
    buffer_add(&flow->waiting, bytes.data, bytes.size);
    pthread_mutex_unlock(&flow->mutex);
}

bool reply_has_begun(struct request *request)
{
    return exchange_of(request)->outflow.started;
}

/* Without chunks, as in HTTP/1.0, an orderly close is the end of the body. Connecting a socket to no address
 * resets it. */
static void reset_connection(struct exchange *exchange)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    if (info &&
        connect(info->connect_fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
        log_debug("cannot reset a connection");
}

static ssize_t drain(void *context, uint64_t position, char *out, size_t room)
{
    struct exchange *exchange = context;
    struct outflow *flow = &exchange->outflow;

    (void)position;
    pthread_mutex_lock(&flow->mutex);
    size_t size = MIN(room, flow->waiting.size - flow->sent);
    ssize_t result = flow->state == FLOW_BROKEN               ? MHD_CONTENT_READER_END_WITH_ERROR
                     : size == 0 && flow->state == FLOW_ENDED ? MHD_CONTENT_READER_END_OF_STREAM
                                                              : (ssize_t)size;

    memcpy(out, flow->waiting.data + flow->sent, size);
    flow->sent += size;
    if (flow->sent == flow->waiting.size) {
        buffer_resize(&flow->waiting, flow->sent = 0);
        pthread_cond_signal(&flow->drained);
    }
    if (flow->state == FLOW_BROKEN)
        reset_connection(exchange);
    if (result == 0) {
        flow->starved = true;
        MHD_suspend_connection(exchange->connection);
    }
    pthread_mutex_unlock(&flow->mutex);
    return result;
}

struct MHD_Response *outflow_response(struct exchange *exchange)
{
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, drain, exchange, NULL);
}

void outflow_end(struct exchange *exchange, bool whole)
{
    struct outflow *flow = &exchange->outflow;

    pthread_mutex_lock(&flow->mutex);
    if (flow->state == FLOWING)
        flow->state = whole ? FLOW_ENDED : FLOW_BROKEN;
    feed(exchange);
    pthread_cond_signal(&flow->drained);
    pthread_mutex_unlock(&flow->mutex);
}

static void close_socket(void *socket)
{
    close(*(int *)socket);
}

int request_socket(struct request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange_of(request)->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    int *socket = ARENA_NEW(&request->arena, int);

    *socket = info ? fcntl(info->connect_fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (*socket >= 0)
        arena_defer(&request->arena, close_socket, socket);
    return *socket;
}
