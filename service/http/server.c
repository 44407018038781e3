#include "service/http/server.h"

#include "base/arena_meter.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/units.h"
#include "service/http/client_timeouts.h"
#include "service/http/exchange.h"
#include "service/http/identity.h"
#include "service/http/listener.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 4096,
    MIN_CONNECTION_LIMIT = 256,
    MEMORY_LIMIT_PER_CONNECTION = 512 * KIB, /* libmicrohttpd takes a 16th of that for each */
    MAX_UNCOUNTED_REPLY_BYTES = 16 * KIB,
    OVERDRAFTS_PER_LIMIT = 16,
    MAX_BACKLOG = 512, /* of one pool */
    MAX_THREADS = 4,
    DRAIN_POLL_MS = 2,
    DRAIN_MS = 1000, /* for replies and bodies in transit */
};

/* A refused body is read to its end, since closing on a client that still sends would lose it the reply. */
#define MAX_DISCARDED_BYTES (256 * MIB)

struct server {
    struct listener listener;
    struct access *access;
    struct client_timeouts *timeouts;
    int64_t client_timeout_ms;
    bool tls;
    struct identity *next_identity;
    struct MHD_Daemon *daemon;
    const struct route *routes;
    struct mount mount;
    struct route mounted;
    void *context;
    atomic_bool closing;
    atomic_int exchanges;
    atomic_int in_handlers;
};

const char *request_header(struct request *request, const char *name)
{
    return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_HEADER_KIND, name);
}

struct arena *request_scratch(struct request *request)
{
    return &exchange_of(request)->scratch;
}

enum status request_continue_in(struct request *request, struct pool *pool, request_handler *next)
{
    exchange_of(request)->pool = pool;
    exchange_of(request)->next = next;
    return STATUS_OK;
}

enum status request_wait(struct request *request, void (*start)(struct request *request))
{
    exchange_of(request)->start_waiting = start;
    return STATUS_OK;
}

static void release_body(struct exchange *exchange)
{
    buffer_free(&exchange->request.body);
    budget_release(BUDGET_REQUESTS, exchange->reserved_bytes);
    exchange->reserved_bytes = 0;
}

static void exchange_release(struct exchange *exchange)
{
    if (--exchange->users > 0)
        return;
    release_body(exchange);
    arena_release(&exchange->request.arena);
    buffer_free(&exchange->stream.waiting);
    reservation_shrink_to(&exchange->stream.reservation, 0);
    free(exchange);
}

enum status exchange_check_room(size_t reply_bytes, struct error *err)
{
    bool is_overdrawn = budget_available(BUDGET_METADATA) < -budget_limit() / OVERDRAFTS_PER_LIMIT;

    if (reply_bytes > MAX_UNCOUNTED_REPLY_BYTES && is_overdrawn)
        return error_set(err, STATUS_UNAVAILABLE,
                         "replies and metadata are using all that memory-limit allows; try again shortly");
    return STATUS_OK;
}

/* A reply is counted until its client has taken it. Only one that has changed nothing can still be refused.
 */
static enum status handle_and_count(struct exchange *exchange, request_handler *handle, struct error *err)
{
    struct request *request = &exchange->request;
    bool only_reads = text_equal(request->method, "GET");

    if (only_reads)
        arena_meter(&request->arena);
    enum status status = handle(request, err);

    arena_release(&exchange->scratch);
    if (exchange->stream.waiting.capacity > MAX_UNCOUNTED_REPLY_BYTES)
        reservation_charge(&exchange->stream.reservation, (int64_t)exchange->stream.waiting.capacity);
    memory_task_end();
    if (status != STATUS_OK || exchange->stream.started || !only_reads || !request->reply ||
        exchange_check_room(strnlen(request->reply, MAX_UNCOUNTED_REPLY_BYTES + 1), err) == STATUS_OK)
        return status;
    request->headers.count = 0;
    return err->status;
}

static void run_task(struct task *task);

/* Runs a handler. Returns true if the reply is ready, and else has given the request away. */
static bool run_handler(struct exchange *exchange, request_handler *handle)
{
    struct error err;

    exchange->pool = NULL;
    exchange->start_waiting = NULL;
    enum status status = handle_and_count(exchange, handle, &err);
    if (exchange->stream.started) {
        if (status != STATUS_OK)
            log_info("a reply is cut short: %s", err.message);
        response_stream_end(exchange, status == STATUS_OK);
        return true;
    }
    if (status == STATUS_OK && exchange->pool && pool_backlog(exchange->pool, URGENT) >= MAX_BACKLOG)
        status = error_set(&err, STATUS_OVERLOADED, "too many requests are waiting; try again shortly");
    if (status != STATUS_OK)
        reply_error(&exchange->request, &err);
    if (status != STATUS_OK || (!exchange->pool && !exchange->start_waiting))
        return true;
    if (!exchange->suspended) {
        exchange->suspended = true;
        MHD_suspend_connection(exchange->connection);
    }
    exchange->task.run = run_task;
    if (exchange->pool)
        pool_submit(exchange->pool, &exchange->task, URGENT);
    else
        exchange->start_waiting(&exchange->request);
    return false;
}

void request_resume(struct request *request, request_handler *next)
{
    struct exchange *exchange = exchange_of(request);
    struct server *server = exchange->server;

    if (run_handler(exchange, next)) {
        if (exchange->stream.started)
            exchange_release(exchange);
        else
            MHD_resume_connection(exchange->connection);
        server->in_handlers--;
    }
}

static void run_task(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);

    request_resume(&exchange->request, exchange->next);
}

static struct MHD_Response *response_of(struct exchange *exchange)
{
    if (exchange->stream.started)
        return response_stream_response(exchange);
    struct bytes body = exchange->request.reply ? bytes_of_text(exchange->request.reply)
                                                : buffer_bytes(&exchange->stream.waiting);

    /* The exchange lasts until the reply has been sent. */
    return MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_PERSISTENT);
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
    metrics_add(request->code >= 500   ? COUNT_REPLIES_5XX
                : request->code >= 400 ? COUNT_REPLIES_4XX
                                       : COUNT_REPLIES_2XX,
                1);

    enum MHD_Result result = MHD_queue_response(exchange->connection, (unsigned)request->code, response);
    MHD_destroy_response(response);
    return result;
}

static int64_t max_body_bytes(void)
{
    return MIN(MAX_BODY_BYTES, budget_share(BUDGET_REQUESTS));
}

static void refuse_size(struct request *request)
{
    struct error err;

    error_set(&err, STATUS_INVALID, "the body is larger than %s; send it in parts%s",
              units_size(max_body_bytes()).text,
              max_body_bytes() < MAX_BODY_BYTES ? ", or raise memory-limit" : "");
    request_refuse(request, 413, "PayloadTooLarge", &err);
    reply_error(request, &err);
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

/* A refusal of access comes before any complaint about the route or its parameters. */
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

    TRY(access_check(exchange->server->access, request,
                     exchange->route->pattern ? exchange->route->role : ROLE_ANY, err));
    return routed;
}

static enum MHD_Result begin(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    const char *declared = request_header(request, "Content-Length");
    int64_t length = 0;
    struct error err;

    MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_query, request);
    if (declared && !text_to_int64(declared, &length))
        length = INT64_MAX;
    if (admit(exchange, &err) != STATUS_OK)
        reply_error(request, &err);
    else if (length > max_body_bytes())
        refuse_size(request);
    return request->reply && (length > MAX_DISCARDED_BYTES || request_header(request, "Expect"))
               ? send_reply(exchange)
               : MHD_YES;
}

static enum MHD_Result receive(struct exchange *exchange, const char *data, size_t size)
{
    struct request *request = &exchange->request;
    struct error err;

    exchange->received_bytes += (int64_t)size;
    if (request->reply)
        return exchange->received_bytes > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
    if (exchange->received_bytes > max_body_bytes()) {
        refuse_size(request);
    } else if (budget_try_reserve(BUDGET_REQUESTS, (int64_t)size)) {
        exchange->reserved_bytes += (int64_t)size;
        buffer_add(&request->body, data, size);
    } else {
        error_set(&err, STATUS_OVERLOADED, "too many large requests are under way; try again shortly");
        reply_error(request, &err);
    }
    if (request->reply)
        release_body(exchange);
    return MHD_YES;
}

static enum status refuse_while_closing(struct request *request, struct error *err)
{
    reply_header(request, "Connection", "close");
    return error_set(err, STATUS_UNAVAILABLE, "Sinter is stopping");
}

static void await_client(struct MHD_Connection *connection, bool awaited)
{
    connection_await_client(
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context, awaited);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *slot = client_timeouts_add(
            ((struct server *)context)->timeouts,
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        client_timeouts_remove(*slot);
}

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
        exchange = *slot = memory_zeroed(sizeof *exchange);
        *exchange = (struct exchange){
            .request = {.context = server->context, .method = method, .path = path},
            .server = server,
            .connection = connection,
            .users = 1,
            .stream = {.mutex = PTHREAD_MUTEX_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER}};
        server->exchanges++;
        await_client(connection, true);
        return begin(exchange);
    }
    *size = 0;
    if (received > 0)
        return receive(exchange, data, received);
    await_client(connection, false);
    if (exchange->suspended || exchange->request.reply)
        return send_reply(exchange);
    /* Counted before `closing` is read, so that server_close() either waits for it or is seen. */
    server->in_handlers++;
    if (!run_handler(exchange, server->closing ? refuse_while_closing : exchange->route->handle))
        return MHD_YES;
    server->in_handlers--;
    return send_reply(exchange);
}

static void on_end(void *context, struct MHD_Connection *connection, void **slot,
                   enum MHD_RequestTerminationCode code)
{
    struct exchange *exchange = *slot;

    (void)code;
    await_client(connection, true);
    if (!exchange)
        return;
    response_stream_end(exchange, false);
    exchange_release(exchange);
    *slot = NULL;
    ((struct server *)context)->exchanges--;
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
        return listener_refuse_openness(server->listener.url, err);
    if (server->tls != (config->certificate_path != NULL))
        return error_set(err, STATUS_INVALID, "turning TLS on or off takes a restart");
    return server->tls
               ? identity_load(config->certificate_path, config->key_path, &server->next_identity, err)
               : STATUS_OK;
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

struct bytes request_peer_address(struct request *request)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange_of(request)->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    const struct sockaddr *peer = info ? info->client_addr : NULL;

    if (peer && peer->sa_family == AF_INET)
        return bytes_of(&((const struct sockaddr_in *)peer)->sin_addr, sizeof(struct in_addr));
    if (peer && peer->sa_family == AF_INET6)
        return bytes_of(&((const struct sockaddr_in6 *)peer)->sin6_addr, sizeof(struct in6_addr));
    return bytes_of_text("");
}

enum status server_start(struct server *server, const struct route *routes, void *context, struct error *err)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener.socket, NULL},
        {MHD_OPTION_THREAD_POOL_SIZE, CLAMP(core_count(), 2, MAX_THREADS), NULL},
        {MHD_OPTION_CONNECTION_LIMIT,
         CLAMP(budget_limit() / MEMORY_LIMIT_PER_CONNECTION, MIN_CONNECTION_LIMIT, MAX_CONNECTIONS), NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, (server->client_timeout_ms + SECOND_MS - 1) / SECOND_MS, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, server},
        {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_escaped, NULL},
        {server->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, (void *)identity_retrieve},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };

    server->routes = routes;
    server->context = context;
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME | (server->tls ? MHD_USE_TLS : 0), 0, NULL,
        NULL, on_request, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return server->daemon ? STATUS_OK : error_from_errno(err, "cannot serve %s", server->listener.url);
}

void server_close(struct server *server)
{
    if (!server)
        return;
    int64_t deadline_ms = clock_now_ms() + DRAIN_MS;

    server->closing = true;
    while (server->in_handlers > 0 || (server->exchanges > 0 && clock_now_ms() < deadline_ms))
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
