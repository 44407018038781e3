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

static void wake_connection(struct exchange *exchange)
{
    if (exchange->stream.awaits_data)
        MHD_resume_connection(exchange->connection);
    exchange->stream.awaits_data = false;
}

enum status reply_write(struct request *request, struct bytes bytes, struct error *err)
{
    struct exchange *exchange = exchange_of(request);
    struct response_stream *stream = &exchange->stream;
    enum status status = STATUS_OK;

    if (!stream->started)
        TRY(exchange_check_room(stream->waiting.size + bytes.size, err));
    pthread_mutex_lock(&stream->mutex);
    if (stream->state == STREAM_OPEN && stream->waiting.size >= MAX_WAITING_BYTES)
        clock_wait(&stream->drained, &stream->mutex, clock_now_ms() + WAIT_MS);
    if (stream->state != STREAM_OPEN)
        status = error_set(err, STATUS_UNAVAILABLE, "the client has left");
    else if (stream->waiting.size >= MAX_WAITING_BYTES)
        status = error_set(err, STATUS_OVERLOADED, "the client reads slowly");
    else
        buffer_add(&stream->waiting, bytes.data, bytes.size);
    if (!stream->started && stream->waiting.size >= HELD_BACK_BYTES) {
        stream->started = stream->awaits_data = true;
        exchange->users++;
    }
    wake_connection(exchange);
    pthread_mutex_unlock(&stream->mutex);
    return status;
}

void reply_write_last(struct request *request, struct bytes bytes)
{
    struct response_stream *stream = &exchange_of(request)->stream;

    pthread_mutex_lock(&stream->mutex);
    buffer_add(&stream->waiting, bytes.data, bytes.size);
    pthread_mutex_unlock(&stream->mutex);
}

bool reply_has_begun(struct request *request)
{
    return exchange_of(request)->stream.started;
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
    struct response_stream *stream = &exchange->stream;

    (void)position;
    pthread_mutex_lock(&stream->mutex);
    size_t size = MIN(room, stream->waiting.size - stream->sent);
    ssize_t result = stream->state == STREAM_BROKEN               ? MHD_CONTENT_READER_END_WITH_ERROR
                     : size == 0 && stream->state == STREAM_ENDED ? MHD_CONTENT_READER_END_OF_STREAM
                                                                  : (ssize_t)size;

    memcpy(out, stream->waiting.data + stream->sent, size);
    stream->sent += size;
    if (stream->sent == stream->waiting.size) {
        buffer_resize(&stream->waiting, stream->sent = 0);
        pthread_cond_signal(&stream->drained);
    }
    if (stream->state == STREAM_BROKEN)
        reset_connection(exchange);
    if (result == 0) {
        stream->awaits_data = true;
        MHD_suspend_connection(exchange->connection);
    }
    pthread_mutex_unlock(&stream->mutex);
    return result;
}

struct MHD_Response *response_stream_response(struct exchange *exchange)
{
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, drain, exchange, NULL);
}

void response_stream_end(struct exchange *exchange, bool whole)
{
    struct response_stream *stream = &exchange->stream;

    pthread_mutex_lock(&stream->mutex);
    if (stream->state == STREAM_OPEN)
        stream->state = whole ? STREAM_ENDED : STREAM_BROKEN;
    wake_connection(exchange);
    pthread_cond_signal(&stream->drained);
    pthread_mutex_unlock(&stream->mutex);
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
