#include "service/http/access.h"

#include "base/digest.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <strings.h>

static const char *const role_names[] = {
    [ROLE_ADMIN] = "admin", [ROLE_EVENTS] = "events", [ROLE_INGEST] = "ingest",
    [ROLE_READ] = "read",   [ROLE_WRITE] = "write",   NULL};

struct hashed_token {
    struct bytes digest;
    unsigned roles;
};

struct access {
    pthread_mutex_t mutex;
    struct arena arena;
    struct hashed_token *tokens;
    size_t token_count;
    struct strings hosts;
};

static bool fits_in_header(const char *token)
{
    for (const char *at = token; *at; at++) {
        if (*at <= ' ' || *at > '~')
            return false;
    }
    return *token;
}

static enum status read_roles(const struct json *list, unsigned *roles, struct error *err)
{
    for (size_t i = 0; i < json_length(list); i++) {
        const char *name = json_text(json_at(list, i));

        TRY(text_check_word("role", name ? name : "", role_names, err));
        for (unsigned role = 0; role_names[role]; role++) {
            if (text_equal(name, role_names[role]))
                *roles |= 1U << role;
        }
    }
    return *roles ? STATUS_OK : error_set(err, STATUS_INVALID, "roles needs a list, such as [events, read]");
}

enum status access_add_grant(struct arena *arena, struct access_rules *rules, const struct json *entry,
                             struct error *err)
{
    struct grant grant = {json_get_text(entry, "token"), 0};
    bool known = json_kind(entry) == JSON_OBJECT;

    /* The message does not name an unknown key, since that could be a misplaced token. */
    for (struct json_member member = {0}; json_next(entry, &member);)
        known &= text_equal(member.key, "token") || text_equal(member.key, "roles");
    if (!known)
        return error_set(err, STATUS_INVALID, "it must have the keys token and roles, and no others");
    if (!grant.token || !fits_in_header(grant.token))
        return error_set(err, STATUS_INVALID, "token needs visible ASCII characters, and no spaces");
    TRY(read_roles(json_get(entry, "roles"), &grant.roles, err));
    *ARENA_PUSH(arena, rules->grants, rules->grant_count) = grant;
    return STATUS_OK;
}

struct access *access_new(void)
{
    struct access *access = memory_zeroed(sizeof *access);

    pthread_mutex_init(&access->mutex, NULL);
    return access;
}

void access_free(struct access *access)
{
    arena_release(&access->arena);
    free(access);
}

void access_set(struct access *access, const struct access_rules *rules)
{
    struct arena *arena = &access->arena;

    pthread_mutex_lock(&access->mutex);
    arena_release(arena);
    access->token_count = rules->grant_count;
    access->tokens = ARENA_ARRAY(arena, struct hashed_token, rules->grant_count);
    for (size_t i = 0; i < rules->grant_count; i++)
        access->tokens[i] = (struct hashed_token){digest_sha256(arena, bytes_of_text(rules->grants[i].token)),
                                                  rules->grants[i].roles};
    access->hosts = (struct strings){0};
    strings_add(arena, &access->hosts, "localhost");
    for (size_t i = 0; i < rules->hosts.count; i++)
        strings_add(arena, &access->hosts, arena_strdup(arena, rules->hosts.items[i]));
    pthread_mutex_unlock(&access->mutex);
}

/* Absent for a request with no bearer token. */
static struct bytes digest_of_token(struct request *request)
{
    static const char scheme[] = "Bearer ";
    const char *header = request_header(request, "Authorization");

    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return bytes_of(NULL, 0);
    return digest_sha256(&request->arena, text_trim(bytes_of_text(header + strlen(scheme))));
}

/* Every hash is compared in full, so the time tells nothing of a token, not even its length. */
static unsigned roles_of(const struct access *access, struct bytes digest)
{
    unsigned roles = 0;

    for (size_t i = 0; digest.data && i < access->token_count; i++)
        roles |= access->tokens[i].roles *
                 (gnutls_memcmp(access->tokens[i].digest.data, digest.data, digest.size) == 0);
    return roles;
}

static bool includes(unsigned roles, enum role role)
{
    return roles & (1U << role | 1U << ROLE_ADMIN);
}

static enum status check_roles(struct request *request, bool sent, unsigned roles, enum role role,
                               struct error *err)
{
    if (role == ROLE_UPSTREAM)
        return STATUS_OK;
    if (!roles) {
        if (sent) {
            reply_header(request, "WWW-Authenticate", "Bearer error=\"invalid_token\"");
            error_set(err, STATUS_INVALID, "the token is none of auth.tokens");
        } else {
            reply_header(request, "WWW-Authenticate", "Bearer");
            error_set(err, STATUS_INVALID, "a token is needed; send it as Authorization: Bearer TOKEN");
        }
        return request_refuse(request, 401, "Unauthorized", err);
    }
    if (role == ROLE_ANY || includes(roles, role))
        return STATUS_OK;
    error_set(err, STATUS_INVALID, "this route needs a token with the role %s", role_names[role]);
    return request_refuse(request, 403, "Forbidden", err);
}

/* Guards against DNS rebinding: whoever owns a host name can point it at this server, and their web page then
 * has the same origin. That cannot be done with an IP address, so every address is accepted. */
static bool is_own_host(const struct access *access, struct arena *arena, const char *host)
{
    bool bracketed = *host == '[';
    const char *name =
        arena_strndup(arena, host + bracketed, strcspn(host + bracketed, bracketed ? "]" : ":"));
    bool own = inet_pton(bracketed ? AF_INET6 : AF_INET, name, &(struct in6_addr){0}) == 1;

    for (size_t i = 0; i < access->hosts.count; i++)
        own |= strcasecmp(name, access->hosts.items[i]) == 0;
    return own;
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *authority = strstr(origin, "://");

    return host && authority && strcasecmp(authority + strlen("://"), host) == 0;
}

static enum status check_site(const struct access *access, struct request *request, struct error *err)
{
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");

    if (host && !is_own_host(access, &request->arena, host))
        error_set(err, STATUS_INVALID,
                  "without tokens Sinter answers only under an address or localhost; add the host name to "
                  "auth.allowed-hosts, or set auth.tokens");
    else if (origin && !is_same_origin(origin, host))
        error_set(err, STATUS_INVALID, "without tokens Sinter answers no web page of another origin");
    else
        return STATUS_OK;
    return request_refuse(request, 403, "Forbidden", err);
}

enum status access_check(struct access *access, struct request *request, enum role role, struct error *err)
{
    if (role == ROLE_NONE)
        return STATUS_OK;
    struct bytes digest = digest_of_token(request);
    enum status status;

    pthread_mutex_lock(&access->mutex);
    if (access->token_count > 0)
        status = check_roles(request, digest.data != NULL, roles_of(access, digest), role, err);
    else
        status = check_site(access, request, err);
    pthread_mutex_unlock(&access->mutex);
    return status;
}

bool access_has_role(struct access *access, struct request *request, enum role role)
{
    struct bytes digest = digest_of_token(request);

    pthread_mutex_lock(&access->mutex);
    bool has_role = access->token_count == 0 || includes(roles_of(access, digest), role);
    pthread_mutex_unlock(&access->mutex);
    return has_role;
}
