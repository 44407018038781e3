#include "service/api/target.h"

#include "base/text.h"

/* A larger body is parsed in the pool for local work, and not on the server's own thread. */
#define MAX_INLINE_JSON_BYTES (4 * KIB)

enum status target_catalog(struct request *request, const char *name, struct catalog_report *catalog,
                           struct error *err)
{
    struct registry *registry = api_of(request)->registry;
    size_t count;

    if (catalogs_get(registry, &request->arena, name ? name : "default", catalog, err) == STATUS_OK)
        return STATUS_OK;
    if (name)
        return request_refuse(request, 404, "NoSuchCatalog", err);
    *catalog = *catalogs_list(registry, &request->arena, &count);
    if (count != 1)
        return error_set(err, STATUS_INVALID, "there are %zu catalogs; say which in \"catalog\"", count);
    return STATUS_OK;
}

enum status target_find(struct request *request, struct target **out, struct error *err)
{
    const struct api *api = request->context;
    struct target *target = *out = request->state = ARENA_NEW(&request->arena, struct target);

    TRY(target_catalog(request, request->parameters[0], &target->catalog, err));
    if (request->parameters[1])
        target->name = catalog_normalize(target->catalog.view->client, &request->arena,
                                         (struct table_name){request->parameters[1], request->parameters[2]});
    request->scope = table_log_scope(request->parameters[0], target->name, NULL);
    if (target->name.table)
        target->table =
            registry_find(api->registry, &request->arena, target->catalog.view->name, target->name);
    return STATUS_OK;
}

static enum status parse_and_continue(struct request *request, struct error *err)
{
    const struct target *target = request->state;
    struct json *body;

    if (request->body.size > 0 && text_equal(request->method, "POST"))
        TRY(request_json(request, false, &body, err));
    return request_continue_in(request, target->catalog.pool, target->next);
}

enum status target_continue(struct request *request, request_handler *next, struct error *err)
{
    struct target *target;

    TRY(target_find(request, &target, err));
    target->next = next;
    if (request->body.size <= MAX_INLINE_JSON_BYTES)
        return parse_and_continue(request, err);
    return request_continue_in(request, api_of(request)->local, parse_and_continue);
}

enum status target_adopt(struct request *request, struct target *target, struct error *err)
{
    const struct api *api = request->context;
    const struct catalog_view *view = target->catalog.view;

    if (target->table)
        return STATUS_OK;
    TRY(target_checked(request, catalog_check(view->client, target->name, err), err));
    target->table = registry_adopt(api->registry, &request->arena, view->name, target->name);
    if (!target->table)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s has been removed", view->name);
    return STATUS_OK;
}

enum status target_checked(struct request *request, enum status status, const struct error *err)
{
    if (status == STATUS_NOT_FOUND)
        return request_refuse(request, 404, "NoSuchTable", err);
    return status;
}
