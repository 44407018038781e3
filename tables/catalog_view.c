#include "tables/catalog_view.h"

#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "tables/catalog_secrets.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Raised by a release whose verdicts differ, so that it evaluates every table anew. */
enum {
    EVALUATOR_EDITION = 1
};
enum {
    MAX_NAME_BYTES = 255
};

/* PyIceberg's own keys are accepted, so that its configuration can be pasted in. Those with a dot are
 * open-ended. */
static const char *const known_keys[] = {
    "type",
    "uri",
    "warehouse",
    "manage",
    "exclude",
    "aliases",
    "forward",
    "allowed-locations",
    "table-defaults",
    "table-overrides",
    "credential",
    "token",
    "timeout",
    "scope",
    "audience",
    "resource",
    "auth",
    "ssl",
    "prefix",
    "namespace-separator",
    "rest-page-size",
    "snapshot-loading-mode",
    "oauth2-server-uri",
    "py-io-impl",
    "echo",
    "pool_pre_ping",
    "init_catalog_tables",
    NULL,
};

static bool is_list_key(const char *key)
{
    return text_equal(key, "manage") || text_equal(key, "exclude") || text_equal(key, "aliases") ||
           text_equal(key, "allowed-locations");
}

static bool is_settings_key(const char *key)
{
    return text_equal(key, "table-defaults") || text_equal(key, "table-overrides");
}

/* `ssl: {cabundle: x}` is another way to write `ssl.cabundle: x`. */
static bool is_section_key(const char *key)
{
    return text_equal(key, "ssl") || text_equal(key, "auth");
}

static const char *example_item(const char *list_key)
{
    if (text_equal(list_key, "aliases"))
        return "spark_prod";
    if (text_equal(list_key, "allowed-locations"))
        return "s3://lake/tables";
    return "sales.*";
}

enum status catalog_property_check(const char *key, const struct json *value, struct error *err)
{
    /* A table's setting belongs in table-defaults or table-overrides, and here it would be ignored. */
    bool is_table_setting =
        text_starts_with(key, "self-optimizing.") || text_starts_with(key, "sinter.compaction.");

    if (!strchr(key, '.') || is_table_setting)
        TRY(text_check_word("key", key, known_keys, err));
    if (json_kind(value) == JSON_NULL)
        return STATUS_OK;
    if (is_settings_key(key)) {
        if (json_kind(value) != JSON_OBJECT)
            return error_set(err, STATUS_INVALID, "%s must map settings to values", key);
        for (struct json_member member = {0}; json_next(value, &member);)
            TRY_IN(settings_check(member.key, json_scalar_text(member.value), err), "%s", key);
    } else if (is_list_key(key)) {
        bool texts = json_kind(value) == JSON_ARRAY;

        for (size_t i = 0; i < json_length(value); i++)
            texts &= json_text(json_at(value, i)) != NULL;
        if (!texts)
            return error_set(err, STATUS_INVALID, "%s must be a list of strings, such as [\"%s\"]", key,
                             example_item(key));
    } else if (is_section_key(key)) {
        if (json_kind(value) != JSON_OBJECT)
            return error_set(err, STATUS_INVALID, "%s needs keys and their values", key);
    } else if (!json_scalar_text(value)) {
        return error_set(err, STATUS_INVALID, "%s needs a single value", key);
    }
    return STATUS_OK;
}

static void flatten(struct arena *arena, struct json *to, const char *key, const struct json *value)
{
    if (json_scalar_text(value))
        json_put_text(to, key, json_scalar_text(value));
    for (struct json_member member = {0}; json_next(value, &member);)
        flatten(arena, to, arena_printf(arena, "%s.%s", key, member.key), member.value);
}

/* Reading a number as text prints it into the document, which is not safe while threads share that. So every
 * scalar is made a string here. */
static void copy_as_text(struct arena *arena, struct json *to, const struct json *from)
{
    for (struct json_member member = {0}; json_next(from, &member);) {
        if (is_section_key(member.key))
            flatten(arena, to, member.key, member.value);
        else if (json_kind(member.value) == JSON_OBJECT)
            copy_as_text(arena, json_put_object(to, member.key), member.value);
        else if (json_kind(member.value) == JSON_ARRAY)
            json_put_copy(to, member.key, member.value);
        else if (member.value)
            json_put_text(to, member.key, json_scalar_text(member.value));
    }
}

/* The embedded catalog has the same address wherever its data directory is moved. */
static uint64_t address_of(const struct catalog_view *view)
{
    static const char *const keys[] = {"uri", "warehouse", "prefix"};
    uint64_t hash = 0;

    for (size_t i = 0; view->origin != ORIGIN_EMBEDDED && i < COUNT_OF(keys); i++) {
        const char *value = json_get_text(view->properties, keys[i]);

        hash = hash_bytes(bytes_of_text(value ? value : ""), hash + 1);
    }
    return hash;
}

/* This is stored with each evaluation. A table whose catalog has another hash is evaluated anew. */
static uint64_t hash_of(const struct catalog_view *view)
{
    const struct json *properties = view->properties;
    uint64_t hash = hash_bytes(bytes_of_text(json_get_text(properties, "uri")), EVALUATOR_EDITION);

    hash += view->layers.has_spark;
    /* One REST server can have many catalogs. */
    if (view->origin != ORIGIN_EMBEDDED && json_get(properties, "warehouse"))
        hash = hash_bytes(bytes_of_text(json_get_text(properties, "warehouse")), hash);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        hash = hash_bytes(bytes_of_text(view->layers.of[i] ? json_print(view->layers.of[i]) : ""), hash + 1);
    /* A cached table keeps the storage that it was loaded with. */
    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (text_starts_with(member.key, "s3.") || text_starts_with(member.key, "client."))
            hash = hash_bytes(bytes_of_text(json_text(member.value)),
                              hash_bytes(bytes_of_text(member.key), hash));
    }
    return hash;
}

static enum status fill(struct catalog_view *view, const struct json *given,
                        const struct service_rules *rules, struct error *err)
{
    struct json *properties = json_new_object(&view->arena);
    size_t size = strlen(view->name);

    if (size == 0 || size > MAX_NAME_BYTES || !utf8_is_valid(bytes_of_text(view->name)))
        return error_set(err, STATUS_INVALID, "a catalog's name is 1 to %d bytes of UTF-8", MAX_NAME_BYTES);
    for (struct json_member member = {0}; json_next(given, &member);)
        TRY(catalog_property_check(member.key, member.value, err));
    copy_as_text(&view->arena, properties, given);
    view->properties = properties;
    view->address = address_of(view);
    view->observe = rules->observe;
    view->layers.has_spark = rules->has_spark;
    view->layers.of[SOURCE_DEFAULTS] = json_copy(&view->arena, rules->table_defaults);
    view->layers.of[SOURCE_OVERRIDES] = json_copy(&view->arena, rules->table_overrides);
    view->layers.of[SOURCE_CATALOG_DEFAULTS] = json_get(properties, "table-defaults");
    view->layers.of[SOURCE_CATALOG_OVERRIDES] = json_get(properties, "table-overrides");
    TRY(catalog_open(view->name, properties, view->origin == ORIGIN_EMBEDDED, &view->client, err));
    if (json_get(properties, "forward"))
        TRY_IN(units_parse_bool(json_get_text(properties, "forward"), &view->forward, err), "forward");
    if (view->forward && hosting_serves(view->client))
        return error_set(err, STATUS_INVALID,
                         "forward is for REST catalogs; Sinter serves an SQL one itself");
    view->hash = hash_of(view);
    return STATUS_OK;
}

enum status catalog_view_new(const char *name, enum catalog_origin origin, const struct json *properties,
                             const struct service_rules *rules, struct catalog_view **out, struct error *err)
{
    struct catalog_view *view = memory_zeroed(sizeof *view);

    view->users = 1;
    view->name = arena_strdup(&view->arena, name);
    view->origin = origin;
    if (fill(view, properties, rules, err) != STATUS_OK) {
        catalog_view_release(view);
        return error_wrap(err, "catalog %s", name);
    }
    *out = view;
    return STATUS_OK;
}

void catalog_view_release(struct catalog_view *view)
{
    if (!view || --view->users > 0)
        return;
    catalog_close(view->client);
    arena_release(&view->arena);
    free(view);
}

static void release_deferred(void *view)
{
    catalog_view_release(view);
}

const struct catalog_view *catalog_view_retain(struct catalog_view *view, struct arena *arena)
{
    view->users++;
    arena_defer(arena, release_deferred, view);
    return view;
}

static bool matches_any(const struct json *patterns, struct table_name name)
{
    struct arena arena = {0};
    const char *text = json_length(patterns) > 0 ? table_name_text(&arena, name) : "";
    bool matches = false;

    for (size_t i = 0; !matches && i < json_length(patterns); i++)
        matches = fnmatch(json_text(json_at(patterns, i)), text, 0) == 0;
    arena_release(&arena);
    return matches;
}

bool catalog_view_manages(const struct catalog_view *view, struct table_name name)
{
    if (view->observe)
        return false;
    if (view->origin == ORIGIN_EMBEDDED)
        return true;
    return matches_any(json_get(view->properties, "manage"), name) &&
           !matches_any(json_get(view->properties, "exclude"), name);
}

const char *catalog_view_alias(const struct catalog_view *view, size_t index)
{
    return index == 0 ? view->name : json_text(json_at(json_get(view->properties, "aliases"), index - 1));
}

void catalog_view_describe(const struct catalog_view *view, struct json *out)
{
    static const char *const origins[] = {"embedded", "file", "api"};

    json_put_text(out, "name", view->name);
    json_put_text(out, "origin", origins[view->origin]);
    struct json *secrets = json_put_array(out, "secrets");

    for (struct json_member member = {0}; json_next(view->properties, &member);) {
        if (catalog_property_is_secret(member.key, json_text(member.value)))
            json_put_text(secrets, NULL, member.key);
        else
            json_put_copy(out, member.key, member.value);
    }
}
