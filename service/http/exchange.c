#include "service/http/exchange.h"

#include "base/budget.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

void exchange_free_body(struct exchange *exchange)
{
    buffer_free(&exchange->request.body);
    budget_release(BUDGET_REQUESTS, exchange->reserved_bytes);
    exchange->reserved_bytes = 0;
}

void exchange_release(struct exchange *exchange)
{
    if (--exchange->references > 0)
        return;
    exchange_free_body(exchange);
    arena_release(&exchange->request.arena);
    buffer_free(&exchange->stream.waiting);
    reservation_shrink_to(&exchange->stream.reservation, 0);
    free(exchange);
}

int connection_socket(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    return info ? info->connect_fd : -1;
}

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

static void close_socket(void *socket)
{
    close(*(int *)socket);
}

int request_socket(struct request *request)
{
    int *socket = ARENA_NEW(&request->arena, int);

    *socket = fcntl(connection_socket(exchange_of(request)->connection), F_DUPFD_CLOEXEC, 0);
    if (*socket >= 0)
        arena_defer(&request->arena, close_socket, socket);
    return *socket;
}
