/* A REST catalog as its `/v1/config` describes it: where its resources are, and which it has. Any thread may
 * call.
 *
 * A client has no configuration until its first request fetches one, and keeps that one for good. Threads
 * that fetch it at the same time race to set an atomic pointer, so there is no lock. The configuration may
 * not move an https catalog to http. A catalog that lists its `endpoints` without the one for commits is
 * read-only. */
#pragma once

#include "catalog-client/backend.h"
#include "catalog-client/rest/errors.h"
#include "catalog-client/rest/load_cache.h"
#include "catalog-client/rest/transport.h"

#include <stdatomic.h>

#define ENDPOINT_NAMESPACES "/v1/{prefix}/namespaces"
#define ENDPOINT_TABLES ENDPOINT_NAMESPACES "/{namespace}/tables"
#define ENDPOINT_TABLE ENDPOINT_TABLES "/{table}"

#define DELEGATION_HEADER "X-Iceberg-Access-Delegation"

struct rest_config {
    struct arena arena;
    const struct json *properties; /* the catalog's defaults, then the operator's, then its overrides */
    const struct json *endpoints;  /* NULL where it lists none */
    const char *base_url;          /* through the prefix, with no slash at its end */
    const char *separator;         /* of a namespace's levels, not encoded */
};

struct rest_client {
    struct catalog catalog;
    atomic_int users; /* the catalog, and each table whose credentials it renews, which may outlast that */
    struct arena arena;
    const char *name;
    const struct json *properties;
    struct rest_transport transport;
    struct load_cache *load_cache;
    atomic_bool has_refused_vending;      /* so that it is logged once */
    _Atomic(struct rest_config *) config; /* NULL until it is first fetched, and then fixed */
};

static inline struct rest_client *rest_client_of(struct catalog *catalog)
{
    return CONTAINER_OF(catalog, struct rest_client, catalog);
}

/* Checks and copies the properties, and contacts nothing. The client starts with one user. */
enum status rest_client_new(const char *name, const struct json *properties, struct rest_client **out,
                            struct error *err) MUST_CHECK;
void rest_client_release(struct rest_client *client);

/* Asks the catalog the first time, or with `always_ask`. The result lasts as long as the client. */
enum status rest_client_config(struct rest_client *client, bool always_ask, const struct rest_config **config,
                               struct error *err) MUST_CHECK;

/* `endpoint` is such as "HEAD " ENDPOINT_TABLE. */
bool rest_has_endpoint(const struct rest_config *config, const char *endpoint);

/* The levels as the catalog joins them, encoded; NULL for a namespace that the protocol cannot name. */
const char *rest_namespace_text(const struct rest_config *config, struct arena *arena, const char *namespace);

/* NULL for a name that the protocol cannot express. */
const char *rest_table_url(const struct rest_config *config, struct arena *arena, struct table_name name);

/* Whether a catalog may have given this answer only because it was asked to vend credentials. The protocol
 * lets it ignore what it cannot do, but Polaris without STS and Gravitino without a credential provider
 * answer 400. A 403 is no such case: it is the catalog's decision about the caller. */
static inline bool rest_may_refuse_vending(int code)
{
    return code == 400;
}

/* rest_send(), with the headers that `config` calls for. A request that wants credentials is sent again
 * without asking for them where the catalog refuses that, unless the properties set DELEGATION_HEADER. */
enum status rest_call(struct rest_client *client, const struct rest_config *config, struct arena *arena,
                      struct rest_request request, struct http_reply *reply, struct error *err) MUST_CHECK;

/* Whether rest_call() would now add DELEGATION_HEADER of its own accord to a load of the table at this URL.
 */
bool rest_asks_for_credentials(const struct rest_client *client, const struct rest_config *config,
                               const char *url);

/* The body of a 200. Any other reply is STATUS_UNAVAILABLE, with the catalog's own explanation. */
enum status rest_reply_json(const struct rest_client *client, struct arena *arena,
                            const struct http_reply *reply, struct json **body, struct error *err) MUST_CHECK;

/* Describes a reply that is no success, and returns the `type` of its error: NULL where it is not Iceberg's.
 */
const char *rest_explain(const struct rest_client *client, struct arena *arena,
                         const struct http_reply *reply, struct error *err);

/* Sets those members of `from` in `to` that are text. */
void rest_merge(struct json *to, const struct json *from);
