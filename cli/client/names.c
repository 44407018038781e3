#include "cli/client/names.h"

#include "base/text.h"
#include "base/url.h"
#include "cli/client/calls.h"

/* Stops at the dot after the level, or at the end. False for an empty level or a stray quote. */
static bool read_level(const char **text, struct buffer *level)
{
    const char *at = *text;

    if (*at != '"') {
        buffer_add(level, at, strcspn(at, ".\""));
        at += level->size;
    } else {
        /* Within quotes, two quotes stand for one. */
        for (at++; *at && (*at != '"' || at[1] == '"'); at += 1 + (*at == '"'))
            buffer_add_byte(level, (uint8_t)*at);
        if (!*at++)
            return false;
    }
    *text = at;
    return level->size > 0 && (!*at || *at == '.');
}

/* The part of a table's path that follows its catalog's. */
static enum status parse(struct invocation *invocation, const char *table, const char **path,
                         struct error *err)
{
    struct arena *arena = &invocation->arena;
    struct buffer *namespace = buffer_in(arena), *level;

    for (const char *at = table; read_level(&at, level = buffer_in(arena)); at++) {
        const char *encoded = url_encode(arena, buffer_text(level), "");

        if (!*at && namespace->size == 0)
            break;
        if (!*at) {
            *path = arena_printf(arena, "/namespaces/%s/tables/%s", buffer_text(namespace), encoded);
            return STATUS_OK;
        }
        buffer_printf(namespace, "%s%s", namespace->size ? "%1F" : "", encoded);
    }
    invocation->failure = EXIT_USAGE;
    return error_set(err, STATUS_INVALID,
                     "write the table %.200s as namespace.table, such as sales.orders or 'sales.\"v1.2\"'",
                     table);
}

const char *table_unquoted(struct arena *arena, const char *table)
{
    struct buffer *out = buffer_in(arena), *level;

    for (const char *at = table; read_level(&at, level = buffer_in(arena)); at++) {
        buffer_printf(out, "%s%s", buffer_text(level), *at ? "." : "");
        if (!*at)
            return buffer_text(out);
    }
    return table;
}

const char *catalog_path(struct arena *arena, const char *catalog)
{
    return arena_printf(arena, API "/catalogs/%s", url_encode(arena, catalog, ""));
}

enum status check_catalog_flag(struct invocation *invocation, struct error *err)
{
    const char *catalog = flag_text(invocation, "catalog");
    struct arena *arena = &invocation->arena;
    struct json *reply;

    if (!catalog)
        return STATUS_OK;
    return call_json(invocation, arena, &(struct call){.path = catalog_path(arena, catalog)}, &reply, err);
}

struct catalogs {
    struct arena *arena;
    struct strings names;
};

static void note_catalog(void *context, struct arena *arena, const struct json *catalog)
{
    struct catalogs *catalogs = context;

    (void)arena;
    strings_add(catalogs->arena, &catalogs->names, arena_strdup(catalogs->arena, text_in(catalog, "name")));
}

static enum status choose_catalog(struct invocation *invocation, const char **name, struct error *err)
{
    struct catalogs catalogs = {&invocation->arena, {0}};
    struct listing listing = {
        .path = API "/catalogs", .member = "catalogs", .visit = note_catalog, .context = &catalogs};
    struct buffer *all = buffer_in(&invocation->arena);

    TRY(call_list(invocation, &listing, err));
    *name = catalogs.names.count == 1 ? catalogs.names.items[0] : "default";
    if (strings_contain(&catalogs.names, *name))
        return STATUS_OK;
    for (size_t i = 0; i < catalogs.names.count; i++)
        buffer_printf(all, "%s%s", i ? ", " : "", catalogs.names.items[i]);
    invocation->failure = EXIT_USAGE;
    return error_set(err, STATUS_INVALID, "choose a catalog with --catalog: %s", buffer_text(all));
}

enum status table_path_in(struct invocation *invocation, const char *catalog, const char *table,
                          const char **path, struct error *err)
{
    TRY(parse(invocation, table, path, err));
    *path = arena_printf(&invocation->arena, "%s%s", catalog_path(&invocation->arena, catalog), *path);
    return STATUS_OK;
}

enum status table_path(struct invocation *invocation, const char *table, const char **path, struct error *err)
{
    const char *catalog = flag_text(invocation, "catalog");

    TRY(parse(invocation, table, path, err));
    if (!catalog)
        TRY(choose_catalog(invocation, &catalog, err));
    return table_path_in(invocation, catalog, table, path, err);
}

static void add_level(struct buffer *out, const char *level)
{
    if (!strpbrk(level, ".\"")) {
        buffer_add_text(out, level);
        return;
    }
    buffer_add_byte(out, '"');
    for (; *level; level++)
        buffer_printf(out, *level == '"' ? "\"%c" : "%c", *level);
    buffer_add_byte(out, '"');
}

const char *table_in(struct arena *arena, const struct json *object)
{
    const struct json *namespace = json_get(object, "namespace");
    struct buffer *out = buffer_in(arena);

    for (size_t i = 0; i < json_length(namespace); i++) {
        const char *level = json_text(json_at(namespace, i));

        add_level(out, level ? level : "");
        buffer_add_byte(out, '.');
    }
    add_level(out, text_in(object, "table"));
    return buffer_text(out);
}
