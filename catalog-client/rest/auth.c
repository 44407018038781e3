#include "catalog-client/rest/auth.h"

#include "base/aws/partition.h"
#include "base/aws/properties.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog-client/rest/headers.h"
#include "catalog-client/rest/oauth.h"

struct rest_auth {
    const char *fixed;      /* an Authorization header, or NULL */
    struct oauth *oauth;    /* or NULL */
    struct aws_source *aws; /* NULL unless requests are signed */
    struct sigv4_scope scope;
};

static const char *either(const struct json *properties, const char *key, const char *other_key)
{
    return json_get_text(properties, json_get(properties, key) ? key : other_key);
}

static void release_source(void *source)
{
    aws_source_free(source);
}

static enum status read_signing(struct arena *arena, const struct json *properties, struct rest_auth *auth,
                                struct error *err)
{
    const char *enabled = json_get_text(properties, "rest.sigv4-enabled"),
               *service = json_get_text(properties, "rest.signing-name");
    bool signs = text_equal(json_get_text(properties, "rest.auth.type"), "sigv4");
    const char *region = either(properties, "rest.signing-region", "client.region");
    struct aws_options options;

    if (enabled)
        TRY_IN(units_parse_bool(enabled, &signs, err), "rest.sigv4-enabled");
    if (!signs)
        return STATUS_OK;
    TRY(aws_options_read(arena, properties, "rest", &options, err));
    if (!region)
        region = options.region ? options.region : aws_default_region(arena, options.profile);
    if (!region || !aws_is_region(region))
        return error_set(err, STATUS_INVALID, "signed requests need rest.signing-region, such as eu-west-1");
    if (!options.region)
        options.region = region;
    auth->scope = (struct sigv4_scope){region, service ? service : "execute-api"};
    auth->aws = aws_source_new(&options);
    arena_defer(arena, release_source, auth->aws);
    return STATUS_OK;
}

static enum status read_password(struct arena *arena, const struct json *properties, struct rest_auth *auth,
                                 struct error *err)
{
    const char *user = json_get_text(properties, "auth.basic.username"),
               *password = json_get_text(properties, "auth.basic.password");

    if (!user || !password)
        return error_set(err, STATUS_INVALID,
                         "auth.type basic needs auth.basic.username and auth.basic.password");
    auth->fixed = rest_basic_authorization(arena, user, password);
    return STATUS_OK;
}

enum status rest_auth_new(struct arena *arena, const struct json *properties, struct rest_auth **out,
                          struct error *err)
{
    static const char *const types[] = {"noop", "basic", "oauth2", "legacyoauth2", NULL};
    const char *type = json_get_text(properties, "auth.type"), *token = json_get_text(properties, "token");
    struct rest_auth *auth = *out = ARENA_NEW(arena, struct rest_auth);

    if (type)
        TRY(text_check_word("auth.type", type, types, err));
    bool is_off = text_equal(type, "noop");
    bool uses_oauth = text_equal(type, "oauth2") || (!is_off && json_get(properties, "credential"));

    if (text_equal(type, "basic"))
        TRY(read_password(arena, properties, auth, err));
    else if (uses_oauth)
        TRY(oauth_new(arena, properties, &auth->oauth, err));
    else if (token && !is_off)
        auth->fixed = arena_printf(arena, "Bearer %s", token);
    return read_signing(arena, properties, auth, err);
}

enum status rest_auth_apply(struct rest_auth *auth, struct arena *arena, const char *token,
                            struct http_call *call, struct rest_credentials *used, bool *unreachable,
                            struct error *err)
{
    struct strings given = call->headers;

    *used = (struct rest_credentials){.authorization = auth->fixed};
    *unreachable = false;
    if (!token && auth->oauth)
        TRY(oauth_token(auth->oauth, arena, call, &token, unreachable, err));
    if (token)
        used->authorization = arena_printf(arena, "Bearer %s", token);
    if (!used->authorization)
        used->authorization = http_header(&given, "Authorization");

    call->headers = rest_without_header(arena, &given, "Authorization");
    /* A signature needs the Authorization header for itself. Iceberg's clients then rename the other. */
    if (used->authorization)
        http_add_header(arena, call, auth->aws ? "Original-Authorization" : "Authorization",
                        used->authorization);
    if (!auth->aws)
        return STATUS_OK;
    TRY(aws_source_keys(auth->aws, arena, NULL, &used->keys, err));
    return sigv4_sign(arena, call, &used->keys, auth->scope, clock_now_ms(), err);
}

bool rest_auth_reject(struct rest_auth *auth, const struct rest_credentials *used, int code)
{
    bool token_refused = auth->oauth && code != 403;

    if (token_refused)
        oauth_forget(auth->oauth, used->authorization + strlen("Bearer "));
    /* AWS answers expired keys with 403. */
    return (auth->aws && aws_source_reject(auth->aws, &used->keys)) || token_refused;
}
