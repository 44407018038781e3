/* What the registry remembers may be stale, so it only names suspects. A load decides. */
#include "tables/overlap_checks.h"

#include "base/text.h"
#include "formats/iceberg/locations.h"
#include "tables/catalogs.h"
#include "tables/runtime.h"

struct suspect {
    const char *catalog;
    struct table_name name;
};

struct inquiry {
    struct arena arena;
    struct registry *registry;
    const struct file_owner *owner;
    const char *location; /* canonical; NULL where only copies matter */
    struct suspect *suspects;
    size_t suspect_count;
};

bool file_owner_is(const struct file_owner *owner, const char *catalog, struct table_name name)
{
    return text_equal(catalog, owner->catalog->name) && text_equal(name.namespace, owner->name.namespace) &&
           text_equal(name.table, owner->name.table);
}

static bool is_copy(const struct inquiry *inquiry, const char *uuid)
{
    return uuid && inquiry->owner->table->uuid && strcasecmp(uuid, inquiry->owner->table->uuid) == 0;
}

/* Either may be NULL. A data folder is in the way from above too, since its partitions may lie here. */
static bool overlaps(const struct inquiry *inquiry, const char *location, const char *data_folder)
{
    struct arena arena = {0};

    if (!inquiry->location)
        return false;
    data_folder = data_folder ? storage_canonical(&arena, data_folder) : NULL;
    bool found = (location && path_within(inquiry->location, storage_canonical(&arena, location))) ||
                 (data_folder && (path_within(inquiry->location, data_folder) ||
                                  path_within(data_folder, inquiry->location)));

    arena_release(&arena);
    return found;
}

static enum status examine(const struct inquiry *inquiry, struct arena *arena, const struct suspect *suspect,
                           struct error *err)
{
    const char *name = table_name_text(arena, suspect->name);
    struct catalog_report catalog;
    struct table *other;

    TRY(catalogs_get(inquiry->registry, arena, suspect->catalog, &catalog, err));
    if (catalog_load(catalog.view->client, arena, suspect->name, NO_VERSION, &other, err) != STATUS_OK)
        return error_recast(err, err->status == STATUS_UNSUPPORTED ? STATUS_CORRUPT : err->status,
                            "cannot tell whether %s.%s shares this table's files", suspect->catalog, name);
    if (is_copy(inquiry, other->uuid))
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s.%s has this table's UUID and so shares its files; unregister one of the two",
                         suspect->catalog, name);
    if (other->location ? overlaps(inquiry, other->location, location_of_data_folder(arena, other)) ||
                              overlaps(inquiry, location_of_metadata(arena, other, ""), NULL)
                        : overlaps(inquiry, json_get_text(other->json, "location"), NULL))
        return error_set(err, STATUS_UNSUPPORTED, "%s.%s keeps files in this table's location, %s",
                         suspect->catalog, name, inquiry->owner->table->location);
    return STATUS_OK;
}

/* Releases the inquiry. */
static enum status examine_suspects(struct inquiry *inquiry, struct error *err)
{
    enum status status = STATUS_OK;

    for (size_t i = 0; status == STATUS_OK && i < inquiry->suspect_count; i++) {
        struct arena arena = {0};

        status = examine(inquiry, &arena, &inquiry->suspects[i], err);
        arena_release(&arena);
        if (status == STATUS_NOT_FOUND)
            status = STATUS_OK;
    }
    arena_release(&inquiry->arena);
    return status;
}

static void suspect(struct inquiry *inquiry, const struct runtime *runtime)
{
    struct table_name name = runtime_name(runtime);
    struct arena *arena = &inquiry->arena;

    if (!file_owner_is(inquiry->owner, runtime->key, name))
        *ARENA_PUSH(arena, inquiry->suspects, inquiry->suspect_count) =
            (struct suspect){arena_strdup(arena, runtime->key),
                             {arena_strdup(arena, name.namespace), arena_strdup(arena, name.table)}};
}

enum status overlap_check_copies(struct registry *registry, const struct file_owner *owner, struct error *err)
{
    struct inquiry inquiry = {.registry = registry, .owner = owner};

    if (!owner->table->uuid)
        return STATUS_OK;
    pthread_mutex_lock(&registry->mutex);
    for (struct map_entry *entry = map_find(&registry->by_uuid, bytes_of_text(owner->table->uuid)); entry;
         entry = map_find_next(entry))
        suspect(&inquiry, MAP_OWNER(entry, struct runtime, by_uuid));
    pthread_mutex_unlock(&registry->mutex);
    return examine_suspects(&inquiry, err);
}

enum status overlap_check_location(struct registry *registry, const struct file_owner *owner,
                                   struct error *err)
{
    struct inquiry inquiry = {.registry = registry, .owner = owner};

    inquiry.location = storage_canonical(&inquiry.arena, owner->table->location);
    pthread_mutex_lock(&registry->mutex);
    FOR_EACH_RUNTIME(runtime, registry)
    {
        const struct table_record *record = &runtime->record;

        /* A location above this one may have its data folder here. */
        if (is_copy(&inquiry, record->uuid) || overlaps(&inquiry, NULL, record->location) ||
            overlaps(&inquiry, NULL, record->data_folder))
            suspect(&inquiry, runtime);
    }
    pthread_mutex_unlock(&registry->mutex);
    return examine_suspects(&inquiry, err);
}
