#include "tables/sharing.h"

#include "base/text.h"
#include "formats/iceberg/outside_folders.h"
#include "tables/refresh.h"
#include "tables/runtime.h"

enum {
    RECENT_FOLDERS = 4096
};

struct sharer {
    struct runtime *runtime;
    const char *uuid; /* as the index had it */
};

struct sharers {
    struct arena *arena;
    struct registry *registry;
    const struct file_owner *owner;
    struct map *found; /* by the runtime's key */
    struct sharer *items;
    size_t count;
    uint64_t recent[RECENT_FOLDERS]; /* hashes of what has been looked up, since many files share a folder */
};

/* Seeds a folder's hash in `recent`, so that the three kinds of look-up are remembered apart. */
enum lookup {
    LOOKUP_FILES,
    LOOKUP_LOCATION,
    LOOKUP_IMPORTS,
};

struct sharers *sharers_in(struct arena *arena, struct registry *registry, const struct file_owner *owner)
{
    struct sharers *sharers = ARENA_NEW(arena, struct sharers);

    sharers->arena = arena;
    sharers->registry = registry;
    sharers->owner = owner;
    sharers->found = map_in(arena);
    return sharers;
}

size_t sharers_count(const struct sharers *sharers)
{
    return sharers->count;
}

static bool is_first_lookup(struct sharers *sharers, struct bytes folder, enum lookup lookup)
{
    uint64_t hash = hash_bytes(folder, lookup), *slot = &sharers->recent[hash % RECENT_FOLDERS];
    bool first = *slot != hash;

    *slot = hash;
    return first;
}

static void add_sharer(struct sharers *sharers, struct runtime *runtime)
{
    struct bytes key = bytes_of(runtime->key, runtime->key_size);
    const char *uuid = runtime->record.uuid;

    if (file_owner_is(sharers->owner, runtime->key, runtime_name(runtime)) || map_find(sharers->found, key))
        return;
    runtime_retain_locked(runtime, sharers->arena);
    map_put(sharers->arena, sharers->found, arena_copy(sharers->arena, key), runtime);
    *ARENA_PUSH(sharers->arena, sharers->items, sharers->count) =
        (struct sharer){runtime, uuid ? arena_strdup(sharers->arena, uuid) : NULL};
}

static struct map_entry *find_folder(const struct map *index, struct bytes folder)
{
    uint64_t hash = hash_bytes(folder, 0);

    return map_find(index, bytes_of(&hash, sizeof hash));
}

static void add_by_location(struct sharers *sharers, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct bytes folder = bytes_of(path, (size_t)(slash - path));

        if (!is_first_lookup(sharers, folder, LOOKUP_LOCATION))
            continue;
        for (struct map_entry *entry = find_folder(&sharers->registry->by_location, folder); entry;
             entry = map_find_next(entry))
            add_sharer(sharers, MAP_OWNER(entry, struct runtime, by_location));
    }
}

/* `key` ends with a slash. */
static void add_by_imports(struct sharers *sharers, const char *key)
{
    for (const char *slash = strchr(key, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct bytes folder = bytes_of(key, (size_t)(slash - key));

        if (!is_first_lookup(sharers, folder, LOOKUP_IMPORTS))
            continue;
        for (struct map_entry *entry = find_folder(&sharers->registry->by_import, folder); entry;
             entry = map_find_next(entry))
            add_sharer(sharers, MAP_OWNER(entry, struct import_entry, by_folder)->runtime);
    }
}

void sharers_add_file(struct sharers *sharers, const char *uri)
{
    const char *slash = strrchr(uri, '/');
    struct arena arena = {0};

    if (!is_first_lookup(sharers, bytes_of(uri, slash ? (size_t)(slash - uri) : 0), LOOKUP_FILES))
        return;
    const char *path = storage_canonical(&arena, uri);
    const char *key = arena_printf(&arena, "%s/", folder_key_of_file(&arena, uri));

    registry_lock(sharers->registry);
    add_by_location(sharers, path);
    add_by_imports(sharers, key);
    registry_unlock(sharers->registry);
    arena_release(&arena);
}

bool sharing_is_in_other_table(struct registry *registry, const struct file_owner *owner, const char *uri)
{
    struct arena arena = {0};
    const char *path = storage_canonical(&arena, uri);
    bool found = false;

    registry_lock(registry);
    for (const char *slash = strchr(path, '/'); slash && !found; slash = strchr(slash + 1, '/')) {
        struct map_entry *entry = find_folder(&registry->by_location, bytes_of(path, (size_t)(slash - path)));

        for (; entry && !found; entry = map_find_next(entry)) {
            const struct runtime *runtime = MAP_OWNER(entry, struct runtime, by_location);

            found = !file_owner_is(owner, runtime->key, runtime_name(runtime));
        }
    }
    registry_unlock(registry);
    arena_release(&arena);
    return found;
}

static enum status load_sharer(const struct sharer *sharer, struct arena *arena, struct table **table,
                               struct error *err)
{
    struct catalog_slot *catalog = sharer->runtime->catalog;

    registry_lock(catalog->registry);
    const struct catalog_view *view = catalog->view ? catalog_view_retain(catalog->view, arena) : NULL;
    registry_unlock(catalog->registry);

    if (!view)
        return error_set(err, STATUS_NOT_FOUND, "its catalog has been removed");
    TRY(catalog_load(view->client, arena, runtime_name(sharer->runtime), NO_VERSION, table, err));
    if (sharer->uuid && !text_equal((*table)->uuid, sharer->uuid))
        return error_set(err, STATUS_NOT_FOUND, "another table has taken its name");
    if ((*table)->format_version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "it has format version %d", (*table)->format_version);
    return STATUS_OK;
}

static enum status visit_table(struct arena *arena, const struct table *table, struct cancel *cancel,
                               uri_visitor *visit, void *context, struct error *err)
{
    struct reach *reach = reach_in(arena, cancel);

    TRY(visit(context, table->metadata_location, 0, err));
    TRY(reach_metadata_log(table, visit, context, err));
    TRY(reach_statistics(table, NULL, true, visit, context, err));
    TRY(reach_add(reach, table, NULL, err));
    return reach_visit(reach, table, (struct reach_mark){0}, reach_end(reach), visit, context, err);
}

/* Has the next catch-up forget the table under this name, and find it under any other. */
static void note_vanished(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    registry_lock(registry);
    runtime->catalog->needs_listing = true;
    runtime_note_outdated(runtime);
    registry_unlock(registry);
}

enum status sharers_visit_files(struct sharers *sharers, struct cancel *cancel, uri_visitor *visit,
                                void *context, struct error *err)
{
    struct runtime *vanished = NULL;

    for (const struct sharer *sharer = sharers->items; sharer < sharers->items + sharers->count; sharer++) {
        struct arena arena = {0};
        struct table *table;
        enum status status = load_sharer(sharer, &arena, &table, err);

        if (status == STATUS_OK)
            status = visit_table(&arena, table, cancel, visit, context, err);
        arena_release(&arena);
        if (status == STATUS_NOT_FOUND)
            note_vanished(vanished = sharer->runtime);
        else if (status != STATUS_OK)
            return runtime_wrap_sharing_error(sharer->runtime, err);
    }
    if (!vanished)
        return STATUS_OK;
    error_set(err, STATUS_CONFLICT, "it has just been dropped or renamed");
    return runtime_wrap_sharing_error(vanished, err);
}
