/* A reply that is sent while it is being made, such as a query's result. The handler fills a buffer with
 * reply_write() on a pool's thread, and an HTTP thread drains it.
 *
 * States:
 *     held back   less than 256 KiB have been written, and nothing has been sent. A failure can still become
 *                 an error reply, and a body that ends now is sent as an ordinary one.
 *     open        the status and the headers are on their way, and the handler is still writing.
 *     ended       the handler has succeeded. What is left in the buffer is still sent.
 *     broken      the handler has failed, or the client has left. The connection is reset, so that the client
 *                 cannot take a part of the reply for all of it.
 *
 * Invariants:
 * - A write is refused while 1 MiB waits, so a slow client slows only its own handler.
 * - The connection is suspended while `awaits_data` is set. Whoever clears that resumes the connection.
 * - Once the stream has started, the handler has its own reference to the exchange, since the connection may
 *   end first.
 *
 * Locks: each stream has its own mutex, for `waiting`, `sent`, `awaits_data` and `state`. The connection is
 * suspended and resumed under it, so that no wake-up is lost. Nothing is logged under it. */
#pragma once

#include "base/buffer.h"
#include "base/reservation.h"

#include <pthread.h>
#include <stdatomic.h>

/* A reply up to this size is never refused for lack of memory, and its buffer is not counted. */
#define MAX_UNCOUNTED_REPLY_BYTES ((size_t)16 * KIB)

enum stream_state {
    STREAM_OPEN, /* or held back, until `started` is set */
    STREAM_ENDED,
    STREAM_BROKEN,
};

struct response_stream {
    pthread_mutex_t mutex;
    pthread_cond_t drained;
    struct buffer waiting;
    struct reservation reservation; /* for what still waits once the handler has returned */
    size_t sent;                    /* of `waiting` */
    atomic_bool started;
    bool awaits_data;
    enum stream_state state;
};

struct exchange;
struct MHD_Response;

/* Refuses a large reply while the replies that wait for their clients take more memory than there is. */
enum status reply_check_memory(size_t reply_bytes, struct error *err) MUST_CHECK;

/* The response through which libmicrohttpd drains a stream that has started. */
struct MHD_Response *response_stream_response(struct exchange *exchange);

/* Ends the stream, or breaks it unless it is `whole`. Either side may call, and the first call decides. */
void response_stream_end(struct exchange *exchange, bool whole);
