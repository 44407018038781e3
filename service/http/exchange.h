/* A request together with its connection, for this folder's files. */
#pragma once

#include "base/reservation.h"
#include "service/http/router.h"

#include <microhttpd.h>
#include <stdatomic.h>

/* A reply that is sent while it is made. The handler's thread fills it, and the server's thread drains it. */
struct response_stream {
    pthread_mutex_t mutex;
    pthread_cond_t drained;
    struct buffer waiting;
    struct reservation reservation; /* for what still waits once the handler has returned */
    size_t sent;                    /* of `waiting` */
    atomic_bool started;
    bool awaits_data; /* the connection is suspended until there is more */
    enum {
        STREAM_OPEN,
        STREAM_ENDED,
        STREAM_BROKEN
    } state;
};

struct exchange {
    struct request request;
    struct arena scratch;
    struct server *server;
    struct MHD_Connection *connection;
    const struct route *route;
    atomic_int users; /* the connection, and a handler that streams */
    int64_t received_bytes;
    int64_t reserved_bytes;
    bool suspended;
    struct response_stream stream;

    /* What the handler has asked for. */
    struct task task;
    struct pool *pool;
    request_handler *next;
    void (*start_waiting)(struct request *request);
};

static inline struct exchange *exchange_of(struct request *request)
{
    return CONTAINER_OF(request, struct exchange, request);
}

/* Refuses a large reply while those that wait for their clients take more memory than there is. */
enum status exchange_check_room(size_t reply_bytes, struct error *err) MUST_CHECK;

struct MHD_Response *response_stream_response(struct exchange *exchange);

/* From either side. A broken reply ends in a reset, so that the client cannot take it for whole. */
void response_stream_end(struct exchange *exchange, bool whole);
