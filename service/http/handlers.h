/* Runs a request's handlers, and moves the request between threads as they ask. For this folder's files. */
#pragma once

#include "service/http/exchange.h"

/* Runs one handler on this thread. Returns true if the reply is ready. Otherwise the connection is suspended
 * and another thread may already have the request, so the caller must not touch it again. */
bool handler_run(struct exchange *exchange, request_handler *handle);
