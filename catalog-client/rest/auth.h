/* How Sinter authenticates to a REST catalog: a fixed token, a password, OAuth2 client credentials, and SigV4
 * over any of them. Only the operator's properties count, so that a catalog cannot have a secret sent
 * elsewhere. Any thread may call; no message holds a secret. */
#pragma once

#include "base/aws/sigv4.h"
#include "base/json.h"

struct rest_auth;

/* What one request was sent with. */
struct rest_credentials {
    const char *authorization; /* or NULL */
    struct aws_keys keys;      /* zero unless it was signed */
};

/* Checks and borrows the properties, and contacts nothing. The result goes with the arena. */
enum status rest_auth_new(struct arena *arena, const struct json *properties, struct rest_auth **out,
                          struct error *err) MUST_CHECK;

/* Adds the headers to a call that is otherwise complete, with `token` in place of Sinter's own unless it is
 * NULL. A token that is due is fetched first, within the call's deadline. *unreachable tells a failure to
 * reach its server from a refusal. */
enum status rest_auth_apply(struct rest_auth *auth, struct arena *arena, const char *token,
                            struct http_call *call, struct rest_credentials *used, bool *unreachable,
                            struct error *err) MUST_CHECK;

/* Reports that the catalog refused the credentials with this code. Returns whether others may be had. */
bool rest_auth_reject(struct rest_auth *auth, const struct rest_credentials *used, int code);
