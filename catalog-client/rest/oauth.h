/* Access tokens by OAuth2's client credentials flow (RFC 6749, 4.4). A token is kept, and replaced shortly
 * before it expires. Any thread may call; no message holds a secret. */
#pragma once

#include "base/http_client.h"
#include "base/json.h"

struct oauth;

/* Checks and borrows the properties, and contacts nothing. The result goes with the arena. */
enum status oauth_new(struct arena *arena, const struct json *properties, struct oauth **out,
                      struct error *err) MUST_CHECK;

/* Copies a token into the arena. A new one is fetched with the time limits and the certificates of `like`. */
enum status oauth_token(struct oauth *oauth, struct arena *arena, const struct http_call *like,
                        const char **token, bool *unreachable, struct error *err) MUST_CHECK;

/* Drops the token if it is still the one that is kept. */
void oauth_forget(struct oauth *oauth, const char *token);
