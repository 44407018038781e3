#include "tables/catalog_secrets.h"

#include "base/text.h"
#include "base/url.h"

#include <strings.h>

static const char *const secret_words[] = {"secret", "password", "credential",       "token",
                                           "key",    "header.",  "connection-string"};

static bool has_secret_word(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(secret_words); i++) {
        if (strcasestr(text, secret_words[i]))
            return true;
    }
    return false;
}

/* A URI can carry a password before its host, or among its options. */
bool catalog_property_is_secret(const char *key, const char *value)
{
    if (has_secret_word(key))
        return true;
    if (!value)
        return false;
    const char *options = strchr(value, '?'), *scheme_end = strstr(value, "://");

    if (options && has_secret_word(options))
        return true;
    if (scheme_end) {
        const char *authority = scheme_end + strlen("://");

        return *authority != '/' && strchr(authority, '@');
    }
    /* An address may come without a scheme, as in user:password@host. In a proxy's, even the user is secret.
     */
    if (!strchr(value, '@'))
        return false;
    return strcasestr(key, "proxy") || strcspn(value, ":") < strcspn(value, "@");
}

/* Whether the key is there, as it is or in sections such as auth: {basic: {password: …}}. A section that is
 * null stands for all its keys. */
static bool mentions(const struct json *section, const char *key)
{
    for (struct json_member member = {0}; json_next(section, &member);) {
        if (!text_starts_with(key, member.key))
            continue;
        const char *rest = key + strlen(member.key);

        if (*rest == '\0')
            return true;
        if (*rest == '.' && (!member.value || mentions(member.value, rest + 1)))
            return true;
    }
    return false;
}

struct json *catalog_secrets_keep(struct arena *arena, const struct json *stored, const struct json *given,
                                  struct strings *kept)
{
    struct json *merged = json_copy(arena, given);

    for (struct json_member member = {0}; json_next(stored, &member);) {
        if (catalog_property_is_secret(member.key, json_text(member.value)) && !mentions(given, member.key)) {
            json_put_copy(merged, member.key, member.value);
            strings_add(arena, kept, member.key);
        }
    }
    return merged;
}

/* By whole words, since "security" has "uri" in it. */
static bool names_a_server(struct arena *arena, const char *key)
{
    static const char *const words[] = {"uri",  "url",      "endpoint", "proxy",
                                        "host", "hostaddr", "port",     "region"};

    for (char *rest = arena_strdup(arena, key); rest;) {
        const char *word = strsep(&rest, ".-_");

        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (strcasecmp(word, words[i]) == 0)
                return true;
        }
    }
    return false;
}

/* For HTTP URLs only the origin counts. In any other kind of URI, the path or an option may choose the
 * server. */
static bool is_same_server(struct arena *arena, const char *before, const char *after)
{
    struct url old_url, new_url;
    struct error err;

    if (text_equal(before, after))
        return true;
    return before && after && url_parse(arena, before, &old_url, &err) == STATUS_OK &&
           url_parse(arena, after, &new_url, &err) == STATUS_OK && text_equal(old_url.origin, new_url.origin);
}

/* A key of `one` for which `other` has another server or none; or NULL. */
static const char *find_other_server(struct arena *arena, const struct json *one, const struct json *other)
{
    for (struct json_member member = {0}; json_next(one, &member);) {
        if (names_a_server(arena, member.key) &&
            !is_same_server(arena, json_text(member.value), json_get_text(other, member.key)))
            return member.key;
    }
    return NULL;
}

/* Any server counts for any secret: a catalog can name the storage that gets the catalog's keys, and the
 * storage gets the credentials that the catalog vends. */
enum status catalog_secrets_check_addresses(struct arena *arena, const struct json *before,
                                            const struct json *after, const struct strings *kept,
                                            struct error *err)
{
    struct buffer *keys = buffer_in(arena);
    const char *changed = find_other_server(arena, before, after);

    if (!changed)
        changed = find_other_server(arena, after, before);
    if (!changed || kept->count == 0)
        return STATUS_OK;
    for (size_t i = 0; i < kept->count; i++)
        buffer_printf(keys, "%s%s", i > 0 ? ", " : "", kept->items[i]);
    return error_set(err, STATUS_INVALID,
                     "%s has changed, and stored secrets are not sent to another server; send each of these "
                     "again, or as null to remove it: %s",
                     changed, buffer_text(keys));
}
