/* A request together with its connection and its reply, for this folder's files. server.h lists the states
 * that it goes through. */
#pragma once

#include "service/http/response_stream.h"
#include "service/http/router.h"

#include <microhttpd.h>
#include <stdatomic.h>

struct exchange {
    struct request request;
    struct arena scratch;
    struct server *server;
    atomic_int *running_handlers; /* the server's count; it includes this request while handlers run */
    struct MHD_Connection *connection;
    const struct route *route;
    atomic_int references; /* one for the connection, and one for a handler that streams */
    int64_t received_bytes;
    int64_t reserved_bytes; /* for the body */
    bool suspended;         /* it has left its HTTP thread at some time */
    struct response_stream stream;

    /* Where the request goes on, if its last handler has not replied: in a pool, or after a wait. */
    struct task task;
    struct pool *pool;
    request_handler *next;
    void (*start_waiting)(struct request *request);
};

static inline struct exchange *exchange_of(struct request *request)
{
    return CONTAINER_OF(request, struct exchange, request);
}

/* Frees the body, and gives back the memory that was reserved for it. */
void exchange_free_body(struct exchange *exchange);

/* Drops a reference, and frees the exchange with the last one. */
void exchange_release(struct exchange *exchange);

/* The connection's socket, or -1. */
int connection_socket(struct MHD_Connection *connection);
