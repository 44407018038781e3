/* The headers of requests to a REST catalog and to its OAuth2 server. */
#pragma once

#include "base/http_client.h"
#include "base/json.h"

/* Adds the `header.*` properties, except those that the call has already. */
void rest_add_headers(struct arena *arena, const struct json *properties, struct http_call *call);

struct strings rest_without_header(struct arena *arena, const struct strings *headers, const char *name);

/* The value of an Authorization header. */
const char *rest_basic_authorization(struct arena *arena, const char *user, const char *password);
