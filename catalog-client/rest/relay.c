#include "catalog-client/rest/relay.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/client.h"
#include "catalog-client/rest/headers.h"

/* The result leaves out the user and password that the catalog's URL can hold, since libcurl would send them.
 */
static enum status find_base(struct rest_client *client, struct arena *arena, enum relay_base base,
                             const char **text, struct error *err)
{
    const struct rest_config *config = NULL;
    struct url url;

    /* A failure here is that of Sinter's own request. The caller's has not been sent. */
    if (base == RELAY_PREFIXED && rest_client_config(client, false, &config, err) != STATUS_OK)
        return error_recast(err, STATUS_UNAVAILABLE, "the request was not sent on");
    TRY(url_parse(arena, config ? config->base_url : json_get_text(client->properties, "uri"), &url, err));
    *text = arena_printf(arena, "%s%s", url.origin, url.path);
    /* The configuration's URL has the version already. */
    if (!config)
        *text = arena_printf(arena, "%s%sv1", *text, text_ends_with(url.path, "/") ? "" : "/");
    return STATUS_OK;
}

/* Only a read is repeated: Polaris has made a table by the time that it refuses to vend credentials for it.
 */
static enum status send_call(struct arena *arena, struct http_call *call, struct http_reply *reply,
                             struct error *err)
{
    TRY(http_send(arena, call, reply, err));
    if (call->send_once || !rest_may_refuse_vending(reply->code) ||
        !http_header(&call->headers, DELEGATION_HEADER))
        return STATUS_OK;
    call->headers = rest_without_header(arena, &call->headers, DELEGATION_HEADER);
    return http_send(arena, call, reply, err);
}

enum status relay_send(struct catalog *catalog, struct arena *arena, enum relay_base base,
                       struct http_call call, struct http_reply *reply, struct error *err)
{
    struct rest_client *client = rest_client_of(catalog);
    const char *url = NULL;

    TRY(find_base(client, arena, base, &url, err));
    call.url = arena_printf(arena, "%s%s", url, call.url);
    call.max_reply_bytes = MAX_METADATA_BYTES;
    call.accept_gzip = true;
    call.deadline_ms = clock_now_ms() + client->transport.timeout_ms;
    call.stall_timeout_ms = NEVER;
    call.ca_file = client->transport.ca_file;
    call.send_once = !text_equal(call.method, "GET") && !text_equal(call.method, "HEAD");
    if (send_call(arena, &call, reply, err) == STATUS_OK)
        return STATUS_OK;
    bool may_have_written = call.send_once && reply->sends > 0;

    return error_recast(err, may_have_written ? STATUS_OUTCOME_UNKNOWN : err->status, "catalog %s",
                        client->name);
}

static const char *decoded(struct arena *arena, struct bytes text)
{
    const char *plain = text_percent_decode(arena, text, false);

    return plain ? plain : arena_strndup(arena, text.data, text.size);
}

/* The prefix may be encoded in one place and not in the other, and may have several segments. */
const char *relay_after_prefix(struct catalog *catalog, struct arena *arena, const char *path)
{
    const struct rest_config *config = rest_client_of(catalog)->config;
    const char *prefix = config ? json_get_text(config->properties, "prefix") : NULL;
    const char *start =
        prefix && *prefix ? arena_printf(arena, "v1/%s", decoded(arena, bytes_of_text(prefix))) : "v1";

    path += *path == '/';
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (text_equal(decoded(arena, bytes_of(path, (size_t)(slash - path))), start))
            return slash;
    }
    return NULL;
}

const char *relay_namespace(struct catalog *catalog, struct arena *arena, const char *segment)
{
    const struct rest_config *config = rest_client_of(catalog)->config;
    struct buffer *levels = buffer_in(arena);

    for (const char *end; config && (end = strstr(segment, config->separator));
         segment = end + strlen(config->separator))
        buffer_printf(levels, "%.*s%c", (int)(end - segment), segment, NAMESPACE_SEPARATOR);
    buffer_add_text(levels, segment);
    return buffer_text(levels);
}
