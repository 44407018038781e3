/* Passes requests on to a REST catalog, which decides by the client's own credentials.
 * catalog-client/rest/relay.h says when a request is sent again. A change whose answer is lost gets a 502
 * without Retry-After, so that the client treats its outcome as unknown. */
#include "service/iceberg-rest/call.h"

#include "base/arena_meter.h"
#include "base/fault.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/relay.h"

/* Of the properties for S3, ADLS and GCS. */
#define REFRESH_KEY_END "refresh-credentials-endpoint"

/* No other header passes, since a catalog may trust what comes from Sinter's address more than what comes
 * from a client. */
static const char *const request_headers[] = {
    "Authorization",
    "Content-Type",
    "Content-Encoding",
    "Accept",
    "User-Agent",
    "Idempotency-Key",
    "X-Iceberg-Access-Delegation",
    "X-Request-ID",
    "X-Client-Version",
    "X-Client-Git-Commit-Short",
    "traceparent",
};
static const char *const reply_headers[] = {"ETag", "Retry-After", "WWW-Authenticate", "Cache-Control",
                                            "X-Request-ID"};

static void pass_header(struct call *call, struct http_call *out, const char *name)
{
    const char *value = request_header(call->request, name);

    if (value && !http_header(&out->headers, name))
        http_add_header(call->arena, out, name, value);
}

/* Of the catalog's `header.*` properties only the names count. Their values are Sinter's own. */
static struct http_call outgoing(struct call *call, const char *url)
{
    static const char prefix[] = "header.";
    struct http_call out = {
        .method = call->request->method, .url = url, .body = buffer_bytes(&call->request->body)};

    for (size_t i = 0; i < COUNT_OF(request_headers); i++)
        pass_header(call, &out, request_headers[i]);
    for (struct json_member member = {0}; json_next(call->catalog->properties, &member);) {
        if (text_starts_with(member.key, prefix))
            pass_header(call, &out, member.key + strlen(prefix));
    }
    return out;
}

static enum status relay(struct call *call, enum relay_base base, struct http_call out,
                         struct http_reply *reply, struct error *err)
{
    struct arena *scratch = request_scratch(call->request);

    arena_meter(scratch);
    return relay_send(call->catalog->client, scratch, base, out, reply, err);
}

static enum status send_on(struct call *call, enum relay_base base, struct http_call out,
                           struct http_reply *reply, struct error *err)
{
    enum status status = relay(call, base, out, reply, err);

    if (status == STATUS_OK && fault_point("iceberg.forwarded", err) != STATUS_OK)
        status = error_recast(err, STATUS_OUTCOME_UNKNOWN, "the catalog's answer is lost");
    if (status == STATUS_OUTCOME_UNKNOWN) {
        error_wrap(err, "the request was sent on, and its outcome is unknown");
        return request_refuse(call->request, 502, "CommitStateUnknownException", err);
    }
    return status;
}

static const char *path_and_query(struct call *call)
{
    const struct strings *given = &call->request->query;
    struct buffer *query = buffer_in(call->arena);

    for (size_t i = 0; i < given->count; i += 2)
        url_add_parameter(query, given->items[i], given->items[i + 1]);
    return arena_printf(call->arena, "%s%s%s", call->path, query->size > 0 ? "?" : "", buffer_text(query));
}

static bool rewrite_refresh_paths(struct call *call, struct json *config)
{
    struct strings keys = {0};
    bool changed = false;

    /* If a URI is given, the client resolves the paths against that and not against Sinter. */
    if (json_get(config, "uri"))
        return false;
    for (struct json_member member = {0}; json_next(config, &member);) {
        if (text_ends_with(member.key, REFRESH_KEY_END) && json_text(member.value))
            strings_add(call->arena, &keys, arena_strdup(call->arena, member.key));
    }
    for (size_t i = 0; i < keys.count; i++) {
        const char *rest =
            relay_after_prefix(call->catalog->client, call->arena, json_get_text(config, keys.items[i]));

        if (rest)
            json_put_text(
                config, keys.items[i],
                arena_printf(call->arena, "v1/%s%s", url_encode(call->arena, call->catalog->name, ""), rest));
        changed |= rest != NULL;
    }
    return changed;
}

/* Vended credentials may come with the path that renews them. The client will send that path to Sinter, so
 * the catalog's prefix in it is replaced with Sinter's. */
static enum status rewrite_credential_refresh(struct call *call, struct http_reply *reply, struct error *err)
{
    struct json *body;

    if (reply->code != 200 || !reply->body.data || !strstr((const char *)reply->body.data, REFRESH_KEY_END))
        return STATUS_OK;
    if (json_parse(request_scratch(call->request), reply->body, METADATA_JSON_DEPTH, &body, err) !=
        STATUS_OK) {
        /* Only a load can be refused for want of memory, since any other request has been carried out. */
        bool lacks_memory = err->status != STATUS_INVALID;

        return lacks_memory && text_equal(call->request->method, "GET") ? err->status : STATUS_OK;
    }
    const struct json *credentials = json_get(body, "storage-credentials");
    bool changed = rewrite_refresh_paths(call, json_get(body, "config"));

    for (size_t i = 0; i < json_length(credentials); i++)
        changed |= rewrite_refresh_paths(call, json_get(json_at(credentials, i), "config"));
    if (changed)
        reply->body = bytes_of_text(json_print(body));
    return STATUS_OK;
}

enum status forward_send(struct call *call, const char *etag, struct http_reply *reply, struct error *err)
{
    struct http_call out = outgoing(call, path_and_query(call));
    bool changes_tables = call->endpoint && call->endpoint->effect != EFFECT_NONE;
    struct json *body;

    /* Sinter acts on the body of a change, so the catalog must not get one that Sinter has no memory to read.
     */
    if (changes_tables && out.body.size >= JSON_MIN_METERED_BYTES &&
        call_body(call, &body, err) == STATUS_UNAVAILABLE)
        return err->status;
    if (etag)
        http_add_header(call->arena, &out, "If-None-Match", etag);
    TRY(send_on(call, RELAY_PREFIXED, out, reply, err));
    return rewrite_credential_refresh(call, reply, err);
}

enum status forward_load(struct call *call, struct http_reply *reply, struct error *err)
{
    struct http_call out = outgoing(call, arena_printf(call->arena, "%s?snapshots=refs", call->path));

    out.method = "GET";
    out.body = bytes_of(NULL, 0);
    return relay(call, RELAY_PREFIXED, out, reply, err);
}

enum status forward_config(struct call *call, struct http_reply *reply, struct error *err)
{
    const char *warehouse = json_get_text(call->catalog->properties, "warehouse");
    const char *url = "/config";

    if (warehouse)
        url = arena_printf(call->arena, "/config?warehouse=%s", url_encode(call->arena, warehouse, ""));
    return send_on(call, RELAY_ROOT, outgoing(call, url), reply, err);
}

static enum status bad_gateway(struct call *call, const char *problem, struct error *err)
{
    error_set(err, STATUS_OUTCOME_UNKNOWN, "catalog %s %s; check its uri", call->catalog->name, problem);
    return request_refuse(call->request, 502, "ServiceFailureException", err);
}

enum status forward_reply(struct call *call, const struct http_reply *reply, struct error *err)
{
    /* A client that followed it would leave Sinter. */
    if (reply->code / 100 == 3 && reply->code != 304)
        return bad_gateway(call, "answered with a redirect, which is not followed", err);
    for (size_t i = 0; i < COUNT_OF(reply_headers); i++) {
        const char *value = http_header(&reply->headers, reply_headers[i]);

        if (value)
            reply_header(call->request, reply_headers[i], arena_strdup(call->arena, value));
    }
    const char *type = http_header(&reply->headers, "Content-Type");

    arena_meter(call->arena);
    return reply_text(call->request, reply->code, type ? arena_strdup(call->arena, type) : NULL,
                      arena_strndup(call->arena, reply->body.data, reply->body.size));
}

enum status forward_json(struct call *call, const struct http_reply *reply, struct json **body,
                         struct error *err)
{
    enum status status = json_parse(call->arena, reply->body, METADATA_JSON_DEPTH, body, err);

    if (status != STATUS_OK && status != STATUS_INVALID)
        return status;
    if (json_kind(*body) != JSON_OBJECT)
        return bad_gateway(call, "answered with something other than a JSON object", err);
    return STATUS_OK;
}

enum status forward_request(struct call *call, struct error *err)
{
    struct http_reply reply;

    TRY(forward_send(call, request_header(call->request, "If-None-Match"), &reply, err));
    return forward_reply(call, &reply, err);
}

enum status forward_to_root(struct call *call, struct error *err)
{
    struct http_reply reply;

    TRY(send_on(call, RELAY_ROOT, outgoing(call, call->path), &reply, err));
    return forward_reply(call, &reply, err);
}
