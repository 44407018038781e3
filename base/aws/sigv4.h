/* AWS Signature Version 4, in the Authorization header.
 *
 * libcurl 7.88 has a signer too, but it takes the path and query as they are written. A server then refuses
 * its signature for a key with a bare `+` or `=`, an unsorted query, or a parameter without a value. */
#pragma once

#include "base/http_client.h"

struct aws_keys {
    const char *id;
    const char *secret;
    const char *token;  /* NULL for long-term keys */
    int64_t expires_ms; /* 0 where no end is known */
};

struct sigv4_scope {
    const char *region;
    const char *service; /* "s3", "glue", "s3tables", "execute-api", "sts" */
};

/* Signs the call as it stands, all its headers and its body included, and adds Host, X-Amz-Date,
 * X-Amz-Content-Sha256, X-Amz-Security-Token and Authorization. A call that has X-Amz-Content-Sha256 keeps
 * it. The header list is replaced and not changed, so a copy of the unsigned call can be signed again. */
enum status sigv4_sign(struct arena *arena, struct http_call *call, const struct aws_keys *keys,
                       struct sigv4_scope scope, int64_t now_ms, struct error *err) MUST_CHECK;
