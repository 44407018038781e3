/* GET /v1/config, which tells a client its prefix and the endpoints. */
#include "service/iceberg-rest/call.h"

#include "base/text.h"
#include "base/url.h"

/* These tell a client where the storage is. Credentials are never handed out. */
static const char *const shared_properties[] = {"s3.endpoint", "s3.region", "client.region",
                                                "s3.path-style-access"};

/* /iceberg-fresh lists the endpoints that write too. A client would refuse an unlisted endpoint by itself,
 * and its user would never see the message that points to /iceberg. */
static struct json *own_config(struct call *call)
{
    struct json *body = json_new_object(call->arena), *defaults = json_put_object(body, "defaults");
    struct json *list = json_put_array(body, "endpoints");

    for (size_t i = 0; i < COUNT_OF(shared_properties); i++) {
        const char *value = json_get_text(call->catalog->properties, shared_properties[i]);

        /* A URL with an @ may have a password in it. */
        if (value && !strchr(value, '@'))
            json_put_text(defaults, shared_properties[i], value);
    }
    /* If Sinter tags files instead of deleting them, or leaves them, its clients must do the same. */
    for (struct json_member member = {0}; json_next(call->catalog->properties, &member);) {
        if (text_equal(member.key, "s3.delete-enabled") || text_starts_with(member.key, "s3.delete.tags."))
            json_put_copy(defaults, member.key, member.value);
    }
    for (const struct endpoint *endpoint = endpoints; endpoint->method; endpoint++) {
        if (endpoint->handle)
            json_put_text(list, NULL,
                          arena_printf(call->arena, "%s /v1/{prefix}%s", endpoint->method, endpoint->path));
    }
    return body;
}

static struct json *section_of(struct json *body, const char *key)
{
    struct json *section = json_get(body, key);

    return json_kind(section) == JSON_OBJECT ? section : json_put_object(body, key);
}

enum status config_get(struct call *call, struct error *err)
{
    struct http_reply reply;
    struct json *body;

    if (call->forwarded) {
        TRY(forward_config(call, &reply, err));
        if (reply.code != 200)
            return forward_reply(call, &reply, err);
        TRY(forward_json(call, &reply, &body, err));
    } else {
        body = own_config(call);
    }
    struct json *defaults = section_of(body, "defaults"), *overrides = section_of(body, "overrides");

    json_remove(defaults, "uri");
    json_remove(defaults, "prefix");
    json_remove(overrides, "uri");
    json_put_text(overrides, "prefix", url_encode(call->arena, call->catalog->name, ""));
    if (call->fresh) {
        /* A client that fetched the older snapshots later would find another temporary one among them. */
        json_put_text(overrides, "snapshot-loading-mode", "all");
        /* A plan that the catalog made would lack the unflushed rows. */
        json_put_text(overrides, SCAN_PLANNING_MODE, "client");
    }
    return reply_json(call->request, 200, body);
}
