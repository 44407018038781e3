/* Reads a request's body into memory, within the limits on its size. For this folder's files, on HTTP
 * threads.
 *
 * The body of a request that has been refused is still read to its end, and thrown away. Closing the
 * connection while the client is sending would make the client lose the reply. */
#pragma once

#include "service/http/exchange.h"

/* The Content-Length: 0 if there is none, and INT64_MAX if it cannot be read. */
int64_t request_body_declared_bytes(struct request *request);

/* Refuses a body that is too large, with 413. */
enum status request_body_check_size(struct request *request, int64_t bytes, struct error *err) MUST_CHECK;

/* For a refused request. False if the body is huge, or if the client waits for "100 Continue" before it
 * sends. */
bool request_body_is_worth_discarding(struct request *request, int64_t declared_bytes);

/* Takes the next piece, or gives the request an error reply. False means that the connection is to be closed.
 */
bool request_body_receive(struct exchange *exchange, struct bytes piece);
