/* Access tokens by OAuth2's client credentials flow (RFC 6749, 4.4). Any thread may call; no message holds a
 * secret. One token is kept, and a caller finds it in one of three states:
 *
 * - Fresh: the caller uses it.
 * - Due, in the last fifth of its lifetime and at most five minutes before its end: one caller fetches the
 *   next, while the others use this one. If that fails, the next try comes after half of the remaining time.
 * - Missing, expired, or refused by the catalog: each caller fetches one, and none waits for another.
 *
 * A mutex guards the token and its times. It is not held during a request. */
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
