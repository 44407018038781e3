/* Finds a request's catalog and endpoint, and decides who may call it. A catalog's name is its prefix. */
#include "service/iceberg-rest/call.h"

#include "base/clock.h"
#include "base/text.h"
#include "tables/catalogs.h"

enum {
    MAX_PATH_PARTS = 3 /* a namespace, a table and a plan */
};

/* The segments that the braces match go to `parts`, still encoded. */
static bool match(const char *pattern, const char *path, struct bytes *parts)
{
    while (*pattern) {
        if (*pattern == '{') {
            *parts = bytes_of(path, strcspn(path, "/"));
            path += parts->size;
            parts++;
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

/* A part of the URL that cannot be decoded would count as left out, and the request would then reach another
 * catalog or namespace. */
static enum status check_escapes(struct call *call, struct error *err)
{
    const char *path = decode(call, bytes_of_text(call->path));
    bool is_valid = path && utf8_is_valid(bytes_of_text(path));

    for (size_t i = 0; i < call->request->query.count; i++)
        is_valid &= call->request->query.items[i] != NULL;
    if (is_valid)
        return STATUS_OK;
    TRY(request_authorize(call->request, ROLE_UPSTREAM, err));
    return error_set(err, STATUS_INVALID, "the URL has a broken percent-escape; write a '%%' as %%25");
}

/* A catalog behind Sinter, or its gateway, would resolve such a path to another resource. */
static enum status check_path(struct call *call, struct error *err)
{
    const char *path = decode(call, bytes_of_text(call->path));
    const char *steps = arena_printf(call->arena, "%s/", text_replace(call->arena, path, '\\', '/'));
    bool has_dot_segment = strstr(steps, "/../") || strstr(steps, "/..;") || strstr(steps, "/./");

    if (call->forwarded && (has_dot_segment || strchr(call->path, '#')))
        return error_set(err, STATUS_INVALID, "a path with . or .. as a step, or with a #, is not forwarded");
    return STATUS_OK;
}

static void find_endpoint(struct call *call)
{
    for (const struct endpoint *endpoint = endpoints; endpoint->method && !call->endpoint; endpoint++) {
        struct bytes parts[MAX_PATH_PARTS] = {0};

        if (text_equal(endpoint->method, call->request->method) && match(endpoint->path, call->path, parts)) {
            call->endpoint = endpoint;
            call->name = (struct table_name){decode(call, parts[0]), decode(call, parts[1])};
        }
    }
}

/* Finds a catalog by its name, or else by an alias. If `name` is NULL, finds the only catalog or the one
 * called "default". Sets *count to the number of catalogs. */
static const struct catalog_view *find_catalog(struct call *call, const char *name, size_t *count)
{
    const struct catalog_report *all = catalogs_list(call->rest->config.registry, call->arena, count);
    const struct catalog_view *aliased = NULL;

    for (size_t i = 0; i < *count; i++) {
        const char *alias;

        if (text_equal(all[i].view->name, name ? name : "default") || (!name && *count == 1))
            return all[i].view;
        for (size_t k = 1; (alias = catalog_view_alias(all[i].view, k)); k++) {
            if (text_equal(alias, name))
                aliased = all[i].view;
        }
    }
    return aliased;
}

static enum status choose_catalog(struct call *call, const char *name, struct error *err)
{
    size_t count;

    call->catalog = find_catalog(call, name, &count);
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

/* A request for a token names no catalog, and carries a secret. It is forwarded only if there is just one
 * catalog, so that the secret cannot reach a catalog for which it was not meant. */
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

static bool only_reads(const struct call *call)
{
    const char *method = call->request->method;

    if (call->endpoint)
        return call->endpoint->role == ROLE_READ;
    return text_equal(method, "GET") || text_equal(method, "HEAD");
}

/* `own` is the handler that an SQL catalog has for the endpoint, or NULL. */
static call_handler *choose_handler(const struct call *call, call_handler *own)
{
    if (own == table_load)
        return call->fresh ? fresh_load : flushed_load;
    if (own == table_commit)
        return flushed_commit;
    if (!call->forwarded)
        return own;
    if (own == table_drop)
        return forward_drop;
    /* A report on a scan of a fresh view names a snapshot that the catalog does not have. */
    if (own == table_take_metrics && call->fresh)
        return own;
    return forward_request;
}

static enum status route_to_endpoint(struct call *call, struct error *err)
{
    const char *method = call->request->method;

    TRY(check_path(call, err));
    find_endpoint(call);
    call_handler *own = call->endpoint ? call->endpoint->handle : NULL;

    if (call->fresh && !only_reads(call))
        return refuse_write(call, err);
    if (!call->forwarded && !own) {
        error_set(err, STATUS_NOT_FOUND, "an SQL catalog has no endpoint %.20s %.200s; /v1/config lists them",
                  method, call->path);
        return request_refuse(call->request, 404, "NotFoundException", err);
    }
    call->handle = choose_handler(call, own);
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
        return choose_catalog(call, warehouse && *warehouse ? warehouse : NULL, err);
    }
    size_t size = strcspn(call->path + 1, "/");
    const char *prefix = decode(call, bytes_of(call->path + 1, size));
    bool looks_like_endpoint = text_equal(prefix, "namespaces") || text_equal(prefix, "tables");

    /* The protocol lets a client leave the prefix out. */
    if (looks_like_endpoint && !find_catalog(call, prefix, &count))
        prefix = NULL;
    else
        call->path += 1 + size;
    TRY(choose_catalog(call, prefix, err));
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
