/* The process's cache of HTTP connections, for http_client.c. A session is a libcurl handle with the one
 * connection that it keeps.
 *
 * A session is either in use by one call, which has it to itself, or idle. One mutex guards the idle ones,
 * and is not held while a session is made or closed. At most 160 are idle. One that has been idle for a
 * minute is closed when the next session is returned. */
#pragma once

#include "base/list.h"

#include <curl/curl.h>
#include <stdint.h>

struct http_session {
    struct link link;
    char *origin;
    CURLM *multi;
    CURL *easy;
    int64_t idle_since_ms;
};

/* The origin's most recently used session, or a new one. The caller returns it or closes it. */
struct http_session *http_session_take(const char *origin);
void http_session_return(struct http_session *session);
void http_session_close(struct http_session *session);
