/* Passing other people's requests on to a REST catalog. They carry their own credentials and none of
 * Sinter's, and do not count towards an outage. They are sent once, except that a read whose request for
 * storage credentials is refused is sent again without it. A creation is not, since the table may have
 * been made. Any thread may call. */
#pragma once

#include "base/http_client.h"
#include "catalog-client/catalog.h"

enum relay_base {
    RELAY_ROOT,     /* below /v1 */
    RELAY_PREFIXED, /* below the prefix that the catalog has given Sinter */
};

/* `call` has its method, headers and body, and as its URL the rest after the base, from a slash on. STATUS_OK
 * for any reply. STATUS_OUTCOME_UNKNOWN where a request other than GET or HEAD may have arrived. */
enum status relay_send(struct catalog *catalog, struct arena *arena, enum relay_base base,
                       struct http_call call, struct http_reply *reply, struct error *err) MUST_CHECK;

/* What follows "v1" and the catalog's prefix in a path that it has handed out, from a slash on; else NULL. */
const char *relay_after_prefix(struct catalog *catalog, struct arena *arena, const char *path);

/* A decoded segment of a path that has been sent, with NAMESPACE_SEPARATOR between its levels. */
const char *relay_namespace(struct catalog *catalog, struct arena *arena, const char *segment);
