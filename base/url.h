/* The parts of http and https URLs. Results are in the arena. */
#pragma once

#include "base/buffer.h"

struct url {
    const char *scheme;
    const char *host;      /* an IPv6 address keeps its brackets */
    const char *authority; /* the host, and the port unless it is the scheme's own: the Host header */
    const char *origin;    /* scheme://authority, which is safe to show */
    const char *path;      /* still encoded; at least "/" */
    const char *query;     /* still encoded; may be empty */
};

/* STATUS_INVALID, with a message that does not quote the text, since that may hold a password. */
enum status url_parse(struct arena *arena, const char *text, struct url *url, struct error *err) MUST_CHECK;

/* Whether the host is written as an IP address. */
bool url_host_is_address(const struct url *url);
bool url_host_is_loopback(const struct url *url);

/* Percent-encodes all but letters, digits, "-._~" and the characters in `keep`. */
const char *url_encode(struct arena *arena, const char *text, const char *keep) NEVER_NULL;

/* Appends name=value to a query or a form, both encoded, after a '&' unless it is the first. */
void url_add_parameter(struct buffer *query, const char *name, const char *value);
