#include "catalog-server/locations.h"

#include "base/random.h"
#include "base/text.h"
#include "catalog-server/rows.h"
#include "formats/iceberg/locations.h"

#include <ctype.h>

enum {
    MAX_FOLDER_NAME_BYTES = 128
};

/* Only characters that no reader escapes or decodes, and no dot at the start. */
static const char *folder_name(struct arena *arena, const char *name)
{
    char *folder = arena_strndup(arena, name, MIN(strlen(name), MAX_FOLDER_NAME_BYTES));

    for (char *at = folder; *at; at++) {
        bool is_inner_dot = *at == '.' && at != folder;

        if (!isalnum((unsigned char)*at) && *at != '-' && !is_inner_dot)
            *at = '_';
    }
    return folder;
}

static enum status note_file(void *found, const struct listed_file *file, struct error *err)
{
    (void)file;
    *(bool *)found = true;
    return error_set(err, STATUS_CANCELLED, "one file is enough");
}

static const char *join(struct arena *arena, const char *folder, const char *name)
{
    return arena_printf(arena, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

const char *hosting_default_location(struct hosting *hosting, const char *namespace)
{
    if (hosting->folders.count == 0)
        return NULL;
    return join(hosting->arena, hosting->folders.items[0],
                folder_name(hosting->arena, hosting_dotted(hosting, namespace)));
}

enum status hosting_choose_location(struct hosting *hosting, struct table_name name, const char **location,
                                    struct error *err)
{
    struct arena *arena = hosting->arena;
    struct json *properties = json_new_object(arena);
    const char *own = folder_name(arena, name.table);
    bool taken = !text_equal(own, name.table);

    TRY(hosting_read_properties(hosting, name.namespace, properties, err));
    const char *parent = json_get_text(properties, "location");

    if (!parent)
        parent = hosting_default_location(hosting, name.namespace);
    if (!parent)
        return error_set(err, STATUS_INVALID, "the catalog has no warehouse to put the table in; set one");
    *location = join(arena, parent, own);
    TRY(hosting_check_place(hosting, "the location", *location, err));
    /* A table that was renamed or dropped may have left its files under this name. */
    if (!taken) {
        enum status status = storage_list(catalog_storage(hosting->catalog), join(arena, *location, ""),
                                          note_file, &taken, err);

        /* note_file() ends the listing with an error at the first file. */
        if (status != STATUS_OK && !taken)
            return status;
    }
    if (taken)
        *location = arena_printf(arena, "%s-%s", *location, random_uuid().text);
    return STATUS_OK;
}

static bool is_temporary(const char *uri)
{
    return strstr(uri, "/" FRESH_FOLDER "/") != NULL;
}

enum status hosting_check_place(const struct hosting *hosting, const char *what, const char *uri,
                                struct error *err)
{
    if (is_temporary(uri))
        return error_set(err, STATUS_INVALID, "%s, %.300s, is of a fresh view, whose files are temporary",
                         what, uri);
    for (size_t i = 0; i < hosting->folders.count; i++) {
        if (location_is_inside(uri, hosting->folders.items[i]))
            return STATUS_OK;
    }
    return error_set(err, STATUS_INVALID,
                     "%s, %.300s, is not inside the catalog's warehouse or one of its allowed-locations",
                     what, uri);
}

enum status hosting_check_places(const struct hosting *hosting, const struct table *base,
                                 const struct table *table, struct error *err)
{
    static const char *const keys[] = {"write.metadata.path", "write.data.path", "write.folder-storage.path",
                                       "write.object-storage.path"};

    if (!base || !text_equal(base->location, table->location))
        TRY(hosting_check_place(hosting, "the location", table->location, err));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *path = table_property(table, keys[i], NULL);

        bool is_unchanged = base && text_equal(path, table_property(base, keys[i], NULL));

        if (path && !is_unchanged && !location_is_inside(path, table->location))
            TRY(hosting_check_place(hosting, keys[i], path, err));
    }
    return STATUS_OK;
}

static bool is_own(struct arena *arena, const struct table *table, const char *uri)
{
    return table && (location_is_inside(uri, table->location) ||
                     location_is_inside(uri, location_of_metadata(arena, table, "")));
}

static enum status check_file(const struct hosting *hosting, const struct table *base,
                              const struct table *table, const char *what, const char *uri, struct error *err)
{
    if (!uri)
        return STATUS_OK;
    bool is_in_table = is_own(hosting->arena, table, uri) || is_own(hosting->arena, base, uri);

    if (is_in_table && !is_temporary(uri))
        return STATUS_OK;
    return hosting_check_place(hosting, what, uri, err);
}

enum status hosting_check_files(const struct hosting *hosting, const struct table *base,
                                const struct table *table, const struct json *commit, struct error *err)
{
    static const struct {
        const char *member, *key;
    } files[] = {{"snapshot", "manifest-list"},
                 {"statistics", "statistics-path"},
                 {"partition-statistics", "statistics-path"}};
    const struct json *updates = json_get(commit, "updates");

    for (size_t i = 0; i < json_length(updates); i++) {
        const struct json *update = json_at(updates, i),
                          *manifests = json_get(json_get(update, "snapshot"), "manifests");

        for (size_t k = 0; k < COUNT_OF(files); k++)
            TRY(check_file(hosting, base, table, files[k].key,
                           json_get_text(json_get(update, files[k].member), files[k].key), err));
        for (size_t k = 0; k < json_length(manifests); k++)
            TRY(check_file(hosting, base, table, "a manifest", json_text(json_at(manifests, k)), err));
    }
    return STATUS_OK;
}
