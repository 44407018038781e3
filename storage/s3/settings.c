/* The properties of PyIceberg's and of Java's S3 clients. Messages name a property, and never quote one that
 * may be secret. */
#include "storage/s3/client.h"

#include "base/aws/partition.h"
#include "base/aws/properties.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "base/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SSE "x-amz-server-side-encryption"

#define DEFAULT_PART_BYTES (32 * MIB)
#define MIN_PART_BYTES (5 * MIB) /* S3 refuses smaller parts */
#define MAX_PART_BYTES (2 * GIB)

enum {
    CUSTOMER_KEY_BYTES = 32,
    DEFAULT_RETRIES = 8,
    MAX_RETRIES = 100,
    DEFAULT_MIN_WAIT_MS = 50,
    DEFAULT_MAX_WAIT_MS = 5 * SECOND_MS,
};

static const char *text_of(const struct json *properties, const char *key)
{
    const char *text = json_get_text(properties, key);

    return text && *text ? text : NULL;
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

/* PyIceberg takes s3.NAME, and else client.NAME. */
static const char *shared_text(const struct json *properties, const char *name)
{
    char own[64], shared[64];

    snprintf(own, sizeof own, "s3.%s", name);
    snprintf(shared, sizeof shared, "client.%s", name);
    return either(text_of(properties, own), text_of(properties, shared));
}

static enum status read_switch(const struct json *properties, const char *key, bool *value, struct error *err)
{
    if (text_of(properties, key))
        TRY_IN(units_parse_bool(text_of(properties, key), value, err), "%s", key);
    return STATUS_OK;
}

static enum status read_count(const struct json *properties, const char *key, int64_t min, int64_t max,
                              int64_t *value, struct error *err)
{
    if (text_of(properties, key))
        TRY_IN(units_parse_count(text_of(properties, key), min, max, value, err), "%s", key);
    return STATUS_OK;
}

static enum status read_seconds(const struct json *properties, const char *key, int64_t *ms,
                                struct error *err)
{
    if (text_of(properties, key))
        TRY_IN(units_parse_duration(text_of(properties, key), SECOND_MS, ms, err), "%s", key);
    return STATUS_OK;
}

static void add_header(struct arena *arena, struct strings *headers, const char *name, const char *value)
{
    if (!value)
        return;
    strings_add(arena, headers, name);
    strings_add(arena, headers, value);
}

static enum status read_customer_key(struct arena *arena, const char *text, struct s3_client *client,
                                     struct error *err)
{
    struct bytes key = digest_from_base64(arena, either(text, ""));
    struct strings *headers = &client->encryption_headers;

    if (key.size != CUSTOMER_KEY_BYTES)
        return error_set(err, STATUS_INVALID, "s3.sse.key must be a 256-bit key in Base64");
    client->encryption = SSE_CUSTOMER;
    add_header(arena, headers, SSE "-customer-algorithm", "AES256");
    add_header(arena, headers, SSE "-customer-key", digest_base64(arena, key));
    add_header(arena, headers, SSE "-customer-key-md5", digest_base64(arena, digest_md5(arena, key)));
    return STATUS_OK;
}

static enum status read_encryption(struct arena *arena, const struct json *properties,
                                   struct s3_client *client, struct error *err)
{
    static const struct {
        const char *java, *s3;
        bool takes_key;
    } kinds[] = {{"s3", "AES256", false}, {"kms", "aws:kms", true}, {"dsse-kms", "aws:kms:dsse", true}};
    const char *type =
        either(text_of(properties, "s3.sse.type"), text_of(properties, "s3.server-side-encryption"));
    const char *kms_key = text_of(properties, "s3.sse-kms-key-id");
    const char *key = either(text_of(properties, "s3.sse.key"), kms_key);

    type = either(type, kms_key ? "kms" : "none");
    if (strcasecmp(type, "none") == 0)
        return STATUS_OK;
    if (strcasecmp(type, "custom") == 0)
        return read_customer_key(arena, key, client, err);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcasecmp(type, kinds[i].java) != 0 && strcasecmp(type, kinds[i].s3) != 0)
            continue;
        client->encryption = SSE_MANAGED;
        add_header(arena, &client->encryption_headers, SSE, kinds[i].s3);
        add_header(arena, &client->encryption_headers, SSE "-aws-kms-key-id",
                   kinds[i].takes_key ? key : NULL);
        return STATUS_OK;
    }
    return error_set(err, STATUS_INVALID, "s3.sse.type must be none, s3, kms, dsse-kms or custom");
}

static void read_object_headers(struct arena *arena, const struct json *properties, struct strings *headers)
{
    static const char tag_prefix[] = "s3.write.tags.";
    struct buffer *tags = buffer_in(arena);

    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (text_starts_with(member.key, tag_prefix))
            url_add_parameter(tags, member.key + strlen(tag_prefix), json_text(member.value));
    }
    add_header(arena, headers, "x-amz-tagging", tags->size ? buffer_text(tags) : NULL);
    add_header(arena, headers, "x-amz-acl", text_of(properties, "s3.acl"));
    add_header(arena, headers, "x-amz-storage-class", text_of(properties, "s3.write.storage-class"));
}

static enum status read_deletion(struct arena *arena, const struct json *properties, struct s3_client *client,
                                 struct error *err)
{
    static const char tag_prefix[] = "s3.delete.tags.";

    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (text_starts_with(member.key, tag_prefix))
            add_header(arena, &client->delete_tags, member.key + strlen(tag_prefix), json_text(member.value));
    }
    client->delete_enabled = true;
    return read_switch(properties, "s3.delete-enabled", &client->delete_enabled, err);
}

/* The region decides the domain of S3 and of STS. S3 names a bucket's true region only within one partition,
 * so even a guess must be in the right one. With no region and no endpoint set, the guess is
 * rest.signing-region, else the main region of the role's partition, else us-east-1. */
static const char *find_region(struct arena *arena, const struct json *properties, const char *endpoint)
{
    const char *region =
        either(shared_text(properties, "region"), text_of(properties, "client.assume-role.region"));
    const char *role =
        either(shared_text(properties, "role-arn"), text_of(properties, "client.assume-role.arn"));

    if (!region)
        region = aws_default_region(arena, shared_text(properties, "profile-name"));
    if (region || endpoint)
        return either(region, "us-east-1");
    return aws_region_for_arn(either(role, getenv("AWS_ROLE_ARN")),
                              text_of(properties, "rest.signing-region"));
}

static enum status read_address(struct arena *arena, const struct json *properties, struct s3_client *client,
                                struct error *err)
{
    const char *endpoint = either(getenv("AWS_ENDPOINT_URL_S3"), getenv("AWS_ENDPOINT_URL"));
    bool virtual = false;
    struct url url;

    endpoint = either(text_of(properties, "s3.endpoint"), endpoint);
    if (endpoint && *endpoint) {
        client->endpoint = strstr(endpoint, "://") ? endpoint : arena_printf(arena, "https://%s", endpoint);
        TRY_IN(url_parse(arena, client->endpoint, &url, err), "s3.endpoint");
        client->endpoint = arena_printf(arena, "%s%s", url.origin, url.path);
    }
    client->region = find_region(arena, properties, client->endpoint);
    if (!aws_is_region(client->region))
        return error_set(err, STATUS_INVALID, "s3.region must be a name such as eu-west-1");
    TRY(read_switch(properties, "s3.force-virtual-addressing", &virtual, err));
    client->path_style = client->endpoint && !virtual;
    return read_switch(properties, "s3.path-style-access", &client->path_style, err);
}

enum status s3_settings_read(struct arena *arena, const struct json *properties, struct s3_client *client,
                             struct error *err)
{
    const char *bundle = getenv("AWS_CA_BUNDLE");

    *client = (struct s3_client){
        .ca_file = either(text_of(properties, "s3.ca-file"), bundle && *bundle ? bundle : NULL),
        .proxy = text_of(properties, "s3.proxy-uri"),
        .offers_signing = text_equal(text_of(properties, "s3.remote-signing-enabled"), "true"),
        .retries = DEFAULT_RETRIES,
        .min_wait_ms = DEFAULT_MIN_WAIT_MS,
        .max_wait_ms = DEFAULT_MAX_WAIT_MS,
        .part_bytes = DEFAULT_PART_BYTES,
    };
    read_object_headers(arena, properties, &client->object_headers);
    TRY(read_address(arena, properties, client, err));
    TRY(read_deletion(arena, properties, client, err));
    TRY(read_encryption(arena, properties, client, err));
    TRY(read_seconds(properties, "s3.connect-timeout", &client->connect_timeout_ms, err));
    TRY(read_seconds(properties, "s3.request-timeout", &client->stall_timeout_ms, err));
    TRY(read_count(properties, "s3.retry.num-retries", 0, MAX_RETRIES, &client->retries, err));
    TRY(read_count(properties, "s3.retry.min-wait-ms", 1, HOUR_MS, &client->min_wait_ms, err));
    TRY(read_count(properties, "s3.retry.max-wait-ms", 1, HOUR_MS, &client->max_wait_ms, err));
    return read_count(properties, "s3.multipart.part-size-bytes", MIN_PART_BYTES, MAX_PART_BYTES,
                      &client->part_bytes, err);
}

enum status s3_identity_read(struct arena *arena, const struct json *properties, struct aws_options *options,
                             bool *anonymous, struct error *err)
{
    *anonymous = false;
    TRY(aws_options_read(arena, properties, "s3", options, err));
    TRY(read_count(properties, "s3.session-token-expires-at-ms", 0, INT64_MAX, &options->keys.expires_ms,
                   err));
    return read_switch(properties, "s3.anonymous", anonymous, err);
}
