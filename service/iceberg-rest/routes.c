/* Finds a request's catalog and endpoint, and decides who may call it. A catalog's name is its prefix. */
#include "service/iceberg-rest/call.h"

#include "base/clock.h"
#include "base/text.h"
#include "service/iceberg-rest/property_check.h"
#include "tables/catalogs.h"

#define NAMESPACE "/namespaces/{namespace}"
#define TABLE NAMESPACE "/tables/{table}"

const struct endpoint endpoints[] = {
    {"GET", "/namespaces", namespaces_list, ROLE_READ, EFFECT_NONE},
    {"POST", "/namespaces", namespace_create, ROLE_WRITE, EFFECT_NONE},
    {"GET", NAMESPACE, namespace_load, ROLE_READ, EFFECT_NONE},
    {"HEAD", NAMESPACE, namespace_check, ROLE_READ, EFFECT_NONE},
    {"DELETE", NAMESPACE, namespace_drop, ROLE_WRITE, EFFECT_NONE},
    {"POST", NAMESPACE "/properties", namespace_update, ROLE_WRITE, EFFECT_NONE},
    {"GET", NAMESPACE "/tables", tables_list, ROLE_READ, EFFECT_NONE},
    {"POST", NAMESPACE "/tables", table_create, ROLE_WRITE, EFFECT_CREATE},
    {"POST", NAMESPACE "/register", table_register, ROLE_WRITE, EFFECT_CREATE},
    {"GET", TABLE, table_load, ROLE_READ, EFFECT_NONE},
    {"HEAD", TABLE, table_check, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE, table_commit, ROLE_WRITE, EFFECT_COMMIT},
    {"DELETE", TABLE, table_drop, ROLE_WRITE, EFFECT_DROP},
    {"POST", TABLE "/metrics", table_take_metrics, ROLE_READ, EFFECT_NONE},
    {"POST", "/tables/rename", table_rename, ROLE_WRITE, EFFECT_RENAME},
    {"POST", TABLE "/plan", NULL, ROLE_READ, EFFECT_NONE},
    {"DELETE", TABLE "/plan/{plan-id}", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/tasks", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/sign", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/unregister", NULL, ROLE_WRITE, EFFECT_DROP},
    {"POST", "/transactions/commit", NULL, ROLE_WRITE, EFFECT_TRANSACTION},
    {0},
};

/* The segments that the braces match go to `parts`, still encoded. */
static bool match(const char *pattern, const char *path, struct bytes *parts)
{
    while (*pattern) {
        if (*pattern == '{') {
            *parts = bytes_of(path, strcspn(path, "/"));
            path += (parts++)->size;
            pattern = strchr(pattern, '}') + 1;
        } else if (*pattern++ != *path++) {
            return false;
        }
    }
    return !*path;
}

/* Java's client writes a space as a plus sign, and every client escapes a real one. */
static const char *decode(struct call *call, struct bytes segment)
{
    return segment.data ? text_percent_decode(call->arena, segment, true) : NULL;
}

/* What cannot be decoded would count as left out, and so choose another catalog or namespace. */
static enum status check_escapes(struct call *call, struct error *err)
{
    const char *path = decode(call, bytes_of_text(call->path));
    bool sound = path && utf8_is_valid(bytes_of_text(path));

    for (size_t i = 0; i < call->request->query.count; i++)
        sound &= call->request->query.items[i] != NULL;
    if (sound)
        return STATUS_OK;
    TRY(request_authorize(call->request, ROLE_UPSTREAM, err));
    return error_set(err, STATUS_INVALID, "the URL has a broken percent-escape; write a '%%' as %%25");
}

/* A catalog behind Sinter, or its gateway, would resolve such a path to another resource. */
static enum status check_path(struct call *call, struct error *err)
{
    const char *path = decode(call, bytes_of_text(call->path));
    const char *steps = arena_printf(call->arena, "%s/", text_replace(call->arena, path, '\\', '/'));

    if (call->forwarded &&
        (strstr(steps, "/../") || strstr(steps, "/..;") || strstr(steps, "/./") || strchr(call->path, '#')))
        return error_set(err, STATUS_INVALID, "a path with . or .. as a step, or with a #, is not forwarded");
    return STATUS_OK;
}

static void find_endpoint(struct call *call)
{
    for (const struct endpoint *endpoint = endpoints; endpoint->method && !call->endpoint; endpoint++) {
        struct bytes parts[3] = {0};

        if (text_equal(endpoint->method, call->request->method) && match(endpoint->path, call->path, parts)) {
            call->endpoint = endpoint;
            call->name = (struct table_name){decode(call, parts[0]), decode(call, parts[1])};
        }
    }
}

/* By its name or else an alias. With no name, the only one or the one called "default". */
static const struct catalog_view *find_catalog(struct call *call, const char *name, size_t *count)
{
    const struct catalog_report *all = catalogs_list(call->rest->config.registry, call->arena, count);
    const struct catalog_view *aliased = NULL;

    for (size_t i = 0; i < *count; i++) {
        const char *alias;

        if (text_equal(all[i].view->name, name ? name : "default") || (!name && *count == 1))
            return all[i].view;
        for (size_t k = 1; (alias = catalog_view_alias(all[i].view, k)); k++)
            aliased = text_equal(alias, name) ? all[i].view : aliased;
    }
    return aliased;
}

static enum status take_catalog(struct call *call, const char *name, size_t *count, struct error *err)
{
    call->catalog = find_catalog(call, name, count);
    call->forwarded = call->catalog && call->catalog->forward;
    TRY(request_authorize(call->request, call->forwarded ? ROLE_UPSTREAM : ROLE_ANY, err));
    if (!call->catalog) {
        if (name)
            error_set(err, STATUS_NOT_FOUND, "there is no catalog %.200s; warehouse must be a catalog's name",
                      name);
        else
            error_set(err, STATUS_NOT_FOUND, "there are several catalogs; name one as the warehouse");
        return request_refuse(call->request, 404, "NoSuchWarehouseException", err);
    }
    if (!call->forwarded && !hosting_serves(call->catalog->client))
        return error_set(err, STATUS_INVALID,
                         "catalog %s is a REST catalog; give it forward: true to reach it through Sinter",
                         call->catalog->name);
    return STATUS_OK;
}

/* This request names no catalog, and its secret must not reach one that it was not meant for. */
static enum status route_token_request(struct call *call, struct error *err)
{
    size_t count;

    call->catalog = find_catalog(call, NULL, &count);
    call->forwarded = count == 1 && call->catalog->forward;
    call->handle = forward_to_root;
    TRY(request_authorize(call->request, ROLE_UPSTREAM, err));
    if (!call->forwarded)
        return error_set(err, STATUS_INVALID,
                         "Sinter issues no tokens; set token, or set oauth2-server-uri to their issuer");
    return STATUS_OK;
}

static enum status refuse_write(struct call *call, struct error *err)
{
    error_set(err, STATUS_INVALID,
              "/iceberg-fresh is read-only; to change a table, use the catalog at /iceberg in its place");
    return request_refuse(call->request, 403, "ForbiddenException", err);
}

static enum status route_to_endpoint(struct call *call, struct error *err)
{
    const char *method = call->request->method;

    TRY(check_path(call, err));
    find_endpoint(call);
    call_handler *own = call->endpoint ? call->endpoint->handle : NULL;
    bool reads = call->endpoint ? call->endpoint->role == ROLE_READ
                                : text_equal(method, "GET") || text_equal(method, "HEAD");

    if (call->fresh && !reads)
        return refuse_write(call, err);
    if (!call->forwarded && !own) {
        error_set(err, STATUS_NOT_FOUND, "an SQL catalog has no endpoint %.20s %.200s; /v1/config lists them",
                  method, call->path);
        return request_refuse(call->request, 404, "NotFoundException", err);
    }
    if (own == table_load)
        call->handle = call->fresh ? fresh_load : flushed_load;
    else if (own == table_commit)
        call->handle = flushed_commit;
    else if (own == table_drop && call->forwarded)
        call->handle = forward_drop;
    else if (call->forwarded && !(call->fresh && own == table_take_metrics))
        call->handle = forward_request;
    else
        call->handle = own;
    return call->forwarded ? STATUS_OK : request_authorize(call->request, call->endpoint->role, err);
}

static enum status route(struct call *call, struct error *err)
{
    struct request *request = call->request;
    const char *root = call->fresh ? "/iceberg-fresh/v1" : "/iceberg/v1";
    const char *warehouse = request_query(request, "warehouse");
    size_t count;

    if (!text_starts_with(request->path, root) || request->path[strlen(root)] != '/') {
        TRY(request_authorize(request, ROLE_ANY, err));
        error_set(err, STATUS_NOT_FOUND, "there is no route %.200s; a client's uri ends in /iceberg or %s",
                  request->path, "/iceberg-fresh");
        return request_refuse(request, 404, "NotFoundException", err);
    }
    call->path = request->path + strlen(root);
    TRY(check_escapes(call, err));
    if (text_equal(call->path, "/oauth/tokens") && text_equal(request->method, "POST"))
        return route_token_request(call, err);
    if (text_equal(call->path, "/config") && text_equal(request->method, "GET")) {
        call->handle = config_get;
        return take_catalog(call, warehouse && *warehouse ? warehouse : NULL, &count, err);
    }
    size_t size = strcspn(call->path + 1, "/");
    const char *prefix = decode(call, bytes_of(call->path + 1, size));

    /* The protocol lets a client leave the prefix out. */
    if ((text_equal(prefix, "namespaces") || text_equal(prefix, "tables")) &&
        !find_catalog(call, prefix, &count))
        prefix = NULL;
    else
        call->path += 1 + size;
    TRY(take_catalog(call, prefix, &count, err));
    return route_to_endpoint(call, err);
}

enum status call_admit(struct request *request, struct error *err)
{
    struct call *call = request->state = ARENA_NEW(&request->arena, struct call);

    *call = (struct call){.request = request,
                          .arena = &request->arena,
                          .rest = request->context,
                          .started_ms = clock_now_ms(),
                          .ticket = NO_TICKET,
                          .fresh = text_starts_with(request->path, "/iceberg-fresh")};
    return route(call, err) == STATUS_OK ? STATUS_OK : call_refuse(request, err);
}

static void prepare_hosting(struct call *call)
{
    const struct json *others = json_get(call->catalog->properties, "allowed-locations");
    const char *warehouse = json_get_text(call->catalog->properties, "warehouse");

    call->hosting = (struct hosting){.catalog = call->catalog->client, .arena = call->arena};
    if (warehouse)
        strings_add(call->arena, &call->hosting.folders, warehouse);
    for (size_t i = 0; i < json_length(others); i++)
        strings_add(call->arena, &call->hosting.folders, json_text(json_at(others, i)));
    if (call->name.namespace)
        call->name = catalog_normalize(call->catalog->client, call->arena, call->name);
}

static enum status run(struct request *request, struct error *err)
{
    struct call *call = request->state;

    if (!call->forwarded)
        prepare_hosting(call);
    if (property_check_request(call, err) != STATUS_OK)
        return call_refuse(request, err);
    enum status status = call->handle(call, err);

    if (call->endpoint)
        follow_statement(call, status);
    if (call->endpoint && call->endpoint->effect != EFFECT_NONE)
        announce(call, status);
    if (status == STATUS_OK && call->endpoint && call->endpoint->handle == table_load)
        adjust_dates_for_duckdb(call);
    return status == STATUS_OK ? status : call_refuse(request, err);
}

enum status call_start(struct request *request, struct error *err)
{
    const struct call *call = request->state;

    (void)err;
    return request_continue_in(request, iceberg_rest_pool(call->rest, call->catalog->name, call->fresh), run);
}
