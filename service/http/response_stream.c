#include "service/http/response_stream.h"

#include "base/budget.h"
#include "base/clock.h"
#include "base/log.h"
#include "service/http/exchange.h"

#include <sys/socket.h>

#define HELD_BACK_BYTES (256 * KIB)
#define MAX_WAITING_BYTES MIB
#define BLOCK_BYTES (64 * KIB)

enum {
    WAIT_MS = 10,
    OVERDRAFTS_PER_LIMIT = 16, /* replies may overdraw their share by this fraction of memory-limit */
};

enum status reply_check_memory(size_t reply_bytes, struct error *err)
{
    bool is_overdrawn = budget_available(BUDGET_METADATA) < -budget_limit() / OVERDRAFTS_PER_LIMIT;

    if (reply_bytes > MAX_UNCOUNTED_REPLY_BYTES && is_overdrawn)
        return error_set(err, STATUS_UNAVAILABLE,
                         "replies and metadata are using all that memory-limit allows; try again shortly");
    return STATUS_OK;
}

/* Needs the lock. */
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
        TRY(reply_check_memory(stream->waiting.size + bytes.size, err));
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
        /* The connection has been suspended since the request moved to a pool. */
        stream->awaits_data = true;
        stream->started = true;
        exchange->references++;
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

/* Without chunked encoding, as in HTTP/1.0, a client takes an orderly close for the end of the body. So a
 * broken reply must end in a TCP reset, which Linux sends when a socket is connected to AF_UNSPEC. */
static void reset_connection(struct exchange *exchange)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    if (connect(connection_socket(exchange->connection), &nowhere, sizeof nowhere) != 0)
        log_debug("cannot reset a connection");
}

/* Gives libmicrohttpd the next bytes of the body, on an HTTP thread. */
static ssize_t drain(void *context, uint64_t position, char *out, size_t room)
{
    struct exchange *exchange = context;
    struct response_stream *stream = &exchange->stream;

    (void)position;
    pthread_mutex_lock(&stream->mutex);
    enum stream_state state = stream->state;
    size_t size = MIN(room, stream->waiting.size - stream->sent);

    memcpy(out, stream->waiting.data + stream->sent, size);
    stream->sent += size;
    if (stream->sent == stream->waiting.size) {
        stream->sent = 0;
        buffer_resize(&stream->waiting, 0);
        pthread_cond_signal(&stream->drained);
    }
    if (size == 0 && state == STREAM_OPEN) {
        stream->awaits_data = true;
        MHD_suspend_connection(exchange->connection);
    }
    pthread_mutex_unlock(&stream->mutex);

    if (state == STREAM_BROKEN) {
        reset_connection(exchange);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    if (size == 0 && state == STREAM_ENDED)
        return MHD_CONTENT_READER_END_OF_STREAM;
    return (ssize_t)size;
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
