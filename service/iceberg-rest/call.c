#include "service/iceberg-rest/call.h"

#include "base/text.h"
#include "base/units.h"
#include "base/url.h"
#include "catalog-client/rest/relay.h"

enum {
    DEFAULT_PAGE_SIZE = 1000,
    /* What a body nests must still fit into a metadata file, and into a reply around that. */
    BODY_JSON_DEPTH = METADATA_JSON_DEPTH - 4,
};

struct answer {
    int code;
    const char *type;
};

/* Java sends a request again after a 503 with Retry-After, and would take the conflict with its own commit
 * for a failure and delete its files. So an unknown outcome is never a 503. */
static const struct answer by_status[] = {
    [STATUS_INVALID] = {400, "BadRequestException"},
    [STATUS_NOT_FOUND] = {404, "NoSuchTableException"},
    [STATUS_CONFLICT] = {409, "CommitFailedException"},
    [STATUS_UNAVAILABLE] = {503, "ServiceUnavailableException"},
    [STATUS_OUTCOME_UNKNOWN] = {500, "CommitStateUnknownException"},
    [STATUS_CORRUPT] = {500, "ServiceFailureException"},
    [STATUS_UNSUPPORTED] = {400, "BadRequestException"},
    [STATUS_OVERLOADED] = {503, "SlowDownException"},
    [STATUS_CANCELLED] = {503, "ServiceUnavailableException"},
};

static const struct answer by_cause[] = {
    [CAUSE_NO_NAMESPACE] = {404, "NoSuchNamespaceException"},
    [CAUSE_NO_METADATA_FILE] = {404, "NotFoundException"},
    [CAUSE_EXISTS] = {409, "AlreadyExistsException"},
    [CAUSE_NOT_EMPTY] = {409, "NamespaceNotEmptyException"},
};

enum status call_refuse(struct request *request, const struct error *err)
{
    bool has_own_answer = err->cause < COUNT_OF(by_cause) && by_cause[err->cause].type;
    const struct answer *answer = has_own_answer ? &by_cause[err->cause] : &by_status[err->status];

    if (!request->error_type)
        return request_refuse(request, answer->code, answer->type, err);
    /* The server's access check has chosen the code, but its types are not the protocol's. */
    if (request->code == 401)
        request->error_type = "NotAuthorizedException";
    else if (request->code == 403)
        request->error_type = "ForbiddenException";
    return err->status;
}

struct table_name call_table_name(struct call *call)
{
    struct table_name name = call->name;

    if (call->forwarded)
        name.namespace = relay_namespace(call->catalog->client, call->arena, name.namespace);
    return name;
}

/* A failure is kept too, so that no step of a request sees a body that an earlier step had to do without. */
struct parsed_body {
    struct json *json;
    struct error *failure;
};

static enum status parse_body(struct call *call, struct json **body, struct error *err)
{
    TRY_IN(json_parse(call->arena, buffer_bytes(&call->request->body), BODY_JSON_DEPTH, body, err),
           "the body");
    if (json_kind(*body) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "the body must be a JSON object");
    return STATUS_OK;
}

enum status call_body(struct call *call, struct json **body, struct error *err)
{
    if (!call->body) {
        call->body = ARENA_NEW(call->arena, struct parsed_body);
        if (parse_body(call, &call->body->json, err) != STATUS_OK) {
            call->body->failure = ARENA_NEW(call->arena, struct error);
            *call->body->failure = *err;
        }
    }
    *body = call->body->json;
    if (!call->body->failure)
        return STATUS_OK;
    *err = *call->body->failure;
    return err->status;
}

enum status call_reply_empty(struct call *call)
{
    return reply_text(call->request, 204, NULL, "");
}

bool call_set_etag(struct call *call, const char *etag)
{
    const char *known = request_header(call->request, "If-None-Match");

    reply_header(call->request, "ETag", etag);
    if (!known || !strstr(known, etag) || !text_equal(call->request->method, "GET"))
        return false;
    reply_text(call->request, 304, NULL, "");
    return true;
}

enum status call_read_namespace(struct call *call, const struct json *levels, const char **namespace,
                                struct error *err)
{
    struct buffer *joined = buffer_in(call->arena);

    if (json_length(levels) == 0)
        return error_set(err, STATUS_INVALID, "a namespace is a list of one level or more");
    for (size_t i = 0; i < json_length(levels); i++) {
        const char *level = json_text(json_at(levels, i));

        if (!level || !*level || strchr(level, NAMESPACE_SEPARATOR))
            return error_set(err, STATUS_INVALID,
                             "each level of a namespace is a string that is not empty and has no byte 0x1F");
        if (i > 0)
            buffer_add_byte(joined, NAMESPACE_SEPARATOR);
        buffer_add_text(joined, level);
    }
    *namespace =
        catalog_normalize(call->catalog->client, call->arena, (struct table_name){buffer_text(joined), ""})
            .namespace;
    return STATUS_OK;
}

enum status call_read_identifier(struct call *call, const struct json *identifier, struct table_name *name,
                                 struct error *err)
{
    name->table = json_get_text(identifier, "name");
    if (!name->table)
        return error_set(err, STATUS_INVALID, "a table's identifier has a namespace and a name");
    return call_read_namespace(call, json_get(identifier, "namespace"), &name->namespace, err);
}

void call_put_namespace(struct call *call, struct json *parent, const char *key, const char *namespace)
{
    struct json *levels = json_put_array(parent, key);

    for (char *rest = arena_strdup(call->arena, namespace); rest;)
        json_put_text(levels, NULL, strsep(&rest, (const char[]){NAMESPACE_SEPARATOR, '\0'}));
}

enum status call_read_page(struct call *call, const char **after, size_t *size, struct error *err)
{
    const char *token = request_query(call->request, "pageToken"),
               *wanted = request_query(call->request, "pageSize");
    int64_t count = DEFAULT_PAGE_SIZE;

    if (wanted)
        TRY_IN(units_parse_count(wanted, 1, INT32_MAX, &count, err), "pageSize");
    *size = token || wanted ? (size_t)count : SIZE_MAX;
    *after = NULL;
    if (!token || !*token)
        return STATUS_OK;
    *after = text_percent_decode(call->arena, bytes_of_text(token), false);
    if (!*after)
        return error_set(err, STATUS_INVALID, "pageToken is not one that this list has given");
    return STATUS_OK;
}

void call_put_next_page(struct call *call, struct json *body, const char *last)
{
    json_put_text(body, "next-page-token", last ? url_encode(call->arena, last, "") : NULL);
}
