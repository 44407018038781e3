/* One HTTP request, and its reply. A request is on one thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/log.h"
#include "base/pool.h"

enum {
    MAX_PATH_PARAMETERS = 4
};

struct request;

/* Replies, or fails: the server then answers with the error. */
typedef enum status request_handler(struct request *request, struct error *err);

struct request {
    struct arena arena;
    void *context; /* the server's */
    void *state;   /* the handlers' own */
    const char *method;
    const char *path;                            /* as sent */
    const char *parameters[MAX_PATH_PARAMETERS]; /* what the route's {braces} matched, decoded */
    struct strings query;                        /* names and values in turn, decoded */
    struct buffer body;
    struct json *json;      /* the body, once request_json() has parsed it */
    struct log_scope scope; /* the table that it is about, once a handler knows */

    int code;
    const char *content_type;
    const char *reply;
    struct strings headers; /* of the reply: names and values in turn */
    const char *error_type; /* for a failure, unless its status is to decide */
};

/* NULL where the request has none. */
const char *request_header(struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* The body as JSON; an empty one is an empty object if `optional`. It is parsed only once. */
enum status request_json(struct request *request, bool optional, struct json **body,
                         struct error *err) MUST_CHECK;

/* Each of these returns STATUS_OK, so that a handler can end with it. Text must last as long as the request.
 */
enum status reply_text(struct request *request, int code, const char *content_type, const char *text);
enum status reply_json(struct request *request, int code, const struct json *body);

/* A body that is sent as it is made, from a pool's thread, after reply_text() with no text. The first part is
 * held back, so that an early failure can still be an error reply; a later one cuts the connection.
 * STATUS_OVERLOADED, after a short wait, means that the client is slow and the bytes are to be given again.
 */
enum status reply_write(struct request *request, struct bytes bytes, struct error *err) MUST_CHECK;
void reply_write_last(struct request *request, struct bytes bytes); /* a few bytes, without waiting */
bool reply_has_begun(struct request *request);

/* A copy of the client's socket that lasts as long as the request, to watch for its closing; or -1. */
int request_socket(struct request *request);

void reply_header(struct request *request, const char *name, const char *value);

/* Has a failure answered with this code and type in place of the ones that go with its status. Returns that
 * status. */
enum status request_refuse(struct request *request, int code, const char *type, const struct error *err);

/* Replies with an error, and returns its document so that members can be added before reply_json(). */
struct json *reply_error(struct request *request, const struct error *err);

/* A handler starts on a thread that must not wait on a disk, a catalog or a lock that is held across either.
 * For that, it returns one of the two below. */

/* Goes on with `next` on one of the pool's threads. */
enum status request_continue_in(struct request *request, struct pool *pool, request_handler *next);

/* Calls `start` once the request is suspended. It sees to it that request_resume() is called, from any
 * thread.
 */
enum status request_wait(struct request *request, void (*start)(struct request *request));

/* Runs `next`, which must not wait either, on this thread. */
void request_resume(struct request *request, request_handler *next);
