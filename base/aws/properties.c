#include "base/aws/properties.h"

#include "base/aws/partition.h"
#include "base/text.h"
#include "base/units.h"
#include "base/url.h"

/* What STS allows for a role's session. */
enum {
    MIN_SESSION_SECONDS = 900,
    MAX_SESSION_SECONDS = 12 * 3600,
};

static const char *text_of(struct arena *arena, const struct json *properties, const char *group,
                           const char *name)
{
    const char *text = json_get_text(properties, arena_printf(arena, "%s.%s", group, name));

    return text && *text ? text : NULL;
}

/* `java_name` is the same property below client.assume-role, or NULL. */
static const char *first_text(struct arena *arena, const struct json *properties, const char *own,
                              const char *name, const char *java_name)
{
    const char *text = text_of(arena, properties, own, name);

    if (!text)
        text = text_of(arena, properties, "client", name);
    if (!text && java_name)
        text = text_of(arena, properties, "client.assume-role", java_name);
    return text;
}

/* A token belongs to its key, so the three are never taken from different groups. */
static enum status read_keys(struct arena *arena, const struct json *properties, const char *own,
                             struct aws_keys *keys, struct error *err)
{
    bool has_own = text_of(arena, properties, own, "access-key-id") ||
                   text_of(arena, properties, own, "secret-access-key");
    const char *group = has_own ? own : "client";

    *keys = (struct aws_keys){text_of(arena, properties, group, "access-key-id"),
                              text_of(arena, properties, group, "secret-access-key"),
                              text_of(arena, properties, group, "session-token"), 0};
    if (!keys->id != !keys->secret)
        return error_set(err, STATUS_INVALID, "%s.access-key-id and %s.secret-access-key go together", group,
                         group);
    return STATUS_OK;
}

static enum status read_role_parameters(struct arena *arena, const struct json *properties,
                                        const char **parameters, struct error *err)
{
    static const char tag_prefix[] = "client.assume-role.tags.";
    const char *duration = text_of(arena, properties, "client.assume-role", "timeout-sec");
    struct buffer *form = buffer_in(arena);
    int tags = 0;

    if (duration) {
        int64_t seconds;

        TRY_IN(units_parse_count(duration, MIN_SESSION_SECONDS, MAX_SESSION_SECONDS, &seconds, err),
               "client.assume-role.timeout-sec");
        url_add_parameter(form, "DurationSeconds", arena_printf(arena, "%lld", (long long)seconds));
    }
    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (!text_starts_with(member.key, tag_prefix) || !json_text(member.value))
            continue;
        tags++;
        url_add_parameter(form, arena_printf(arena, "Tags.member.%d.Key", tags),
                          member.key + strlen(tag_prefix));
        url_add_parameter(form, arena_printf(arena, "Tags.member.%d.Value", tags), json_text(member.value));
    }
    *parameters = form->size > 0 ? buffer_text(form) : NULL;
    return STATUS_OK;
}

enum status aws_options_read(struct arena *arena, const struct json *properties, const char *own,
                             struct aws_options *options, struct error *err)
{
    *options = (struct aws_options){
        .profile = first_text(arena, properties, own, "profile-name", NULL),
        .role_arn = first_text(arena, properties, own, "role-arn", "arn"),
        .role_session_name = first_text(arena, properties, own, "role-session-name", "session-name"),
        .role_external_id = text_of(arena, properties, "client.assume-role", "external-id"),
        .region = text_of(arena, properties, "client.assume-role", "region"),
        .sts_endpoint = text_of(arena, properties, "client", "sts-endpoint"),
    };
    if (options->region && !aws_is_region(options->region))
        return error_set(err, STATUS_INVALID, "client.assume-role.region must be a name such as eu-west-1");
    TRY(read_keys(arena, properties, own, &options->keys, err));
    if (!options->role_arn)
        return STATUS_OK;
    return read_role_parameters(arena, properties, &options->role_parameters, err);
}
