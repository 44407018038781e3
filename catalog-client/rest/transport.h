/* Requests to a REST catalog, whatever they mean: authenticated, bounded in time, and repeated where that is
 * safe. Any thread may call.
 *
 * A request is sent at most four times, all within the catalog's `timeout`. A read is repeated after a lost
 * connection, a 429, 502, 503 or 504, no sooner than Retry-After asks. A write is repeated only if it never
 * left, or after a 429. Either is repeated with other credentials after those were refused. */
#pragma once

#include "catalog-client/outage.h"
#include "catalog-client/rest/auth.h"

struct rest_transport {
    struct rest_auth *auth;
    struct outage *outage;
    const char *ca_file;
    int64_t timeout_ms;
};

struct rest_request {
    const char *method; /* GET */
    const char *url;
    struct strings headers; /* names and values in turn */
    struct bytes body;      /* JSON */
    const char *token;      /* tried before Sinter's own, unless NULL */
    bool wants_credentials; /* rest_call() asks the catalog to vend the table's storage credentials */
};

/* Checks and borrows the properties, and contacts nothing. The transport goes with the arena. */
enum status rest_transport_init(struct arena *arena, const struct json *properties, struct outage *outage,
                                struct rest_transport *transport, struct error *err) MUST_CHECK;

/* STATUS_OK for any reply, whatever its code; one that is no success has had the request's secrets blanked.
 * Where a write may have arrived and no reply did, the status is STATUS_OUTCOME_UNKNOWN. */
enum status rest_send(const struct rest_transport *transport, struct arena *arena,
                      const struct rest_request *request, struct http_reply *reply,
                      struct error *err) MUST_CHECK;
