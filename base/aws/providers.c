/* Each provider leaves the keys empty where it is not set up. One that is set up and fails ends the search,
 * so that a fault never makes Sinter act under another identity. */
#include "base/aws/providers.h"

#include "base/aws/partition.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "base/xml.h"

#include <strings.h>

enum {
    MAX_PROFILE_LINKS = 8,
    STS_TIMEOUT_MS = 20 * SECOND_MS,
    AGENT_CONNECT_TIMEOUT_MS = 2 * SECOND_MS,
    AGENT_TIMEOUT_MS = 5 * SECOND_MS,
    AGENT_JSON_DEPTH = 8,
};

struct search {
    struct arena *arena;
    const struct aws_options *options;
    struct cancel *cancel;
    struct aws_keys *keys;
};

struct role {
    const char *arn;
    const char *session_name;
    const char *external_id;
    const char *token_file; /* of a web identity; otherwise the keys found so far sign the request */
    const char *parameters; /* see aws_options */
};

static enum status read_token(struct arena *arena, const char *path, const char **token, struct error *err)
{
    struct bytes content;

    TRY(files_read(arena, path, MIB, &content, err));
    content = text_trim(content);
    *token = arena_strndup(arena, content.data, content.size);
    return STATUS_OK;
}

static enum status take_keys(struct search *search, struct aws_keys keys, const char *expiry,
                             struct error *err)
{
    int64_t micros = 0;

    if (!keys.id || !keys.secret || (expiry && !calendar_parse_timestamp(expiry, &micros)))
        return error_set(err, STATUS_UNAVAILABLE, "the reply has no usable keys");
    keys.expires_ms = micros / 1000;
    *search->keys = keys;
    return STATUS_OK;
}

static enum status read_sts_reply(struct search *search, const struct http_reply *reply, struct error *err)
{
    const struct xml *root;
    enum status parsed = xml_parse(search->arena, reply->body, &root, err);

    if (reply->code != 200) {
        /* Only the code: the message may quote the token. */
        const char *code = xml_child_text(xml_child(root, "Error"), "Code");

        return error_set(err, STATUS_UNAVAILABLE, "STS answered %d %.64s", reply->code, code ? code : "");
    }
    TRY(parsed);

    const struct xml *result = xml_child(root, "AssumeRoleResult");
    const struct xml *given =
        xml_child(result ? result : xml_child(root, "AssumeRoleWithWebIdentityResult"), "Credentials");
    struct aws_keys keys = {xml_child_text(given, "AccessKeyId"), xml_child_text(given, "SecretAccessKey"),
                            xml_child_text(given, "SessionToken"), 0};
    return take_keys(search, keys, xml_child_text(given, "Expiration"), err);
}

static const char *sts_url(struct arena *arena, const struct aws_options *options, const char *region)
{
    const char *url = options->sts_endpoint;

    if (!url)
        url = aws_environment("AWS_ENDPOINT_URL_STS");
    if (!url)
        url = aws_environment("AWS_ENDPOINT_URL");
    return url ? url : aws_service_url(arena, "sts", region);
}

static enum status assume_role(struct search *search, struct role role, struct error *err)
{
    struct arena *arena = search->arena;
    const struct aws_options *options = search->options;
    const char *region = options->region ? options->region : aws_default_region(arena, options->profile);
    struct sigv4_scope scope = {aws_region_for_arn(role.arn, region), "sts"};
    struct http_call call = {.method = "POST",
                             .url = sts_url(arena, options, scope.region),
                             .cancel = search->cancel,
                             .deadline_ms = clock_now_ms() + STS_TIMEOUT_MS,
                             .ca_file =
                                 options->ca_file ? options->ca_file : aws_environment("AWS_CA_BUNDLE")};
    struct buffer *form = buffer_in(arena);
    struct http_reply reply;
    const char *token;

    url_add_parameter(form, "Action", role.token_file ? "AssumeRoleWithWebIdentity" : "AssumeRole");
    url_add_parameter(form, "Version", "2011-06-15");
    url_add_parameter(form, "RoleArn", role.arn);
    url_add_parameter(form, "RoleSessionName", role.session_name ? role.session_name : "sinter");
    if (role.token_file) {
        TRY(read_token(arena, role.token_file, &token, err));
        url_add_parameter(form, "WebIdentityToken", token);
    } else if (role.external_id) {
        url_add_parameter(form, "ExternalId", role.external_id);
    }
    if (role.parameters)
        buffer_printf(form, "&%s", role.parameters);
    call.body = buffer_bytes(form);
    http_add_header(arena, &call, "Content-Type", "application/x-www-form-urlencoded");
    if (!role.token_file)
        TRY(sigv4_sign(arena, &call, search->keys, scope, clock_now_ms(), err));
    TRY_IN(http_send(arena, &call, &reply, err), "cannot assume the role %s", role.arn);
    TRY_IN(read_sts_reply(search, &reply, err), "cannot assume the role %s", role.arn);
    return STATUS_OK;
}

static enum status from_environment(struct search *search, struct error *err)
{
    struct aws_keys keys = {aws_environment("AWS_ACCESS_KEY_ID"), aws_environment("AWS_SECRET_ACCESS_KEY"),
                            aws_environment("AWS_SESSION_TOKEN"), 0};

    if (keys.id && !keys.secret)
        return error_set(err, STATUS_UNAVAILABLE, "AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY");
    *search->keys = keys;
    return STATUS_OK;
}

static enum status from_web_identity(struct search *search, struct error *err)
{
    struct role role = {.arn = aws_environment("AWS_ROLE_ARN"),
                        .session_name = aws_environment("AWS_ROLE_SESSION_NAME"),
                        .token_file = aws_environment("AWS_WEB_IDENTITY_TOKEN_FILE")};

    return role.arn && role.token_file ? assume_role(search, role, err) : STATUS_OK;
}

/* A profile may hold only settings such as a region, and leave the keys to the container or the instance. */
static bool names_identity(struct arena *arena, const char *profile)
{
    static const char *const settings[] = {"aws_access_key_id",  "aws_secret_access_key", "role_arn",
                                           "credential_process", "sso_session",           "sso_start_url",
                                           "sso_account_id",     "login_session"};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (aws_profile_setting(arena, profile, settings[i]))
            return true;
    }
    return false;
}

static enum status from_named_profile(struct search *search, const char *profile, int links,
                                      struct error *err)
{
    struct arena *arena = search->arena;
    const char *source = aws_profile_setting(arena, profile, "source_profile");
    struct role role = {.arn = aws_profile_setting(arena, profile, "role_arn"),
                        .session_name = aws_profile_setting(arena, profile, "role_session_name"),
                        .external_id = aws_profile_setting(arena, profile, "external_id"),
                        .token_file = aws_profile_setting(arena, profile, "web_identity_token_file")};
    struct aws_keys keys = {aws_profile_setting(arena, profile, "aws_access_key_id"),
                            aws_profile_setting(arena, profile, "aws_secret_access_key"),
                            aws_profile_setting(arena, profile, "aws_session_token"), 0};
    bool has_keys = keys.id && keys.secret;
    bool may_follow_source = source && links < MAX_PROFILE_LINKS;

    /* A profile that is another's source lends its own keys, if it has any. */
    if (has_keys && (!role.arn || links > 0)) {
        *search->keys = keys;
        return STATUS_OK;
    }
    if (role.arn && (role.token_file || may_follow_source)) {
        if (!role.token_file)
            TRY(from_named_profile(search, source, links + 1, err));
        return assume_role(search, role, err);
    }
    if (profile && !aws_profile_exists(arena, profile))
        return error_set(err, STATUS_UNAVAILABLE,
                         "the AWS profile '%s' is in neither the credentials file nor the config file",
                         profile);
    if (links > 0 || names_identity(arena, profile))
        return error_set(err, STATUS_UNAVAILABLE,
                         "the AWS profile '%s' needs keys, or a role_arn with a source_profile or a "
                         "web_identity_token_file",
                         profile ? profile : "default");
    return STATUS_OK;
}

static enum status from_profile(struct search *search, struct error *err)
{
    const char *profile = search->options->profile;

    return from_named_profile(search, profile ? profile : aws_environment("AWS_PROFILE"), 0, err);
}

/* A request to an agent on this machine or its link, which no proxy could reach. */
static enum status ask_agent(struct search *search, struct http_call call, const char **text,
                             struct error *err)
{
    struct http_reply reply;

    call.proxy = "";
    call.cancel = search->cancel;
    call.connect_timeout_ms = AGENT_CONNECT_TIMEOUT_MS;
    call.deadline_ms = clock_now_ms() + AGENT_TIMEOUT_MS;
    call.max_reply_bytes = MIB;
    TRY(http_send(search->arena, &call, &reply, err));
    if (reply.code != 200)
        return error_set(err, STATUS_UNAVAILABLE, "it answered %d", reply.code);
    reply.body = text_trim(reply.body);
    *text = arena_strndup(search->arena, reply.body.data, reply.body.size);
    return STATUS_OK;
}

static enum status take_agent_keys(struct search *search, struct http_call call, struct error *err)
{
    struct json *given;
    const char *text = "";

    TRY(ask_agent(search, call, &text, err));
    if (json_parse(search->arena, bytes_of_text(text), AGENT_JSON_DEPTH, &given, err) != STATUS_OK)
        given = NULL;

    struct aws_keys keys = {json_get_text(given, "AccessKeyId"), json_get_text(given, "SecretAccessKey"),
                            json_get_text(given, "Token"), 0};
    return take_keys(search, keys, json_get_text(given, "Expiration"), err);
}

/* The token may travel in the clear only to this machine, or to the agents of ECS and EKS. */
static bool is_container_agent(const struct url *url)
{
    return text_equal(url->scheme, "https") || url_host_is_loopback(url) ||
           text_equal(url->host, "169.254.170.2") || text_equal(url->host, "169.254.170.23") ||
           text_equal(url->host, "[fd00:ec2::23]");
}

static enum status from_container(struct search *search, struct error *err)
{
    const char *relative = aws_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *token_file = aws_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = aws_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    struct http_call call = {.url = aws_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI")};
    struct url url;

    if (relative)
        call.url = arena_printf(search->arena, "http://169.254.170.2%s", relative);
    if (!call.url)
        return STATUS_OK;
    TRY_IN(url_parse(search->arena, call.url, &url, err), "the container's credentials URI");
    if (!is_container_agent(&url))
        return error_set(err, STATUS_UNAVAILABLE, "the container's credentials URI needs https for %s",
                         url.host);
    if (token_file)
        TRY(read_token(search->arena, token_file, &token, err));
    if (token)
        http_add_header(search->arena, &call, "Authorization", token);
    TRY_IN(take_agent_keys(search, call, err), "cannot get the container's role");
    return STATUS_OK;
}

/* Version 2 of the instance metadata service. */
static enum status ask_instance(struct search *search, const char *endpoint, struct error *err)
{
    struct arena *arena = search->arena;
    const char *base = arena_printf(arena, "%s%slatest", endpoint, text_ends_with(endpoint, "/") ? "" : "/");
    struct http_call session = {.method = "PUT", .url = arena_printf(arena, "%s/api/token", base)};
    struct http_call call = {.url = arena_printf(arena, "%s/meta-data/iam/security-credentials/", base)};
    const char *token = "", *role = "";

    http_add_header(arena, &session, "X-aws-ec2-metadata-token-ttl-seconds", "300");
    TRY(ask_agent(search, session, &token, err));
    http_add_header(arena, &call, "X-aws-ec2-metadata-token", token);
    TRY(ask_agent(search, call, &role, err));
    call.url = arena_printf(arena, "%s%s", call.url, url_encode(arena, role, "+=,@"));
    return take_agent_keys(search, call, err);
}

static enum status from_instance(struct search *search, struct error *err)
{
    const char *disabled = aws_environment("AWS_EC2_METADATA_DISABLED");
    const char *endpoint = aws_environment("AWS_EC2_METADATA_SERVICE_ENDPOINT");

    if (disabled && strcasecmp(disabled, "true") == 0)
        return STATUS_OK;
    TRY_IN(ask_instance(search, endpoint ? endpoint : "http://169.254.169.254", err),
           "no AWS credentials are set, and the instance's role cannot be had");
    return STATUS_OK;
}

static enum status find_own_keys(struct search *search, struct error *err)
{
    static const struct {
        enum status (*find)(struct search *, struct error *);
        bool yields_to_profile; /* one that the options name */
    } chain[] = {
        {from_environment, true}, {from_web_identity, true}, {from_profile, false},
        {from_container, false},  {from_instance, false},
    };
    const struct aws_options *options = search->options;

    if (options->renew)
        return options->renew(options->renew_context, search->arena, search->cancel, search->keys, err);
    *search->keys = options->keys;
    for (size_t i = 0; i < COUNT_OF(chain) && !search->keys->id; i++) {
        if (!options->profile || !chain[i].yields_to_profile)
            TRY(chain[i].find(search, err));
    }
    return STATUS_OK;
}

enum status aws_find_keys(struct arena *arena, const struct aws_options *options, struct cancel *cancel,
                          struct aws_keys *keys, struct error *err)
{
    struct search search = {arena, options, cancel, keys};
    struct role role = {options->role_arn, options->role_session_name, options->role_external_id, NULL,
                        options->role_parameters};

    *keys = (struct aws_keys){0};
    enum status status = find_own_keys(&search, err);
    if (status == STATUS_OK && !(keys->id && keys->secret))
        status = error_set(err, STATUS_UNAVAILABLE,
                           "no AWS credentials were found; set an access key in the configuration or the "
                           "environment, or give Sinter a role");
    if (status == STATUS_OK && role.arn)
        status = assume_role(&search, role, err);
    if (status == STATUS_OK || status == STATUS_CANCELLED)
        return status;
    /* A missing token file must not pass for a missing data file. */
    return err->status = STATUS_UNAVAILABLE;
}
