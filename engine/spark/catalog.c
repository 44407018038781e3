#include "engine/spark/catalog.h"

#include "base/aws/partition.h"
#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "base/url.h"
#include "catalog-client/sql/postgres_session.h"

#include <stdlib.h>
#include <strings.h>

#define OVERRIDE_PREFIX "spark."

struct renaming {
    const char *from, *to;
};

/* Sinter and Java spell these properties alike. A key that ends in a dot stands for all that begin with it.
 */
static const char *const storage_keys[] = {"s3.", "client.", "http-client.", "warehouse", NULL};
static const char *const rest_keys[] = {"uri",
                                        "prefix",
                                        "header.",
                                        "rest.",
                                        "token",
                                        "scope",
                                        "credential",
                                        "audience",
                                        "resource",
                                        "oauth2-server-uri",
                                        "namespace-separator",
                                        NULL};

static const struct renaming storage_names[] = {
    {"s3.region", "client.region"},
    {"s3.role-arn", "client.assume-role.arn"},
    {"client.role-arn", "client.assume-role.arn"},
    {"s3.role-session-name", "client.assume-role.session-name"},
    {"client.role-session-name", "client.assume-role.session-name"},
    {"s3.sse-kms-key-id", "s3.sse.key"},
    {"s3.proxy-uri", "http-client.proxy-endpoint"},
    {0},
};

static const struct renaming rest_names[] = {
    {"auth.basic.username", "rest.auth.basic.username"},
    {"auth.basic.password", "rest.auth.basic.password"},
    {"auth.oauth2.token_url", "oauth2-server-uri"},
    {"auth.oauth2.scope", "scope"},
    {"client.access-key-id", "rest.access-key-id"},
    {"client.secret-access-key", "rest.secret-access-key"},
    {"client.session-token", "rest.session-token"},
    {0},
};

/* From libpq's names to the JDBC driver's. */
static const struct renaming postgres_names[] = {
    {"user", "jdbc.user"},       {"password", "jdbc.password"},       {"options", "jdbc.options"},
    {"sslmode", "jdbc.sslmode"}, {"sslrootcert", "jdbc.sslrootcert"}, {"sslcert", "jdbc.sslcert"},
    {"sslkey", "jdbc.sslkey"},   {"sslpassword", "jdbc.sslpassword"}, {0},
};

static const char *text_of(const struct json *properties, const char *key)
{
    const char *text = json_get_text(properties, key);

    return text && *text ? text : NULL;
}

static bool is_on(const struct json *properties, const char *key)
{
    struct error ignored;
    bool on = false;

    return text_of(properties, key) &&
           units_parse_bool(text_of(properties, key), &on, &ignored) == STATUS_OK && on;
}

static void put_unless_set(struct json *java, const char *key, const char *value)
{
    if (value && !text_of(java, key))
        json_put_text(java, key, value);
}

static bool key_matches(const char *key, const char *listed)
{
    return text_ends_with(listed, ".") ? text_starts_with(key, listed) : text_equal(key, listed);
}

static void copy(struct json *java, const struct json *properties, const char *const *keys)
{
    for (; *keys; keys++) {
        for (struct json_member member = {0}; json_next(properties, &member);) {
            if (key_matches(member.key, *keys))
                put_unless_set(java, member.key, text_of(properties, member.key));
        }
    }
}

static void rename_into(struct json *java, const struct json *properties, const struct renaming *names)
{
    for (; names->from; names++)
        put_unless_set(java, names->to, text_of(properties, names->from));
}

static void add_encryption(struct arena *arena, struct json *java)
{
    static const struct renaming kinds[] = {
        {"AES256", "s3"}, {"aws:kms", "kms"}, {"aws:kms:dsse", "dsse-kms"}};

    put_unless_set(java, "s3.sse.type", text_of(java, "s3.server-side-encryption"));
    put_unless_set(java, "s3.sse.type", text_of(java, "s3.sse-kms-key-id") ? "kms" : NULL);
    for (size_t i = 0; i < COUNT_OF(kinds) && text_of(java, "s3.sse.type"); i++) {
        if (strcasecmp(text_of(java, "s3.sse.type"), kinds[i].from) == 0)
            json_put_text(java, "s3.sse.type", kinds[i].to);
    }
    const char *key = text_of(java, "s3.sse.key"), *type = text_of(java, "s3.sse.type");

    /* Java wants a customer's key together with its MD5. */
    if (key && type && strcasecmp(type, "custom") == 0)
        put_unless_set(java, "s3.sse.md5",
                       digest_base64(arena, digest_md5(arena, digest_from_base64(arena, key))));
}

static void add_storage(struct arena *arena, struct json *java, const struct json *properties)
{
    static const struct renaming shared_keys[] = {{"client.access-key-id", "s3.access-key-id"},
                                                  {"client.secret-access-key", "s3.secret-access-key"},
                                                  {"client.session-token", "s3.session-token"},
                                                  {0}};
    const char *endpoint = text_of(properties, "s3.endpoint");

    rename_into(java, properties, storage_names);
    copy(java, properties, storage_keys);
    if (!text_of(properties, "s3.access-key-id"))
        rename_into(java, properties, shared_keys);
    if (endpoint) {
        if (!strstr(endpoint, "://"))
            json_put_text(java, "s3.endpoint", arena_printf(arena, "https://%s", endpoint));
        put_unless_set(java, "s3.path-style-access",
                       is_on(properties, "s3.force-virtual-addressing") ? "false" : "true");
    }
    /* Java has no default region, and would ask the instance's metadata service for one. */
    if (endpoint || text_of(java, "client.assume-role.arn")) {
        put_unless_set(java, "client.region", text_of(java, "client.assume-role.region"));
        put_unless_set(java, "client.region", getenv("AWS_REGION"));
        put_unless_set(java, "client.region", getenv("AWS_DEFAULT_REGION"));
        put_unless_set(java, "client.region",
                       aws_region_for_arn(text_of(java, "client.assume-role.arn"),
                                          endpoint ? NULL : text_of(properties, "rest.signing-region")));
    }
    if (text_of(java, "client.assume-role.arn")) {
        put_unless_set(java, "client.factory", "org.apache.iceberg.aws.AssumeRoleAwsClientFactory");
        put_unless_set(java, "client.assume-role.region", text_of(java, "client.region"));
    }
    if (is_on(properties, "s3.anonymous"))
        put_unless_set(java, "client.credentials-provider",
                       "software.amazon.awssdk.auth.credentials.AnonymousCredentialsProvider");
    add_encryption(arena, java);
}

static void add_rest(struct arena *arena, struct json *java, const struct json *properties)
{
    const char *auth = text_of(properties, "auth.type"), *id = text_of(properties, "auth.oauth2.client_id"),
               *secret = text_of(properties, "auth.oauth2.client_secret");
    bool signs =
        is_on(properties, "rest.sigv4-enabled") || text_equal(text_of(properties, "rest.auth.type"), "sigv4");

    json_put_text(java, "type", "rest");
    if (text_equal(auth, "oauth2") && id && secret)
        json_put_text(java, "credential", arena_printf(arena, "%s:%s", id, secret));
    rename_into(java, properties, rest_names);
    copy(java, properties, rest_keys);
    if (text_equal(auth, "basic") || text_equal(auth, "noop"))
        put_unless_set(java, signs ? "rest.auth.sigv4.delegate-auth-type" : "rest.auth.type",
                       text_equal(auth, "noop") ? "none" : auth);
    if (signs)
        put_unless_set(java, "rest.signing-region", text_of(properties, "client.region"));
}

/* libpq has a list of hosts, and one of ports or a single port for all. */
static enum status add_postgres(struct arena *arena, struct json *java, const struct json *properties,
                                struct error *err)
{
    struct buffer *uri = buffer_in(arena);
    struct postgres_target target;

    TRY(postgres_target_read(arena, properties, &target, err));
    const struct json *options = postgres_target_options(arena, &target);
    const char *database = text_of(options, text_of(options, "dbname") ? "dbname" : "user"), *port = "";
    char *hosts = arena_strdup(arena, text_of(options, "host") ? text_of(options, "host") : "/"),
         *ports = arena_strdup(arena, text_of(options, "port") ? text_of(options, "port") : "");

    for (const char *host; (host = strsep(&hosts, ","));) {
        if (*host == '/' || *host == '@')
            return error_set(
                err, STATUS_UNSUPPORTED,
                "Spark cannot reach PostgreSQL through a Unix socket; give the catalog a JDBC URL "
                "in spark.uri");
        if (ports)
            port = strsep(&ports, ",");
        buffer_add_text(uri, uri->size ? "," : "jdbc:postgresql://");
        buffer_printf(uri, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, *port ? port : "5432");
    }
    buffer_printf(uri, "/%s", url_encode(arena, database ? database : "", ""));
    json_put_text(java, "uri", buffer_text(uri));
    rename_into(java, options, postgres_names);
    return STATUS_OK;
}

static void add_sqlite(struct arena *arena, struct json *java, const char *path, bool embedded)
{
    if (!embedded)
        path = arena_strndup(arena, path, strcspn(path, "?"));
    /* Only in the form of a URI can a path hold a question mark. */
    json_put_text(java, "uri",
                  arena_printf(arena, "jdbc:sqlite:file:%s?mode=rw", url_encode(arena, path, "/")));
    json_put_text(java, "jdbc.busy_timeout", "60000");
}

static enum status add_sql(struct arena *arena, struct json *java, const struct json *properties,
                           bool embedded, struct error *err)
{
    static const char sqlite[] = "sqlite:///";
    const char *uri = json_get_text(properties, "uri");

    json_put_text(java, "type", "jdbc");
    json_put_text(java, "jdbc.init-catalog-tables", "false");
    json_put_text(java, "io-impl", "org.apache.iceberg.io.ResolvingFileIO");
    if (text_starts_with(uri, sqlite))
        add_sqlite(arena, java, uri + strlen(sqlite), embedded);
    else if (!text_of(properties, OVERRIDE_PREFIX "uri"))
        TRY(add_postgres(arena, java, properties, err));
    return STATUS_OK;
}

enum status spark_catalog_properties(struct arena *arena, const struct json *properties, bool embedded,
                                     struct json **java, struct error *err)
{
    *java = json_new_object(arena);
    if (text_starts_with(json_get_text(properties, "uri"), "http"))
        add_rest(arena, *java, properties);
    else
        TRY(add_sql(arena, *java, properties, embedded, err));
    add_storage(arena, *java, properties);
    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (text_starts_with(member.key, OVERRIDE_PREFIX))
            json_put_copy(*java, member.key + strlen(OVERRIDE_PREFIX), member.value);
    }
    return STATUS_OK;
}
