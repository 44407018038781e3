/* Ends connections whose client is too slow. libmicrohttpd's own time-out starts anew with each byte, so a
 * client that trickles could hold its connection for ever. Any thread may call. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct client_timeouts;
struct connection;

struct client_timeouts *client_timeouts_new(int64_t timeout_ms) NEVER_NULL;

/* Once every connection has left. */
void client_timeouts_free(struct client_timeouts *timeouts);

/* Starts to wait for the socket's client. The socket stays open until client_timeouts_remove(). */
struct connection *client_timeouts_add(struct client_timeouts *timeouts, int socket) NEVER_NULL;
void client_timeouts_remove(struct connection *connection);

/* Gives the client the time-out, from now, to send what comes next; or stops waiting for it. */
void connection_await_client(struct connection *connection, bool awaited);
