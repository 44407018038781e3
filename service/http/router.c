#include "service/http/router.h"

#include "base/text.h"

/* Returns how many segments the braces matched, or -1. */
static int match(const char *pattern, const char *path, struct bytes *segments)
{
    int count = 0;

    while (*pattern) {
        if (*pattern == '{') {
            size_t size = strcspn(path, "/");

            if (size == 0)
                return -1;
            segments[count++] = bytes_of(path, size);
            path += size;
            pattern = strchr(pattern, '}') + 1;
        } else if (*pattern++ != *path++) {
            return -1;
        }
    }
    return *path ? -1 : count;
}

static enum status read_parameters(const struct route *route, struct request *request,
                                   const struct bytes *segments, int count, struct error *err)
{
    static const char *const none[] = {NULL};

    for (int i = 0; i < count; i++) {
        request->parameters[i] = text_percent_decode(&request->arena, segments[i], false);
        if (!request->parameters[i])
            return error_set(err, STATUS_INVALID,
                             "the path has a broken percent-escape; write a '%%' as %%25");
    }
    for (size_t i = 0; i < request->query.count; i += 2) {
        const char *name = request->query.items[i];

        if (!name || !request->query.items[i + 1])
            return error_set(err, STATUS_INVALID,
                             "the query has a broken percent-escape; write a '%%' as %%25");
        TRY(text_check_word("parameter", name, route->query ? route->query : none, err));
        if (request_query(request, name) != request->query.items[i + 1])
            return error_set(err, STATUS_INVALID, "parameter %s is given twice", name);
    }
    return STATUS_OK;
}

enum status router_find(const struct route *routes, struct request *request, const struct route **route,
                        struct error *err)
{
    const char *method = text_equal(request->method, "HEAD") ? "GET" : request->method;
    const char *allowed = NULL;

    for (*route = routes; (*route)->pattern; ++*route) {
        struct bytes segments[MAX_PATH_PARAMETERS];
        int count = match((*route)->pattern, request->path, segments);

        if (count < 0)
            continue;
        if (text_equal((*route)->method, method))
            return read_parameters(*route, request, segments, count, err);
        if (allowed)
            allowed = arena_printf(&request->arena, "%s, %s", allowed, (*route)->method);
        else
            allowed = (*route)->method;
    }
    if (!allowed)
        return error_set(err, STATUS_NOT_FOUND, "there is no route %.200s; docs/openapi.yaml lists them",
                         request->path);
    reply_header(request, "Allow", allowed);
    error_set(err, STATUS_INVALID, "this route does not take %.20s; use %s", request->method, allowed);
    return request_refuse(request, 405, "MethodNotAllowed", err);
}
