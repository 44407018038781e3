/* What the registry remembers may be stale, so it only names candidates. A load decides. */
#include "tables/overlap_checks.h"

#include "base/text.h"
#include "formats/iceberg/locations.h"
#include "tables/catalogs.h"
#include "tables/runtime.h"

struct candidate {
    const char *catalog;
    struct table_name name;
};

struct overlap_check {
    struct arena arena;
    struct registry *registry;
    const struct file_owner *owner;
    const char *location; /* canonical; NULL where only copies matter */
    struct candidate *candidates;
    size_t candidate_count;
};

bool file_owner_is(const struct file_owner *owner, const char *catalog, struct table_name name)
{
    return text_equal(catalog, owner->catalog->name) && text_equal(name.namespace, owner->name.namespace) &&
           text_equal(name.table, owner->name.table);
}

static bool is_copy(const struct overlap_check *check, const char *uuid)
{
    return uuid && check->owner->table->uuid && strcasecmp(uuid, check->owner->table->uuid) == 0;
}

/* Either may be NULL. A location overlaps if it lies in the owner's. A data folder also overlaps if it is
 * above the owner's location, since its partitions may lie there. */
static bool overlaps(const struct overlap_check *check, const char *location, const char *data_folder)
{
    struct arena arena = {0};

    if (!check->location)
        return false;
    bool found = location && path_within(check->location, storage_canonical(&arena, location));

    if (!found && data_folder) {
        const char *folder = storage_canonical(&arena, data_folder);

        found = path_within(check->location, folder) || path_within(folder, check->location);
    }
    arena_release(&arena);
    return found;
}

static bool has_files_here(const struct overlap_check *check, struct arena *arena, const struct table *other)
{
    /* Of a table whose format Sinter cannot read, only the JSON is there. */
    if (!other->location)
        return overlaps(check, json_get_text(other->json, "location"), NULL);
    return overlaps(check, other->location, location_of_data_folder(arena, other)) ||
           overlaps(check, location_of_metadata(arena, other, ""), NULL);
}

static enum status examine(const struct overlap_check *check, struct arena *arena,
                           const struct candidate *candidate, struct error *err)
{
    const char *name = table_name_text(arena, candidate->name);
    struct catalog_report catalog;
    struct table *other;

    TRY(catalogs_get(check->registry, arena, candidate->catalog, &catalog, err));
    if (catalog_load(catalog.view->client, arena, candidate->name, NO_VERSION, &other, err) != STATUS_OK)
        return error_recast(err, err->status == STATUS_UNSUPPORTED ? STATUS_CORRUPT : err->status,
                            "cannot tell whether %s.%s shares this table's files", candidate->catalog, name);
    if (is_copy(check, other->uuid))
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s.%s has this table's UUID and so shares its files; unregister one of the two",
                         candidate->catalog, name);
    if (has_files_here(check, arena, other))
        return error_set(err, STATUS_UNSUPPORTED, "%s.%s keeps files in this table's location, %s",
                         candidate->catalog, name, check->owner->table->location);
    return STATUS_OK;
}

/* Releases the check. */
static enum status examine_candidates(struct overlap_check *check, struct error *err)
{
    enum status status = STATUS_OK;

    for (size_t i = 0; status == STATUS_OK && i < check->candidate_count; i++) {
        struct arena arena = {0};

        status = examine(check, &arena, &check->candidates[i], err);
        arena_release(&arena);
        if (status == STATUS_NOT_FOUND)
            status = STATUS_OK;
    }
    arena_release(&check->arena);
    return status;
}

static void add_candidate(struct overlap_check *check, const struct runtime *runtime)
{
    struct table_name name = runtime_name(runtime);
    struct arena *arena = &check->arena;

    if (!file_owner_is(check->owner, runtime->key, name))
        *ARENA_PUSH(arena, check->candidates, check->candidate_count) =
            (struct candidate){arena_strdup(arena, runtime->key),
                               {arena_strdup(arena, name.namespace), arena_strdup(arena, name.table)}};
}

enum status overlap_check_copies(struct registry *registry, const struct file_owner *owner, struct error *err)
{
    struct overlap_check check = {.registry = registry, .owner = owner};

    if (!owner->table->uuid)
        return STATUS_OK;
    registry_lock(registry);
    for (struct map_entry *entry = map_find(&registry->by_uuid, bytes_of_text(owner->table->uuid)); entry;
         entry = map_find_next(entry))
        add_candidate(&check, MAP_OWNER(entry, struct runtime, by_uuid));
    registry_unlock(registry);
    return examine_candidates(&check, err);
}

enum status overlap_check_location(struct registry *registry, const struct file_owner *owner,
                                   struct error *err)
{
    struct overlap_check check = {.registry = registry, .owner = owner};

    check.location = storage_canonical(&check.arena, owner->table->location);
    /* This scan keeps the lock throughout. One in slices could miss a table that is being renamed. */
    registry_lock(registry);
    FOR_EACH_RUNTIME(runtime, registry)
    {
        const struct table_record *record = &runtime->record;

        /* A location above this one may have its data folder here. */
        if (is_copy(&check, record->uuid) || overlaps(&check, NULL, record->location) ||
            overlaps(&check, NULL, record->data_folder))
            add_candidate(&check, runtime);
    }
    registry_unlock(registry);
    return examine_candidates(&check, err);
}
