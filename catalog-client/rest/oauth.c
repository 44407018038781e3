#include "catalog-client/rest/oauth.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/headers.h"

#include <stdlib.h>

#define MAX_MARGIN_MS (5 * MINUTE_MS)
#define MAX_LIFETIME_SECONDS (365 * DAY_MS / SECOND_MS)

enum {
    REPLY_JSON_DEPTH = 8
};

struct oauth {
    const struct json *properties;
    const char *url;
    const char *form;
    const char *authorization; /* NULL where the form has the secret */
    pthread_mutex_t mutex;     /* for the members below */
    char *token;
    int64_t renew_ms, expires_ms;
    int fetching; /* requests for a token that are under way */
};

static void release(void *oauth)
{
    free(((struct oauth *)oauth)->token);
}

static void add_optional(struct buffer *form, const char *name, const char *value)
{
    if (value)
        url_add_parameter(form, name, value);
}

/* `credential` is "id:secret", or a secret alone. */
static void read_credential(struct arena *arena, struct oauth *oauth, struct buffer *form)
{
    const struct json *properties = oauth->properties;
    const char *credential = json_get_text(properties, "credential"), *colon = strchr(credential, ':');
    const char *uri = json_get_text(properties, "uri"), *scope = json_get_text(properties, "scope");

    if (colon)
        url_add_parameter(form, "client_id", arena_strndup(arena, credential, (size_t)(colon - credential)));
    url_add_parameter(form, "client_secret", colon ? colon + 1 : credential);
    url_add_parameter(form, "scope", scope ? scope : "catalog");
    oauth->url = json_get_text(properties, "oauth2-server-uri");
    if (!oauth->url)
        oauth->url = arena_printf(arena, "%s%sv1/oauth/tokens", uri, text_ends_with(uri, "/") ? "" : "/");
}

static enum status read_auth_section(struct arena *arena, struct oauth *oauth, struct buffer *form,
                                     struct error *err)
{
    const char *id = json_get_text(oauth->properties, "auth.oauth2.client_id"),
               *secret = json_get_text(oauth->properties, "auth.oauth2.client_secret");

    oauth->url = json_get_text(oauth->properties, "auth.oauth2.token_url");
    if (!id || !secret || !oauth->url)
        return error_set(err, STATUS_INVALID,
                         "auth.type oauth2 needs client_id, client_secret and token_url under auth.oauth2");
    oauth->authorization = rest_basic_authorization(arena, id, secret);
    add_optional(form, "scope", json_get_text(oauth->properties, "auth.oauth2.scope"));
    return STATUS_OK;
}

enum status oauth_new(struct arena *arena, const struct json *properties, struct oauth **out,
                      struct error *err)
{
    struct oauth *oauth = *out = ARENA_NEW(arena, struct oauth);
    struct buffer *form = buffer_in(arena);

    *oauth = (struct oauth){.properties = properties, .mutex = PTHREAD_MUTEX_INITIALIZER};
    arena_defer(arena, release, oauth);
    url_add_parameter(form, "grant_type", "client_credentials");
    if (text_equal(json_get_text(properties, "auth.type"), "oauth2"))
        TRY(read_auth_section(arena, oauth, form, err));
    else
        read_credential(arena, oauth, form);
    add_optional(form, "audience", json_get_text(properties, "audience"));
    add_optional(form, "resource", json_get_text(properties, "resource"));
    oauth->form = buffer_text(form);
    TRY_IN(url_parse(arena, oauth->url, &(struct url){0}, err), "the OAuth2 server");
    return STATUS_OK;
}

/* The server's own words may quote the request, so only a code of the standard is passed on. */
static enum status refused(const struct http_reply *reply, const struct json *body, struct error *err)
{
    static const char *const codes[] = {"invalid_request",     "invalid_client",         "invalid_grant",
                                        "unauthorized_client", "unsupported_grant_type", "invalid_scope"};
    const char *code = "no token";

    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (text_equal(json_get_text(body, "error"), codes[i]))
            code = codes[i];
    }
    return error_set(err, STATUS_UNAVAILABLE, "the server answered %d with %s%s", reply->code, code,
                     reply->code < 500 ? "; check credential, scope and oauth2-server-uri" : "");
}

/* Leaves *lifetime_ms alone where the server does not tell. */
static enum status fetch_token(const struct oauth *oauth, struct arena *arena, const struct http_call *like,
                               const char **token, int64_t *lifetime_ms, bool *unreachable, struct error *err)
{
    struct http_call call = {.method = "POST",
                             .url = oauth->url,
                             .body = bytes_of_text(oauth->form),
                             .max_reply_bytes = MIB,
                             .deadline_ms = like->deadline_ms,
                             .connect_timeout_ms = like->connect_timeout_ms,
                             .ca_file = like->ca_file};
    struct http_reply reply;
    struct json *body = NULL;
    int64_t seconds = 0;

    http_add_header(arena, &call, "Content-Type", "application/x-www-form-urlencoded");
    if (oauth->authorization)
        http_add_header(arena, &call, "Authorization", oauth->authorization);
    rest_add_headers(arena, oauth->properties, &call);

    enum status status = http_send(arena, &call, &reply, err);
    *unreachable = status == STATUS_UNAVAILABLE || reply.code >= 500 || reply.code == 429;
    TRY(status);
    if (json_parse(arena, reply.body, REPLY_JSON_DEPTH, &body, err) != STATUS_OK)
        return refused(&reply, NULL, err);
    *token = json_get_text(body, "access_token");
    if (reply.code != 200 || !*token || !**token)
        return refused(&reply, body, err);

    const char *lifetime = json_scalar_text(json_get(body, "expires_in"));
    if (lifetime && text_to_int64(lifetime, &seconds) && seconds > 0)
        *lifetime_ms = MIN(seconds, MAX_LIFETIME_SECONDS) * SECOND_MS;
    return STATUS_OK;
}

enum status oauth_token(struct oauth *oauth, struct arena *arena, const struct http_call *like,
                        const char **token, bool *unreachable, struct error *err)
{
    int64_t now_ms = clock_now_ms(), lifetime_ms = NEVER;
    const char *fresh = NULL;

    pthread_mutex_lock(&oauth->mutex);
    bool is_valid = oauth->token && now_ms < oauth->expires_ms;
    bool is_first_to_renew = now_ms >= oauth->renew_ms && oauth->fetching == 0;
    bool must_fetch = !is_valid || is_first_to_renew;

    *token = is_valid ? arena_strdup(arena, oauth->token) : NULL;
    if (must_fetch)
        oauth->fetching++;
    pthread_mutex_unlock(&oauth->mutex);
    if (!must_fetch)
        return STATUS_OK;

    enum status status = fetch_token(oauth, arena, like, &fresh, &lifetime_ms, unreachable, err);

    pthread_mutex_lock(&oauth->mutex);
    oauth->fetching--;
    if (status == STATUS_OK) {
        *token = fresh;
        memory_replace_text(&oauth->token, fresh);
        oauth->expires_ms = clock_after(now_ms, lifetime_ms);
        oauth->renew_ms = oauth->expires_ms - MIN(lifetime_ms / 5, MAX_MARGIN_MS);
    } else if (*token) { /* the old one serves on, and half its remaining time passes before the next try */
        oauth->renew_ms = now_ms + (oauth->expires_ms - now_ms) / 2;
    }
    pthread_mutex_unlock(&oauth->mutex);
    return *token ? STATUS_OK : error_recast(err, STATUS_UNAVAILABLE, "cannot get an OAuth2 token");
}

void oauth_forget(struct oauth *oauth, const char *token)
{
    pthread_mutex_lock(&oauth->mutex);
    if (text_equal(oauth->token, token))
        memory_replace_text(&oauth->token, NULL);
    pthread_mutex_unlock(&oauth->mutex);
}
