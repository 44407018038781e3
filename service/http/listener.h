/* A listening TCP socket. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct listener {
    int socket;
    char url[96];
    bool loopback;
};

/* "HOST:PORT" or "[V6]:PORT". Messages name the address. */
enum status listener_open(const char *address, const char *scheme, bool loopback_only,
                          struct listener *listener, struct error *err) MUST_CHECK;

/* Fills in the error for an address that other machines can reach although no token is needed. */
enum status listener_refuse_public(const char *address, struct error *err);
