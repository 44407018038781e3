#include "engine/spark/spark.h"

#include "base/text.h"

#include <strings.h>

enum {
    MIN_SECRET_BYTES = 4
};

/* Beginnings of the properties on which spark-submit itself acts. */
static const char *const launch_keys[] = {
    "spark.driver.memory", "spark.driver.extra", "spark.driver.defaultJavaOptions",
    "spark.jars",          "spark.files",        "spark.archives",
    "spark.kerberos.",     "spark.pyspark.",     "spark.yarn.dist.",
};

static const char *const secret_words[] = {"secret", "password", "credential", "token", "key", "header."};

static bool is_launch_key(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(launch_keys); i++) {
        if (text_starts_with(key, launch_keys[i]))
            return true;
    }
    return false;
}

static bool begins_secret_name(const char *text)
{
    static const char *const names[] = {
        "password=", "passwd=", "token=", "key=", "signature=", "credential=", "secret"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strncasecmp(text, names[i], strlen(names[i])) == 0)
            return true;
    }
    return false;
}

/* The first secret within a value, or nothing. It is a URL's password, or follows a name such as
 * `password=` or `-Daws.secretAccessKey=`. */
static struct bytes find_secret(const char *value)
{
    for (const char *at = value; *at; at++) {
        const char *start = NULL, *end = NULL;

        if (text_starts_with(at, "://")) {
            const char *authority = at + strlen("://");

            end = memrchr(authority, '@', strcspn(authority, "/, "));
            if (end)
                start = memchr(authority, ':', (size_t)(end - authority));
        } else if (begins_secret_name(at)) {
            start = at + strcspn(at, "=/,&; ");
            end = *start == '=' ? start + strcspn(start, "&; ") : NULL;
        }
        if (start && end)
            return bytes_of(start + 1, (size_t)(end - start - 1));
    }
    return bytes_of(NULL, 0);
}

enum status spark_master_check(const char *master, struct error *err)
{
    if (!master || !find_secret(master).data)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "spark.master seems to hold a secret, and would be "
                     "on a command line; put the secret in spark.conf");
}

enum status spark_conf_check(const char *key, const struct json *value, struct error *err)
{
    if (!text_starts_with(key, "spark.") || strchr(key, '='))
        return error_set(err, STATUS_INVALID, "%s is not a Spark property, such as spark.executor.memory",
                         key);
    if (!json_text(value))
        return error_set(err, STATUS_INVALID, "%s needs a single value", key);
    if (text_equal(key, "spark.master") || text_equal(key, "spark.submit.deployMode") ||
        text_equal(key, "spark.remote"))
        return error_set(
            err, STATUS_INVALID,
            "%s cannot be set here: the driver runs beside Sinter, and spark.master names the cluster", key);
    if (is_launch_key(key) && find_secret(json_text(value)).data)
        return error_set(err, STATUS_INVALID,
                         "%s seems to hold a secret, and would be on a command line; put it in Spark's "
                         "spark-defaults.conf",
                         key);
    return STATUS_OK;
}

/* --properties-file would keep Spark from reading the site's spark-defaults.conf. */
struct json *spark_command(struct arena *arena, const struct spark_config *config, const char *driver_path)
{
    const char *const fixed[] = {config->submit, "--master", config->master, "--deploy-mode", "client"};
    struct json *command = json_new_array(arena);

    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        json_put_text(command, NULL, fixed[i]);
    for (struct json_member member = {0}; json_next(config->conf, &member);) {
        if (!is_launch_key(member.key))
            continue;
        json_put_text(command, NULL, "--conf");
        json_put_text(command, NULL, arena_printf(arena, "%s=%s", member.key, json_text(member.value)));
    }
    json_put_text(command, NULL, driver_path);
    return command;
}

/* A very short secret is left alone, since it would match ordinary words all over the text. */
static const char *without(struct arena *arena, const char *text, const char *secret)
{
    struct buffer *out = buffer_in(arena);

    if (strlen(secret) < MIN_SECRET_BYTES)
        return text;
    for (const char *found; (found = strstr(text, secret)); text = found + strlen(secret))
        buffer_printf(out, "%.*s***", (int)(found - text), text);
    buffer_add_text(out, text);
    return buffer_text(out);
}

const char *spark_redact(struct arena *arena, const char *text, const struct json *properties)
{
    for (struct json_member member = {0}; json_next(properties, &member);) {
        const char *value = json_text(member.value);
        bool secret = false;

        for (size_t i = 0; i < COUNT_OF(secret_words); i++)
            secret |= strcasestr(member.key, secret_words[i]) != NULL;
        if (!value)
            continue;
        if (secret)
            text = without(arena, text, value);
        /* As in "id:secret" and "Bearer secret". */
        if (secret && strpbrk(value, ": "))
            text = without(arena, text, strpbrk(value, ": ") + 1);
        for (struct bytes found; (found = find_secret(value)).data;
             value = (const char *)found.data + found.size)
            text = without(arena, text, arena_strndup(arena, (const char *)found.data, found.size));
    }
    return text;
}
