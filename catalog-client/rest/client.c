#include "catalog-client/rest/client.h"

#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/headers.h"

#include <stdlib.h>
#include <strings.h>

enum {
    ERROR_JSON_DEPTH = 16
};

void rest_merge(struct json *to, const struct json *from)
{
    for (struct json_member member = {0}; json_next(from, &member);) {
        if (json_text(member.value))
            json_put_text(to, member.key, json_text(member.value));
    }
}

static void free_config(struct rest_config *config)
{
    if (config)
        arena_release(&config->arena);
    free(config);
}

void rest_client_release(struct rest_client *client)
{
    if (--client->users > 0)
        return;
    free_config(client->config);
    load_cache_free(client->load_cache);
    arena_release(&client->arena);
    free(client);
}

enum status rest_client_new(const char *name, const struct json *properties, struct rest_client **out,
                            struct error *err)
{
    struct rest_client *client = memory_zeroed(sizeof *client);
    struct json *copy = json_new_object(&client->arena);

    rest_merge(copy, properties);
    client->catalog = (struct catalog){.outage = OUTAGE_INIT};
    client->users = 1;
    client->name = arena_strdup(&client->arena, name);
    client->properties = copy;
    client->load_cache = load_cache_new();

    enum status status =
        rest_transport_init(&client->arena, copy, &client->catalog.outage, &client->transport, err);
    if (status == STATUS_OK)
        *out = client;
    else
        rest_client_release(client);
    return status;
}

static enum status send_with_headers(const struct rest_client *client, const struct rest_config *config,
                                     struct arena *arena, struct rest_request request,
                                     struct http_reply *reply, struct error *err)
{
    struct http_call call = {0};

    for (size_t i = 0; i < request.headers.count; i++)
        strings_add(arena, &call.headers, request.headers.items[i]);
    if (request.body.size > 0)
        http_add_header(arena, &call, "Content-Type", "application/json");
    http_add_header(arena, &call, "Accept", "application/json");
    rest_add_headers(arena, config->properties, &call);
    if (request.wants_credentials)
        http_add_header(arena, &call, DELEGATION_HEADER, "vended-credentials");
    request.headers = call.headers;
    TRY_IN(rest_send(&client->transport, arena, &request, reply, err), "catalog %s", client->name);
    return STATUS_OK;
}

static bool sets_delegation(const struct rest_config *config)
{
    for (struct json_member member = {0}; json_next(config->properties, &member);) {
        if (strcasecmp(member.key, "header." DELEGATION_HEADER) == 0)
            return true;
    }
    return false;
}

bool rest_asks_for_credentials(const struct rest_client *client, const struct rest_config *config,
                               const char *url)
{
    return !sets_delegation(config) && !load_cache_vending_was_refused(client->load_cache, url);
}

enum status rest_call(struct rest_client *client, const struct rest_config *config, struct arena *arena,
                      struct rest_request request, struct http_reply *reply, struct error *err)
{
    request.wants_credentials =
        request.wants_credentials && rest_asks_for_credentials(client, config, request.url);
    TRY(send_with_headers(client, config, arena, request, reply, err));
    if (!request.wants_credentials || !rest_may_refuse_vending(reply->code))
        return STATUS_OK;
    struct error refusal;

    rest_explain(client, arena, reply, &refusal);
    request.wants_credentials = false;
    TRY(send_with_headers(client, config, arena, request, reply, err));
    if (reply->code != 200 && reply->code != 304)
        return STATUS_OK;
    load_cache_note_vending_refused(client->load_cache, request.url);
    if (!atomic_exchange(&client->has_refused_vending, true))
        log_info("using Sinter's own storage credentials where none are vended: %s", refusal.message);
    return STATUS_OK;
}

static const char *advice_for(int code)
{
    if (rest_is_unauthenticated(code))
        return "; check its token or credential";
    if (code / 100 == 3)
        return "; redirects are not followed, so check its uri";
    return "";
}

const char *rest_explain(const struct rest_client *client, struct arena *arena,
                         const struct http_reply *reply, struct error *err)
{
    struct json *body = NULL;

    if (json_parse(arena, reply->body, ERROR_JSON_DEPTH, &body, err) != STATUS_OK)
        body = NULL;
    const struct json *error = json_get(body, "error");
    const char *type = json_get_text(error, "type"),
               *message = json_get_text(error ? error : body, "message");

    if (!message) /* as AWS spells it when it refuses a signature or a permission */
        message = json_get_text(body, "Message");
    const char *type_part = type ? arena_printf(arena, " %.100s", type) : "";
    const char *message_part = message ? arena_printf(arena, ": %.500s", message) : "";

    error_set(err, STATUS_UNAVAILABLE, "catalog %s answered %d%s%s%s", client->name, reply->code, type_part,
              message_part, advice_for(reply->code));
    err->denied = reply->code == 403;
    return type;
}

enum status rest_reply_json(const struct rest_client *client, struct arena *arena,
                            const struct http_reply *reply, struct json **body, struct error *err)
{
    if (reply->code != 200) {
        rest_explain(client, arena, reply, err);
        return STATUS_UNAVAILABLE;
    }
    enum status status = json_parse(arena, reply->body, METADATA_JSON_DEPTH, body, err);

    if (status != STATUS_OK && status != STATUS_INVALID)
        return status;
    if (json_kind(*body) != JSON_OBJECT)
        return error_set(err, STATUS_UNAVAILABLE,
                         "the reply of catalog %s is not a JSON object; check its uri", client->name);
    return STATUS_OK;
}

static const char *versioned(struct arena *arena, const char *uri)
{
    size_t size = strlen(uri);

    while (size > 0 && uri[size - 1] == '/')
        size--;
    return arena_printf(arena, "%.*s/v1", (int)size, uri);
}

static enum status read_addresses(const struct rest_client *client, struct rest_config *config,
                                  struct error *err)
{
    struct arena *arena = &config->arena;
    const char *uri = json_get_text(config->properties, "uri"),
               *prefix = json_get_text(config->properties, "prefix"),
               *separator = json_get_text(config->properties, "namespace-separator");
    struct url configured, overridden;

    TRY(url_parse(arena, json_get_text(client->properties, "uri"), &configured, err));
    bool is_valid = url_parse(arena, uri, &overridden, err) == STATUS_OK;
    bool drops_tls = text_equal(configured.scheme, "https") && !text_equal(overridden.scheme, "https");

    if (!is_valid || drops_tls)
        return error_set(err, STATUS_UNAVAILABLE, "catalog %s overrides its uri with one that is not %s",
                         client->name, configured.scheme);
    config->base_url = versioned(arena, uri);
    /* Catalogs send a prefix encoded or not, and it may have several segments. */
    if (prefix && *prefix)
        config->base_url =
            arena_printf(arena, "%s/%s", config->base_url, url_encode(arena, prefix, "%/:@=,+"));
    config->separator = text_percent_decode(arena, bytes_of_text(separator ? separator : "%1F"), false);
    if (!config->separator || !*config->separator)
        return error_set(err, STATUS_UNAVAILABLE, "catalog %s has an unusable namespace-separator",
                         client->name);
    return STATUS_OK;
}

static enum status fetch_config(struct rest_client *client, struct rest_config *config, struct error *err)
{
    struct arena *arena = &config->arena;
    const char *warehouse = json_get_text(client->properties, "warehouse");
    const char *root = versioned(arena, json_get_text(client->properties, "uri"));
    const char *query =
        warehouse ? arena_printf(arena, "?warehouse=%s", url_encode(arena, warehouse, "")) : "";
    struct rest_request request = {.url = arena_printf(arena, "%s/config%s", root, query)};
    struct json *merged = json_new_object(arena), *body;
    struct http_reply reply;

    config->properties = client->properties;
    TRY(rest_call(client, config, arena, request, &reply, err));
    TRY_IN(rest_reply_json(client, arena, &reply, &body, err), "asking for /v1/config");
    rest_merge(merged, json_get(body, "defaults"));
    rest_merge(merged, client->properties);
    rest_merge(merged, json_get(body, "overrides"));
    config->properties = merged;
    config->endpoints = json_length(json_get(body, "endpoints")) > 0 ? json_get(body, "endpoints") : NULL;
    return read_addresses(client, config, err);
}

enum status rest_client_config(struct rest_client *client, bool always_ask, const struct rest_config **config,
                               struct error *err)
{
    enum status status = STATUS_OK;

    if (always_ask || !client->config) {
        struct rest_config *fetched = memory_zeroed(sizeof *fetched), *none = NULL;

        status = fetch_config(client, fetched, err);
        if (status != STATUS_OK || !atomic_compare_exchange_strong(&client->config, &none, fetched))
            free_config(fetched);
    }
    *config = client->config;
    return status;
}

bool rest_has_endpoint(const struct rest_config *config, const char *endpoint)
{
    /* A catalog that lists no endpoints has a default set. These are the ones of it that Sinter uses. */
    static const char *const usual[] = {"GET " ENDPOINT_NAMESPACES, "GET " ENDPOINT_TABLES,
                                        "GET " ENDPOINT_TABLE, "POST " ENDPOINT_TABLE};
    size_t count = config->endpoints ? json_length(config->endpoints) : COUNT_OF(usual);

    for (size_t i = 0; i < count; i++) {
        if (text_equal(config->endpoints ? json_text(json_at(config->endpoints, i)) : usual[i], endpoint))
            return true;
    }
    return false;
}

/* Whether a name can be a segment of a URL's path. Servers and gateways would resolve an empty one, or a dot
 * or two, to another resource. */
static bool is_segment(const char *text)
{
    return *text && !text_equal(text, ".") && !text_equal(text, "..") && utf8_is_valid(bytes_of_text(text));
}

const char *rest_namespace_text(const struct rest_config *config, struct arena *arena, const char *namespace)
{
    struct buffer *text = buffer_in(arena);

    for (const char *end = NULL; !end || *end; namespace = end + 1) {
        end = strchrnul(namespace, NAMESPACE_SEPARATOR);
        const char *level = arena_strndup(arena, namespace, (size_t)(end - namespace));

        if (!is_segment(level) || strstr(level, config->separator))
            return NULL;
        buffer_add_text(text, url_encode(arena, level, ""));
        /* Servers split the path before they decode it, so even a dot is escaped. */
        for (const char *at = config->separator; *end && *at; at++)
            buffer_printf(text, "%%%02X", (unsigned char)*at);
    }
    return buffer_text(text);
}

const char *rest_table_url(const struct rest_config *config, struct arena *arena, struct table_name name)
{
    const char *namespace = rest_namespace_text(config, arena, name.namespace);

    if (!namespace || !is_segment(name.table))
        return NULL;
    return arena_printf(arena, "%s/namespaces/%s/tables/%s", config->base_url, namespace,
                        url_encode(arena, name.table, ""));
}
