/* Ends the connections of clients that are too slow. libmicrohttpd's own timeout starts again with each byte,
 * so a client that trickles bytes could keep its connection for ever. Any thread may call.
 *
 * States of a connection:
 *     awaited       the client must send its next headers, or the whole of its body, by a deadline.
 *     not awaited   its request is being handled or answered, and there is no deadline.
 *
 * The thread `client-timeouts` checks the deadlines eight times in each timeout, and sleeps while there is no
 * connection. It only shuts a late client's socket down; libmicrohttpd notices that and closes the
 * connection.
 *
 * Invariant: a socket is open for as long as its connection is in the list, so the thread never shuts down a
 * descriptor that has been reused.
 *
 * Locks: one mutex guards the list, and nothing is logged under it. Deadlines are atomic, so a request on an
 * open connection takes no lock. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct client_timeouts;
struct connection;

struct client_timeouts *client_timeouts_new(int64_t timeout_ms) NEVER_NULL;

/* Every connection must have been removed. */
void client_timeouts_free(struct client_timeouts *timeouts);

/* Starts to wait for the socket's client. The socket must stay open until client_timeouts_remove(). */
struct connection *client_timeouts_add(struct client_timeouts *timeouts, int socket) NEVER_NULL;
void client_timeouts_remove(struct connection *connection);

/* If `awaited`, gives the client one timeout from now to send what comes next. Otherwise removes its
 * deadline. */
void connection_await_client(struct connection *connection, bool awaited);
