/* The namespaces of an SQL catalog. */
#include "service/iceberg-rest/call.h"

#include "base/text.h"

static bool is_child(const char *namespace, const char *parent)
{
    const char *separator = strrchr(namespace, NAMESPACE_SEPARATOR);

    if (!parent || !separator)
        return !parent && !separator;
    return (size_t)(separator - namespace) == strlen(parent) && text_starts_with(namespace, parent);
}

enum status namespaces_list(struct call *call, struct error *err)
{
    const char *parent = request_query(call->request, "parent"), *after, *last = NULL;
    struct json *body = json_new_object(call->arena), *list = json_put_array(body, "namespaces");
    struct strings all;
    size_t size, i = 0;

    TRY(call_read_page(call, &after, &size, err));
    if (parent && !*parent)
        parent = NULL;
    if (parent) {
        parent =
            catalog_normalize(call->catalog->client, call->arena, (struct table_name){parent, ""}).namespace;
        TRY(hosting_find_namespace(&call->hosting, parent, err));
    }
    TRY(catalog_list_namespaces(call->catalog->client, call->arena, &all, err));
    for (; i < all.count; i++) {
        if (!is_child(all.items[i], parent) || (after && strcmp(all.items[i], after) <= 0))
            continue;
        if (json_length(list) == size)
            break;
        last = all.items[i];
        call_put_namespace(call, list, NULL, last);
    }
    call_put_next_page(call, body, i < all.count ? last : NULL);
    return reply_json(call->request, 200, body);
}

/* Without a location, Trino has the catalog create a table, and then refuses the folder for having a file.
 * So a namespace that has none shows the default. That is not stored, so that it follows the warehouse and
 * other programs on the database keep their own defaults. */
static const char *implied_location(struct call *call, const struct json *stored)
{
    if (json_get(stored, "location"))
        return NULL;
    return hosting_default_location(&call->hosting, call->name.namespace);
}

enum status namespace_load(struct call *call, struct error *err)
{
    struct json *body = json_new_object(call->arena);

    call_put_namespace(call, body, "namespace", call->name.namespace);
    struct json *properties = json_put_object(body, "properties");

    TRY(hosting_read_properties(&call->hosting, call->name.namespace, properties, err));
    const char *location = implied_location(call, properties);

    if (location)
        json_put_text(properties, "location", location);
    return reply_json(call->request, 200, body);
}

enum status namespace_create(struct call *call, struct error *err)
{
    struct json *body;

    TRY(call_body(call, &body, err));
    const struct json *levels = json_get(body, "namespace");

    TRY(call_read_namespace(call, levels, &call->name.namespace, err));
    for (size_t i = 0; i < json_length(levels); i++) {
        if (strchr(json_text(json_at(levels, i)), '.'))
            return error_set(err, STATUS_INVALID,
                             "an SQL catalog joins a namespace's levels with dots, so none can have one");
    }
    TRY(hosting_create_namespace(&call->hosting, call->name.namespace, json_get(body, "properties"), err));
    return namespace_load(call, err);
}

enum status namespace_check(struct call *call, struct error *err)
{
    TRY(hosting_find_namespace(&call->hosting, call->name.namespace, err));
    return call_reply_empty(call);
}

enum status namespace_drop(struct call *call, struct error *err)
{
    TRY(hosting_drop_namespace(&call->hosting, call->name.namespace, err));
    return call_reply_empty(call);
}

enum status namespace_update(struct call *call, struct error *err)
{
    struct json *before = json_new_object(call->arena), *reply = json_new_object(call->arena), *body;
    struct json *updated = json_put_array(reply, "updated"), *removed = json_put_array(reply, "removed"),
                *missing = json_put_array(reply, "missing");

    TRY(call_body(call, &body, err));
    struct json *updates = json_get(body, "updates");
    const struct json *removals = json_get(body, "removals");

    if (removals && json_kind(removals) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "removals must be a list");
    TRY(hosting_read_properties(&call->hosting, call->name.namespace, before, err));
    for (size_t i = 0; i < json_length(removals); i++) {
        const char *key = json_text(json_at(removals, i));

        if (!key)
            return error_set(err, STATUS_INVALID, "removals must hold strings");
        if (json_get(updates, key)) {
            error_set(err, STATUS_INVALID, "property %.200s is both updated and removed", key);
            return request_refuse(call->request, 422, "UnprocessableEntityException", err);
        }
        json_put_text(json_get(before, key) ? removed : missing, NULL, key);
    }
    for (struct json_member member = {0}; json_next(updates, &member);)
        json_put_text(updated, NULL, member.key);
    const char *location = implied_location(call, before);

    /* Flink sends back all that it has loaded when it changes one property. */
    if (location && text_equal(json_get_text(updates, "location"), location))
        json_remove(updates, "location");
    TRY(hosting_change_properties(&call->hosting, call->name.namespace, updates, removed, err));
    return reply_json(call->request, 200, reply);
}
