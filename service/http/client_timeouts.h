/* Ends connections whose client is too slow. libmicrohttpd's own time-out starts anew with each byte, so a
 * client that trickles could hold its connection for ever. Any thread may call. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct client_timeouts;
struct caller;

struct client_timeouts *client_timeouts_new(int64_t timeout_ms) NEVER_NULL;

/* Once every caller has left. */
void client_timeouts_free(struct client_timeouts *patience);

/* Starts to wait for the socket's client. The socket stays open until caller_leave(). */
struct caller *caller_arrive(struct client_timeouts *patience, int socket) NEVER_NULL;
void caller_leave(struct caller *caller);

/* Gives the client the time-out, from now, to send what comes next; or stops waiting for it. */
void caller_await(struct caller *caller, bool awaited);
