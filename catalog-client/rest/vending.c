#include "catalog-client/rest/vending.h"

#include "base/text.h"

#include <stdlib.h>

struct renewal {
    struct rest_client *client;
    char *url;
};

/* What the catalog has added to the operator's properties. Those are left out, since the catalog's storage
 * has them already, with the AWS keys that they have led to. */
static const struct json *grant_of(const struct rest_client *client, struct arena *arena,
                                   const struct json *result)
{
    const struct rest_config *fetched = client->config;
    struct json *grant = json_new_object(arena), *config = json_put_object(grant, "config");

    for (struct json_member member = {0}; json_next(fetched->properties, &member);) {
        if (!text_equal(json_text(member.value), json_get_text(client->properties, member.key)))
            json_put_text(config, member.key, json_text(member.value));
    }
    rest_merge(config, json_get(result, "config"));
    json_put_copy(grant, "storage-credentials", json_get(result, "storage-credentials"));
    return grant;
}

static enum status request_credentials(const struct renewal *renewal, struct arena *arena, const char *suffix,
                                       const char *token, struct json **result, struct error *err)
{
    struct rest_request request = {
        .url = arena_printf(arena, "%s%s", renewal->url, suffix), .token = token, .wants_credentials = true};
    struct http_reply reply;

    TRY(rest_call(renewal->client, renewal->client->config, arena, request, &reply, err));
    return rest_reply_json(renewal->client, arena, &reply, result, err);
}

static enum status renew(void *context, struct arena *arena, struct cancel *cancel, const struct json **grant,
                         struct error *err)
{
    const struct renewal *renewal = context;
    struct rest_client *client = renewal->client;
    struct json *result = NULL;

    TRY(cancel_check(cancel, err));
    if (rest_has_endpoint(client->config, "GET " ENDPOINT_TABLE "/credentials")) {
        const char *token = load_cache_get(client->load_cache, arena, renewal->url).token;

        if (request_credentials(renewal, arena, "/credentials", token, &result, err) != STATUS_OK)
            result = NULL;
    }
    /* Loading the table again works with every catalog, but costs more. */
    if (json_length(json_get(result, "storage-credentials")) == 0)
        TRY(request_credentials(renewal, arena, "?snapshots=refs", NULL, &result, err));
    *grant = grant_of(client, arena, result);
    return STATUS_OK;
}

static void release(void *context)
{
    struct renewal *renewal = context;

    rest_client_release(renewal->client);
    free(renewal->url);
    free(renewal);
}

enum status rest_table_storage(struct rest_client *client, struct arena *arena, const char *url,
                               const struct json *result, const struct storage **storage, struct error *err)
{
    const char *location = json_get_text(json_get(result, "metadata"), "location");

    /* Another storage's properties may have the names of S3's, as Alibaba's client.access-key-id has. */
    if (location && !storage_supports(location)) {
        *storage = storage_retain(client->catalog.storage, arena);
        return STATUS_OK;
    }
    struct renewal *renewal = memory_zeroed(sizeof *renewal);
    struct vended vended = {
        .grant = grant_of(client, arena, result), .renew = renew, .context = renewal, .release = release};

    client->users++;
    *renewal = (struct renewal){client, memory_strdup(url)};
    if (storage_for_table(arena, client->catalog.storage, &vended, storage, err) != STATUS_OK)
        return error_recast(err, STATUS_UNAVAILABLE, "catalog %s", client->name);
    return STATUS_OK;
}

bool rest_would_vend(struct catalog *catalog, struct arena *arena, struct table_name name)
{
    const struct rest_client *client = rest_client_of(catalog);
    const struct rest_config *config = client->config;
    const char *url = config ? rest_table_url(config, arena, name) : NULL;

    return url && rest_asks_for_credentials(client, config, url);
}
