#include "service/http/server.h"

#include "base/budget.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "service/http/client_timeouts.h"
#include "service/http/exchange.h"
#include "service/http/handlers.h"
#include "service/http/identity.h"
#include "service/http/listener.h"
#include "service/http/request_body.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 4096,
    MIN_CONNECTION_LIMIT = 256,
    MEMORY_LIMIT_PER_CONNECTION = 512 * KIB, /* libmicrohttpd takes a 16th of that for each */
    MIN_THREADS = 2,
    MAX_THREADS = 4,
    DRAIN_POLL_MS = 2,
    DRAIN_MS = 1000, /* for replies and bodies in transit */
};

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct server {
    struct listener listener;
    struct access *access;
    struct client_timeouts *timeouts;
    int64_t client_timeout_ms;
    bool tls;
    struct identity *next_identity; /* loaded by server_prepare(), for server_apply() */
    struct MHD_Daemon *daemon;
    const struct route *routes;
    struct mount mount;
    struct route mounted; /* the route of every request under the mount */
    void *context;
    atomic_bool closing;
    atomic_int exchanges;
    atomic_int running_handlers;
};

static struct MHD_Response *response_of(struct exchange *exchange)
{
    if (exchange->stream.started)
        return response_stream_response(exchange);
    const char *text = exchange->request.reply;
    struct bytes body = text ? bytes_of_text(text) : buffer_bytes(&exchange->stream.waiting);

    /* The exchange lasts until the reply has been sent. */
    return MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
}

static void count_reply(int code)
{
    if (code >= 500)
        metrics_add(COUNT_REPLIES_5XX, 1);
    else if (code >= 400)
        metrics_add(COUNT_REPLIES_4XX, 1);
    else
        metrics_add(COUNT_REPLIES_2XX, 1);
}

static enum MHD_Result send_reply(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct MHD_Response *response = response_of(exchange);

    if (!response)
        return MHD_NO;
    if (request->content_type)
        MHD_add_response_header(response, "Content-Type", request->content_type);
    for (size_t i = 0; i < request->headers.count; i += 2)
        MHD_add_response_header(response, request->headers.items[i], request->headers.items[i + 1]);
    count_reply(request->code);

    enum MHD_Result result = MHD_queue_response(exchange->connection, (unsigned)request->code, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result add_query(void *context, enum MHD_ValueKind kind, const char *name, const char *value)
{
    struct request *request = context;

    (void)kind;
    if (*name || value) {
        strings_add(&request->arena, &request->query,
                    text_percent_decode(&request->arena, bytes_of_text(name), true));
        strings_add(&request->arena, &request->query,
                    text_percent_decode(&request->arena, bytes_of_text(value ? value : ""), true));
    }
    return MHD_YES;
}

/* Finds the route and checks access. A refusal of access comes before any complaint about the route or its
 * parameters, so that a stranger learns nothing about either. */
static enum status admit(struct exchange *exchange, struct error *err)
{
    struct request *request = &exchange->request;
    const struct mount *mount = &exchange->server->mount;

    if (mount->prefix && text_starts_with(request->path, mount->prefix)) {
        exchange->route = &exchange->server->mounted;
        request->context = mount->context;
        return mount->admit(request, err);
    }
    enum status routed = router_find(exchange->server->routes, request, &exchange->route, err);
    enum role role = exchange->route->pattern ? exchange->route->role : ROLE_ANY;

    TRY(access_check(exchange->server->access, request, role, err));
    return routed;
}

static struct exchange *exchange_new(struct server *server, struct MHD_Connection *connection,
                                     const char *method, const char *path)
{
    struct exchange *exchange = memory_zeroed(sizeof *exchange);

    *exchange = (struct exchange){
        .request = {.context = server->context, .method = method, .path = path},
        .server = server,
        .running_handlers = &server->running_handlers,
        .connection = connection,
        .references = 1,
        .stream = {.mutex = PTHREAD_MUTEX_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER}};
    server->exchanges++;
    return exchange;
}

static enum MHD_Result on_headers(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    int64_t declared_bytes = request_body_declared_bytes(request);
    struct error err;

    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_query, request);
    if (admit(exchange, &err) != STATUS_OK ||
        request_body_check_size(request, declared_bytes, &err) != STATUS_OK)
        reply_error(request, &err);
    if (request->reply && !request_body_is_worth_discarding(request, declared_bytes))
        return send_reply(exchange);
    return MHD_YES;
}

static enum status refuse_while_closing(struct request *request, struct error *err)
{
    reply_header(request, "Connection", "close");
    return error_set(err, STATUS_UNAVAILABLE, "Sinter is stopping");
}

static void await_client(struct MHD_Connection *connection, bool awaited)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);

    connection_await_client(info->socket_context, awaited);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct server *server = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *slot = client_timeouts_add(server->timeouts, connection_socket(connection));
    else
        client_timeouts_remove(*slot);
}

/* libmicrohttpd calls this once with the headers, once for each piece of the body, and once when the body is
 * complete. It makes that last call again when a suspended connection is resumed. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **slot)
{
    struct server *server = context;
    struct exchange *exchange = *slot;
    size_t received = *size;

    (void)version;
    if (!exchange) {
        reservation_forbid_waiting();
        exchange = *slot = exchange_new(server, connection, method, path);
        await_client(connection, true);
        return on_headers(exchange);
    }
    *size = 0;
    if (received > 0)
        return request_body_receive(exchange, bytes_of(data, received)) ? MHD_YES : MHD_NO;
    await_client(connection, false);
    if (exchange->suspended || exchange->request.reply)
        return send_reply(exchange);
    /* Counted before `closing` is read, so that server_close() either waits for it or is seen. */
    server->running_handlers++;
    if (!handler_run(exchange, server->closing ? refuse_while_closing : exchange->route->handle))
        return MHD_YES;
    server->running_handlers--;
    return send_reply(exchange);
}

static void on_end(void *context, struct MHD_Connection *connection, void **slot,
                   enum MHD_RequestTerminationCode code)
{
    struct server *server = context;
    struct exchange *exchange = *slot;

    (void)code;
    await_client(connection, true);
    if (!exchange)
        return;
    response_stream_end(exchange, false);
    exchange_release(exchange);
    *slot = NULL;
    server->exchanges--;
}

/* The router decodes each segment itself, so that a name can hold a slash. */
static size_t leave_escaped(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

bool server_must_stay_local(const struct server_config *config)
{
    return config->access.grant_count == 0 && !config->access.open_beyond_loopback;
}

enum status server_prepare(struct server *server, const struct server_config *config, struct error *err)
{
    if (!server->listener.loopback && server_must_stay_local(config))
        return listener_refuse_public(server->listener.url, err);
    if (server->tls != (config->certificate_path != NULL))
        return error_set(err, STATUS_INVALID, "turning TLS on or off takes a restart");
    if (!server->tls)
        return STATUS_OK;
    return identity_load(config->certificate_path, config->key_path, &server->next_identity, err);
}

void server_apply(struct server *server, const struct server_config *config)
{
    access_set(server->access, &config->access);
    identity_use(server->next_identity);
    if (!server->listener.loopback && config->access.grant_count == 0)
        log_warning("the API has no authentication, and other machines can reach %s", server->listener.url);
    else if (!server->listener.loopback && !server->tls)
        log_warning("tokens reach %s unencrypted, unless a proxy in front of it has TLS",
                    server->listener.url);
}

enum status server_open(const struct server_config *config, struct server **out, struct error *err)
{
    struct listener listener;

    TRY(listener_open(config->listen, config->certificate_path ? "https" : "http",
                      server_must_stay_local(config), &listener, err));
    struct server *server = memory_zeroed(sizeof *server);

    *server = (struct server){.listener = listener,
                              .access = access_new(),
                              .timeouts = client_timeouts_new(config->client_timeout_ms),
                              .client_timeout_ms = config->client_timeout_ms,
                              .tls = config->certificate_path != NULL};

    enum status status = server_prepare(server, config, err);
    if (status != STATUS_OK) {
        server_close(server);
        return status;
    }
    server_apply(server, config);
    *out = server;
    return STATUS_OK;
}

const char *server_url(const struct server *server)
{
    return server->listener.url;
}

void server_mount(struct server *server, const struct mount *mount)
{
    server->mount = *mount;
    server->mounted.handle = mount->handle;
}

enum status request_authorize(struct request *request, enum role role, struct error *err)
{
    return access_check(exchange_of(request)->server->access, request, role, err);
}

bool request_has_role(struct request *request, enum role role)
{
    return access_has_role(exchange_of(request)->server->access, request, role);
}

enum status server_start(struct server *server, const struct route *routes, void *context, struct error *err)
{
    int64_t connection_limit =
        CLAMP(budget_limit() / MEMORY_LIMIT_PER_CONNECTION, MIN_CONNECTION_LIMIT, MAX_CONNECTIONS);
    unsigned flags =
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | (server->tls ? MHD_USE_TLS : 0);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener.socket, NULL},
        {MHD_OPTION_THREAD_POOL_SIZE, CLAMP(core_count(), MIN_THREADS, MAX_THREADS), NULL},
        {MHD_OPTION_CONNECTION_LIMIT, connection_limit, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (server->client_timeout_ms + SECOND_MS - 1) / SECOND_MS, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, server},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_escaped, NULL},
        /* Without TLS, the list ends here. */
        {server->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, (void *)identity_retrieve},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };

    server->routes = routes;
    server->context = context;
    server->daemon =
        MHD_start_daemon(flags, 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return server->daemon ? STATUS_OK : error_from_errno(err, "cannot serve %s", server->listener.url);
}

void server_close(struct server *server)
{
    if (!server)
        return;
    int64_t deadline_ms = clock_now_ms() + DRAIN_MS;

    server->closing = true;
    /* Handlers are waited for without a limit, since libmicrohttpd must not stop while a connection is
     * suspended. */
    while (server->running_handlers > 0 || (server->exchanges > 0 && clock_now_ms() < deadline_ms))
        usleep(DRAIN_POLL_MS * 1000);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    else
        close(server->listener.socket);
    client_timeouts_free(server->timeouts);
    access_free(server->access);
    identities_clear();
    free(server);
}
