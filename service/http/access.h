/* Who may call which route. If tokens are configured, a request needs one that has the route's role. Without
 * tokens any program may call, but a web page of another site may not. Any thread may call.
 *
 * Locks: one mutex guards the rules, which a reload replaces as a whole. Tokens are hashed before it is
 * taken, and nothing is logged under it. */
#pragma once

#include "service/http/request.h"

enum role {
    ROLE_ADMIN, /* includes the others */
    ROLE_EVENTS,
    ROLE_INGEST,
    ROLE_READ,
    ROLE_WRITE,
    ROLE_NONE,     /* of a route that is open to all */
    ROLE_UPSTREAM, /* of a request whose token is for another server to judge */
    ROLE_ANY,      /* of a request that has no route */
};

struct grant {
    const char *token;
    unsigned roles; /* a bit for each */
};

struct access_rules {
    struct grant *grants;
    size_t grant_count;
    struct strings hosts; /* names that requests without a token may give this server, besides localhost */
    bool open_beyond_loopback;
};

/* Adds an entry of `auth.tokens`, and borrows its text. No message quotes the token. */
enum status access_add_grant(struct arena *arena, struct access_rules *rules, const struct json *entry,
                             struct error *err) MUST_CHECK;

struct access;

struct access *access_new(void) NEVER_NULL;
void access_free(struct access *access);

/* Copies the rules, and of each token only its hash. */
void access_set(struct access *access, const struct access_rules *rules);

/* Refuses with 401 or 403, through request_refuse(). */
enum status access_check(struct access *access, struct request *request, enum role role,
                         struct error *err) MUST_CHECK;

/* Whether a request that has passed that check has this role too. Without tokens it has all. */
bool access_has_role(struct access *access, struct request *request, enum role role);
