/* Managing and browsing catalogs. */
#include "service/api/handlers.h"

#include "base/json_fields.h"
#include "base/text.h"
#include "service/api/paging.h"
#include "service/api/render.h"
#include "service/api/target.h"

static void render_catalog(struct request *request, struct json *object, const struct catalog_report *report)
{
    struct registry *registry = api_of(request)->registry;
    struct wait_reason pause = pause_get(registry, &request->arena, report->view->name);
    struct catalog_status status = catalog_status_get(registry, &request->arena, report->view->name);

    catalog_view_describe(report->view, object);
    json_put_int64(object, "known-tables", (int64_t)status.table_count);
    render_pause(object, &pause);
    render_time(object, "discovered-at", status.discovered_ms);
    json_put_text(object, "discovery-error", status.discovery_error);
}

static enum status reply_catalog(struct request *request, int code, const char *name, struct error *err)
{
    struct json *body = json_new_object(&request->arena);
    struct catalog_report report;

    if (catalogs_get(api_of(request)->registry, &request->arena, name, &report, err) != STATUS_OK)
        return request_refuse(request, 404, "NoSuchCatalog", err);
    render_catalog(request, body, &report);
    return reply_json(request, code, body);
}

enum status catalog_get(struct request *request, struct error *err)
{
    return reply_catalog(request, 200, request->parameters[0], err);
}

enum status catalogs_index(struct request *request, struct error *err)
{
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "catalogs");
    struct wait_reason pause = pause_get(api_of(request)->registry, &request->arena, NULL);
    struct page page;
    size_t count, first = 0;

    TRY(page_read(request, &page, err));
    const struct catalog_report *reports = catalogs_list(api_of(request)->registry, &request->arena, &count);

    while (first < count && bytes_compare(bytes_of_text(reports[first].view->name), page.after) <= 0)
        first++;
    for (size_t i = first; i < MIN(count, first + page.limit); i++)
        render_catalog(request, json_put_object(items, NULL), &reports[i]);
    render_pause(body, &pause);
    if (count <= first + page.limit)
        return page_reply_last(request, body);
    return page_reply(request, body, bytes_of_text(reports[first + page.limit - 1].view->name));
}

static enum status change_catalog(const struct api *api, enum catalog_change change, const char *name,
                                  const struct json *properties, struct error *err)
{
    TRY(catalogs_change(api->registry, change, name, properties, err));
    metadata_cache_follow_catalogs(api->metadata_cache, api->registry);
    return STATUS_OK;
}

/* What GET returned can be sent back, so the members that only describe a catalog are ignored. */
static enum status store(struct request *request, enum catalog_change change, struct error *err)
{
    static const char *const described[] = {"name",  "origin",        "known-tables",    "paused",
                                            "pause", "discovered-at", "discovery-error", "secrets"};
    const char *in_path = request->parameters[0], *name = in_path;
    struct json *body;

    TRY(request_json(request, false, &body, err));
    if (json_kind(body) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "the body must be a JSON object");
    TRY(json_read_text(body, "name", &name, err));
    if (!name)
        return error_set(err, STATUS_INVALID, "name is missing");
    if (in_path && !text_equal(name, in_path))
        return error_set(err, STATUS_INVALID, "name differs from the one in the path");
    name = arena_strdup(&request->arena, name);
    for (size_t i = 0; i < COUNT_OF(described); i++)
        json_remove(body, described[i]);
    TRY(change_catalog(request->context, change, name, body, err));
    return reply_catalog(request, change == CATALOG_CREATE ? 201 : 200, name, err);
}

static enum status create(struct request *request, struct error *err)
{
    return store(request, CATALOG_CREATE, err);
}

static enum status put(struct request *request, struct error *err)
{
    return store(request, CATALOG_PUT, err);
}

static enum status forget(struct request *request, struct error *err)
{
    enum status status = change_catalog(request->context, CATALOG_REMOVE, request->parameters[0], NULL, err);

    if (status == STATUS_NOT_FOUND)
        return request_refuse(request, 404, "NoSuchCatalog", err);
    TRY(status);
    return reply_text(request, 204, NULL, "");
}

static enum status list_namespaces(struct request *request, struct error *err)
{
    const struct target *target = request->state;
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "namespaces");
    struct strings all;
    struct page page;
    size_t first = 0;

    TRY(page_read(request, &page, err));
    TRY(catalog_list_namespaces(target->catalog.view->client, &request->arena, &all, err));
    while (first < all.count && bytes_compare(bytes_of_text(all.items[first]), page.after) <= 0)
        first++;
    for (size_t i = first; i < MIN(all.count, first + page.limit); i++)
        render_namespace(items, NULL, all.items[i]);
    if (all.count <= first + page.limit)
        return page_reply_last(request, body);
    return page_reply(request, body, bytes_of_text(all.items[first + page.limit - 1]));
}

static enum status check_namespace(struct request *request, const struct target *target, struct error *err)
{
    struct strings all;

    TRY(catalog_list_namespaces(target->catalog.view->client, &request->arena, &all, err));
    if (strings_contain(&all, target->name.namespace))
        return STATUS_OK;
    error_set(err, STATUS_NOT_FOUND, "catalog %s has no namespace %s", target->catalog.view->name,
              text_replace(&request->arena, target->name.namespace, NAMESPACE_SEPARATOR, '.'));
    return request_refuse(request, 404, "NoSuchNamespace", err);
}

static enum status list_tables(struct request *request, struct error *err)
{
    const struct target *target = request->state;
    const struct catalog_view *view = target->catalog.view;
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "tables");
    struct catalog_page found;
    struct page page;

    TRY(page_read(request, &page, err));
    struct table_name after = {target->name.namespace, (const char *)page.after.data};

    TRY(catalog_list_tables(view->client, &request->arena, after.namespace, after.table ? &after : NULL,
                            page.limit + 1, &found, err));
    if (found.count == 0)
        TRY(check_namespace(request, target, err));
    for (size_t i = 0; i < MIN(found.count, page.limit); i++) {
        struct json *item = json_put_object(items, NULL);

        render_name(item, view->name, found.entries[i].name);
        json_put_bool(item, "managed", catalog_view_manages(view, found.entries[i].name));
    }
    if (found.count <= page.limit)
        return page_reply_last(request, body);
    return page_reply(request, body, bytes_of_text(found.entries[page.limit - 1].name.table));
}

enum status namespaces_index(struct request *request, struct error *err)
{
    return target_continue(request, list_namespaces, err);
}

enum status namespace_tables_index(struct request *request, struct error *err)
{
    return target_continue(request, list_tables, err);
}

LOCAL_HANDLER(catalogs_post, create)
LOCAL_HANDLER(catalog_put, put)
LOCAL_HANDLER(catalog_delete, forget)
