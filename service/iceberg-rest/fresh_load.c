/* Loads at /iceberg-fresh. A table with unflushed rows is answered with a fresh view. Once a table is known
 * to have none, an ordinary load that begins after that moment has every acknowledged row. */
#include "service/iceberg-rest/call.h"

#include "base/text.h"
#include "catalog-client/rest/relay.h"
#include "query/fresh/views.h"

#include <strings.h>

/* Puts the view in place of the metadata in `result`, whose other members stay. */
static enum status reply_view(struct call *call, const struct view *view, struct json *result)
{
    if (call_set_etag(call, arena_printf(call->arena, "\"fresh-%lld\"", (long long)view->snapshot_id)))
        return STATUS_OK;
    json_remove(result, "metadata");
    json_put_text(result, "metadata-location", view->metadata_location);
    return reply_text(call->request, 200, "application/json",
                      arena_printf(call->arena, "{\"metadata\":%.*s,%s", (int)view->metadata.size,
                                   view->metadata.data, json_print(result) + 1));
}

/* A flush may have landed since the first reply. */
static enum status load_again(struct call *call, const struct http_reply *first, struct error *err)
{
    struct http_reply second;

    TRY(forward_send(call, http_header(&first->headers, "ETag"), &second, err));
    return forward_reply(call, second.code == 304 ? first : &second, err);
}

/* A catalog that insists on planning the client's scans may do so to hide rows, and knows nothing of a
 * view's. */
static enum status check_planning(struct call *call, const struct json *result, struct error *err)
{
    const char *mode = json_get_text(json_get(result, "config"), SCAN_PLANNING_MODE);

    if (!mode || strcasecmp(mode, "server") != 0)
        return STATUS_OK;
    error_set(err, STATUS_INVALID,
              "the catalog plans this caller's scans of the table itself, and lacks its unflushed rows; read "
              "it at /iceberg");
    return request_refuse(call->request, 403, "ForbiddenException", err);
}

/* The load with the client's own credentials decides whether it may have the table, and brings the storage
 * credentials that are vended to it. Sinter's credentials are used only for a table with unflushed rows,
 * since they may not be good for any other. */
static enum status load_forwarded(struct call *call, struct error *err)
{
    struct table_name name = call->name;
    struct http_reply reply;
    struct json *result;
    struct view view;

    TRY(forward_send(call, NULL, &reply, err));
    if (reply.code != 200)
        return forward_reply(call, &reply, err);
    TRY(forward_json(call, &reply, &result, err));
    const char *uuid = json_get_text(json_get(result, "metadata"), "table-uuid");

    if (views_table_is_flushed(call->rest->views, call->arena, uuid))
        return load_again(call, &reply, err);
    TRY(check_planning(call, result, err));
    name.namespace = relay_namespace(call->catalog->client, call->arena, name.namespace);
    enum status status = views_get(call->rest->views, call->arena, call->catalog, name, &view, err);

    /* The client has just been shown the table, and must not be told that there is none. */
    if (status == STATUS_NOT_FOUND || (status == STATUS_OK && !text_equal(uuid, view.uuid)))
        return error_set(err, STATUS_UNAVAILABLE,
                         "there is no fresh view of %s: the catalog does not show Sinter the table that it "
                         "shows the caller",
                         table_name_text(call->arena, name));
    TRY(status);
    if (!view.metadata.data)
        return load_again(call, &reply, err);
    return reply_view(call, &view, result);
}

enum status fresh_load(struct call *call, struct error *err)
{
    struct view view;

    if (call->forwarded)
        return load_forwarded(call, err);
    enum status status = views_get(call->rest->views, call->arena, call->catalog, call->name, &view, err);

    if (status == STATUS_NOT_FOUND)
        return error_set(err, status, "Table does not exist: %s", table_name_text(call->arena, call->name));
    TRY(status);
    return view.metadata.data ? reply_view(call, &view, json_new_object(call->arena)) : table_load(call, err);
}
