/* Blocking HTTP/1.1 requests, over libcurl. Any thread may call; connections are kept and reused across the
 * process. TLS is always verified. No redirect is followed, so credentials go only where they were sent.
 * Messages name a URL's scheme, host and port, and never its user, path or query, nor any header. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"

/* A part of an open file, which is read or written without moving its position. */
struct file_part {
    int file;
    int64_t offset;
    int64_t size;
};

/* Zero is a good default for all but the URL. */
struct http_call {
    const char *method;     /* GET */
    const char *url;        /* http or https, already percent-encoded, and sent as it is */
    struct strings headers; /* names and values in turn */
    struct bytes body;
    const struct file_part *body_file; /* in place of `body` */

    const struct file_part *reply_file; /* takes the body of a 2xx reply, of at most its size */
    int64_t max_reply_bytes;            /* for a body that is kept in memory; 16 MiB */
    bool accept_gzip;

    int64_t deadline_ms;        /* an instant; without one, only a stall ends the call */
    int64_t connect_timeout_ms; /* 10 s */
    int64_t stall_timeout_ms;   /* how long no byte may move; 60 s */
    struct cancel *cancel;

    const char *peer; /* its name in base/peer.h; the URL's origin */
    uint64_t table;   /* likewise */

    const char *ca_file; /* PEM certificates to trust in place of the system's */
    const char *proxy;   /* a URL, or "" for none; otherwise the environment's */

    /* libcurl sends a request again when a reused connection dies without a reply. This forbids that, and
     * takes a new connection so that an idle one's end does not leave the outcome in doubt. */
    bool send_once;
};

struct http_reply {
    int sends; /* 0 if the request surely never left; set on failure too */
    int code;
    struct strings headers; /* names and values in turn */
    struct bytes body;      /* followed by a NUL; empty if it went to the file */
    int64_t file_bytes;     /* how much went to the file */
};

/* STATUS_OK for any whole reply, whatever its code. Otherwise STATUS_UNAVAILABLE, STATUS_CANCELLED,
 * STATUS_UNSUPPORTED for a reply beyond its bound, or STATUS_INVALID for a URL or header that cannot be sent.
 * In a metered arena the reply may wait for memory, and is STATUS_OVERLOADED if it gets none.
 * After any failure with `sends` above 0 the server may have acted on the request. */
enum status http_send(struct arena *arena, const struct http_call *call, struct http_reply *reply,
                      struct error *err) MUST_CHECK;

/* Both texts are borrowed. */
void http_add_header(struct arena *arena, struct http_call *call, const char *name, const char *value);

/* Takes one line of a reply's head. A status line begins the headers anew. */
void http_add_header_line(struct arena *arena, struct strings *headers, struct bytes line);

/* The value of the first header of that name, in any letter case, or NULL. */
const char *http_header(const struct strings *headers, const char *name);

static inline bool http_is_success(int code)
{
    return code / 100 == 2;
}

/* Whether the code says that the server as a whole cannot serve now. A 500 may be about one request. */
bool http_is_unable(int code);

/* What Retry-After asks for, if it gives seconds; otherwise 0. */
int64_t http_retry_after_ms(const struct http_reply *reply);
