#include "service/http/listener.h"

#include "base/text.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static enum status resolve(const char *address, struct addrinfo **found, struct error *err)
{
    const char *colon = strrchr(address, ':');
    char host[256];
    int64_t port;
    bool has_host = colon && colon > address;
    bool has_port = colon && text_to_int64(colon + 1, &port) && port >= 0 && port <= UINT16_MAX;

    if (!has_host || !has_port)
        return error_set(err, STATUS_INVALID, "listen: \"%s\" is not HOST:PORT, such as 127.0.0.1:8420",
                         address);
    int host_size = (int)(colon - address);

    if (*address == '[' && colon[-1] == ']')
        snprintf(host, sizeof host, "%.*s", host_size - 2, address + 1);
    else
        snprintf(host, sizeof host, "%.*s", host_size, address);

    int problem = getaddrinfo(
        host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, found);
    if (problem)
        return error_set(err, STATUS_INVALID, "cannot listen on %s: %s", address, gai_strerror(problem));
    return STATUS_OK;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

static bool bind_and_listen(int socket, const struct addrinfo *address)
{
    return setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(socket, address->ai_addr, address->ai_addrlen) == 0 && listen(socket, SOMAXCONN) == 0;
}

/* From the bound address, since the port may have been chosen by the system. */
static bool set_url(struct listener *listener, const char *scheme)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[64], port[8];

    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(listener->url, sizeof listener->url, bound.ss_family == AF_INET6 ? "%s://[%s]:%s" : "%s://%s:%s",
             scheme, host, port);
    return true;
}

enum status listener_refuse_public(const char *address, struct error *err)
{
    return error_set(
        err, STATUS_INVALID,
        "other machines could reach %s without a token; set auth.tokens, or auth.allow-anonymous "
        "to let them",
        address);
}

enum status listener_open(const char *address, const char *scheme, bool loopback_only,
                          struct listener *listener, struct error *err)
{
    struct addrinfo *found = NULL;
    enum status status = resolve(address, &found, err);

    if (!found)
        return status;
    listener->loopback = is_loopback(found->ai_addr);
    if (loopback_only && !listener->loopback) {
        freeaddrinfo(found);
        return listener_refuse_public(address, err);
    }
    listener->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 || !bind_and_listen(listener->socket, found) || !set_url(listener, scheme)) {
        status = error_from_errno(err, "cannot listen on %s", address);
        if (listener->socket >= 0)
            close(listener->socket);
    }
    freeaddrinfo(found);
    return status;
}
