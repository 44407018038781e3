/* One HTTP request, and its reply. A request is on one thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/log.h"
#include "base/pool.h"

#define MAX_BODY_BYTES (8 * MIB)

enum {
    MAX_PATH_PARAMETERS = 4
};

struct request;

/* Replies, or fails: the server then answers with the error. */
typedef enum status request_handler(struct request *request, struct error *err);

struct request {
    struct arena arena;
    void *context; /* given to server_start(), or that of the mount */
    void *state;   /* for handlers to pass to the next one */
    const char *method;
    const char *path;                            /* as sent */
    const char *parameters[MAX_PATH_PARAMETERS]; /* what the route's {braces} matched, decoded */
    struct strings query;                        /* alternating names and values, decoded */
    struct buffer body;
    struct json *json;      /* the body, once request_json() has parsed it */
    struct log_scope scope; /* the table that it is about, once a handler knows */

    int code;
    const char *content_type;
    const char *reply;
    struct strings headers; /* of the reply: alternating names and values */
    const char *error_type; /* set by request_refuse(); otherwise a failure's status decides */
};

/* NULL where the request has none. */
const char *request_header(struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* The client's IP address, in binary and without its port. */
struct bytes request_peer_address(struct request *request);

/* An arena that is released when the handler returns, so that no slow client or long wait holds it. */
struct arena *request_scratch(struct request *request);

/* The body as JSON; an empty one is an empty object if `optional`. It is parsed only once. */
enum status request_json(struct request *request, bool optional, struct json **body,
                         struct error *err) MUST_CHECK;

/* Each of these returns STATUS_OK, so that a handler can end with it. Text must last as long as the request.
 */
enum status reply_text(struct request *request, int code, const char *content_type, const char *text);
enum status reply_json(struct request *request, int code, const struct json *body);

/* Streams the body from a pool's thread, after a reply_text() whose text is NULL. The first part is held
 * back, so that an early failure can still be an error reply. A later failure resets the connection. If the
 * client is slow, reply_write() waits briefly and returns STATUS_OVERLOADED; the caller then writes the same
 * bytes again. */
enum status reply_write(struct request *request, struct bytes bytes, struct error *err) MUST_CHECK;
void reply_write_last(struct request *request, struct bytes bytes); /* a few bytes, without waiting */
bool reply_has_begun(struct request *request);

/* A copy of the client's socket that lasts as long as the request, to watch for its closing; or -1. */
int request_socket(struct request *request);

void reply_header(struct request *request, const char *name, const char *value);

/* Sets the code and the type of the error reply, in place of those that go with the failure's status. Returns
 * that status. */
enum status request_refuse(struct request *request, int code, const char *type, const struct error *err);

/* Replies with an error, and returns its document so that members can be added before reply_json(). */
struct json *reply_error(struct request *request, const struct error *err);

/* A handler starts on a thread that must not wait on a disk, a catalog or a lock that is held across either.
 * A handler that has to wait returns the result of one of the next two functions. */

/* Goes on with `next` on one of the pool's threads. */
enum status request_continue_in(struct request *request, struct pool *pool, request_handler *next);

/* Suspends the request and then calls `start`, which must arrange for request_resume() to be called. Any
 * thread may make that call. */
enum status request_wait(struct request *request, void (*start)(struct request *request));

/* Runs `next`, which must not wait either, on this thread. */
void request_resume(struct request *request, request_handler *next);
