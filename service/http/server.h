/* The HTTP server: an epoll pool that suspends a connection while its handler waits elsewhere. */
#pragma once

#include "service/http/router.h"

#define MAX_BODY_BYTES (8 * MIB)

struct server;

struct server_config {
    const char *listen;                      /* "HOST:PORT", where port 0 picks a free one */
    const char *certificate_path, *key_path; /* both NULL without TLS */
    int64_t client_timeout_ms;
    struct access_rules access;
};

/* Whether it may only listen on loopback. */
bool server_must_stay_local(const struct server_config *config);

/* Binds the address, unless that would open the API to other machines unasked. Connections queue until
 * server_start(). */
enum status server_open(const struct server_config *config, struct server **out,
                        struct error *err) MUST_CHECK;

/* A new configuration changes the access rules and the certificate, in two steps so that a reload can be
 * whole or not at all: the first fails or does nothing that shows, and the second cannot fail. */
enum status server_prepare(struct server *server, const struct server_config *config,
                           struct error *err) MUST_CHECK;
void server_apply(struct server *server, const struct server_config *config);

/* "http://127.0.0.1:8420" */
const char *server_url(const struct server *server);

/* Routes that are not in the table: those of all paths with a prefix. */
struct mount {
    const char *prefix;
    request_handler *admit; /* before the body is read. It must call request_authorize(), and may not wait */
    request_handler *handle;
    void *context;
};

/* Before the start, and once. */
void server_mount(struct server *server, const struct mount *mount);

/* As access_check(), by the server's rules. */
enum status request_authorize(struct request *request, enum role role, struct error *err) MUST_CHECK;

/* As access_has_role(). */
bool request_has_role(struct request *request, enum role role);

/* The client's IP address, in binary and without its port. */
struct bytes request_peer_address(struct request *request);

enum status server_start(struct server *server, const struct route *routes, void *context,
                         struct error *err) MUST_CHECK;

/* Refuses new requests, waits for the ones that are being handled, and closes every connection. */
void server_close(struct server *server);

/* An arena that is released when the handler returns, so that no slow client or long wait holds it. */
struct arena *request_scratch(struct request *request);
