/* The HTTP server, on libmicrohttpd. It has two to four HTTP threads, by the number of cores. Each is an
 * epoll loop that never waits on a disk, a catalog or memory. A handler that must wait moves its request to a
 * pool.
 *
 * States of a request:
 *     admitted    the headers have come. The route is found and access is checked before any of the body is
 *                 read.
 *     receiving   the body is read into memory from the requests' share, or thrown away if the request has
 *                 been refused (request_body.h).
 *     handling    its first handler runs on the HTTP thread (handlers.h).
 *     suspended   it is in a pool, or waits for request_resume() without a thread. This can repeat.
 *     replying    an HTTP thread sends the reply. A streamed one begins while its handler is still running
 *                 (response_stream.h).
 *
 * Invariants:
 * - A request is on one thread at a time.
 * - At most 512 requests wait for one pool. One more is told to retry, with 429.
 * - At most 4,096 connections are open. Under a memory-limit of 2 GB it is two for each MB, and at least 256.
 * - The memory of a reply is counted until its client has taken it.
 * - No connection is suspended when libmicrohttpd stops, because server_close() waits for every handler.
 *
 * Locks: the server has none of its own, only atomic counters. A request takes the mutex of the access rules,
 * of its own response stream and of any pool that it moves to. A connection takes that of the client timeouts
 * when it opens and closes. None of them is held while a log line is written, so a stalled log blocks no
 * request through them. The functions that take a `struct server` are for one thread at a time. */
#pragma once

#include "service/http/router.h"

struct server;

struct server_config {
    const char *listen;                      /* "HOST:PORT", where port 0 picks a free one */
    const char *certificate_path, *key_path; /* both NULL without TLS */
    int64_t client_timeout_ms;
    struct access_rules access;
};

/* Whether the server may listen only on loopback, because it has no tokens and anonymous access is not
 * allowed. */
bool server_must_stay_local(const struct server_config *config);

/* Binds the address, unless that would open the API to other machines unasked. Connections queue until
 * server_start(). */
enum status server_open(const struct server_config *config, struct server **out,
                        struct error *err) MUST_CHECK;

/* A reload changes the access rules and the certificate. It takes two steps, so that it is applied wholly or
 * not at all: server_prepare() may fail but changes nothing that shows, and server_apply() cannot fail. */
enum status server_prepare(struct server *server, const struct server_config *config,
                           struct error *err) MUST_CHECK;
void server_apply(struct server *server, const struct server_config *config);

/* "http://127.0.0.1:8420" */
const char *server_url(const struct server *server);

/* Takes all requests whose paths begin with a prefix, in place of the table of routes. */
struct mount {
    const char *prefix;
    request_handler *admit; /* before the body is read. It must call request_authorize(), and may not wait */
    request_handler *handle;
    void *context;
};

/* A server has one mount at most. It is set before server_start(). */
void server_mount(struct server *server, const struct mount *mount);

/* As access_check(), by the server's rules. */
enum status request_authorize(struct request *request, enum role role, struct error *err) MUST_CHECK;

/* As access_has_role(). */
bool request_has_role(struct request *request, enum role role);

enum status server_start(struct server *server, const struct route *routes, void *context,
                         struct error *err) MUST_CHECK;

/* Refuses new requests, waits for the ones that are being handled, and closes every connection. */
void server_close(struct server *server);
