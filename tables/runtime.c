/* Runtimes' lifetimes, and the indexes that find them. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

struct table_name runtime_name(const struct runtime *runtime)
{
    const char *namespace = strchr(runtime->key, '\0') + 1;

    return (struct table_name){namespace, strchr(namespace, '\0') + 1};
}

static size_t key_size(const char *catalog, struct table_name name)
{
    return strlen(catalog) + strlen(name.namespace) + strlen(name.table) + 3;
}

static void write_key(char *key, const char *catalog, struct table_name name)
{
    stpcpy(stpcpy(stpcpy(key, catalog) + 1, name.namespace) + 1, name.table);
}

struct runtime *runtime_lookup(struct registry *registry, struct arena *arena, const char *catalog,
                               struct table_name name)
{
    size_t size = key_size(catalog, name);
    char *key = arena_alloc(arena, size);

    write_key(key, catalog, name);
    return MAP_FIND(&registry->by_name, bytes_of(key, size), struct runtime, by_name);
}

struct runtime *runtime_add(struct catalog_slot *catalog, struct table_name name)
{
    size_t size = key_size(catalog->name, name);
    struct runtime *runtime = memory_zeroed(offsetof(struct runtime, key) + MAX(size, sizeof(void *)));

    runtime->catalog = catalog;
    runtime->record.evaluation.snapshot_id = NO_SNAPSHOT;
    runtime->record.evaluation.due_ms = NEVER;
    runtime->record.imports = NO_IMPORTS;
    runtime->record.fallback_interval_ms = HOUR_MS;
    runtime->refresh.run = refresh_run_task;
    runtime->users = 1;
    runtime->listing = catalog->listing;
    runtime->key_size = (uint32_t)size;
    write_key(runtime->key, catalog->name, name);
    map_add(&catalog->registry->by_name, &runtime->by_name, bytes_of(runtime->key, size));
    catalog->table_count++;
    runtime_note_if_behind(runtime);
    return runtime;
}

void runtime_note_if_behind(struct runtime *runtime)
{
    bool behind = runtime->outdated || runtime->refreshing || !runtime->record.imports.complete;
    struct list *list = behind ? &runtime->catalog->registry->behind : &runtime->catalog->examined;

    if (!runtime->dropped && runtime->behind.list != list)
        list_append(list, &runtime->behind);
}

void runtime_note_outdated(struct runtime *runtime)
{
    runtime->outdated = true;
    runtime_note_if_behind(runtime);
}

/* Replaces the table's entries in the index of imports. */
static void index_imports(struct runtime *runtime, const char *folders)
{
    struct map *index = &runtime->catalog->registry->by_import;
    struct import_entry *entry;
    size_t count = 0;

    for (entry = runtime->import_entries; entry && entry->runtime; entry++)
        map_remove(index, &entry->by_folder);
    free(runtime->import_entries);
    for (const char *at = folders; at && *at; at++)
        count += *at == '\n';
    entry = runtime->import_entries = count > 0 ? memory_zeroed((count + 1) * sizeof *entry) : NULL;
    for (const char *end; count-- > 0 && (end = strchr(folders, '\n')); folders = end + 1, entry++) {
        entry->folder_hash = hash_bytes(bytes_of(folders, (size_t)(end - folders)), 0);
        entry->runtime = runtime;
        map_add(index, &entry->by_folder, bytes_of(&entry->folder_hash, sizeof entry->folder_hash));
    }
}

uint64_t location_hash(struct arena *arena, const char *location)
{
    return hash_bytes(bytes_of_text(storage_canonical(arena, location)), 0);
}

static void leave_indexes(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->record.uuid)
        map_remove(&registry->by_uuid, &runtime->by_uuid);
    if (runtime->record.location)
        map_remove(&registry->by_location, &runtime->by_location);
}

static void enter_indexes(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;
    struct arena arena = {0};

    if (runtime->record.uuid)
        map_add(&registry->by_uuid, &runtime->by_uuid, bytes_of_text(runtime->record.uuid));
    if (runtime->record.location) {
        runtime->location_hash = location_hash(&arena, runtime->record.location);
        map_add(&registry->by_location, &runtime->by_location,
                bytes_of(&runtime->location_hash, sizeof(uint64_t)));
    }
    arena_release(&arena);
}

void runtime_assign(struct runtime *runtime, const struct table_record *record)
{
    struct table_record next = *record;
    bool moved =
        !text_equal(next.uuid, runtime->record.uuid) || !text_equal(next.location, runtime->record.location);

    if (runtime->import_entries && !text_equal(next.uuid, runtime->record.uuid))
        runtime->catalog->listing_owed = true;
    if (!runtime->dropped && !text_equal(next.imports.folders, runtime->record.imports.folders))
        index_imports(runtime, next.imports.folders);
    if (moved && !runtime->dropped) {
        leave_indexes(runtime);
    } else { /* the index borrows the UUID */
        next.uuid = runtime->record.uuid;
        next.location = runtime->record.location;
    }
    table_record_assign(&runtime->record, &next);
    if (moved && !runtime->dropped)
        enter_indexes(runtime);
    runtime_note_if_behind(runtime);
}

void runtime_drop(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    runtime->dropped = true;
    runtime_save(runtime);
    runtime->catalog->table_count--;
    leave_indexes(runtime);
    runtime->catalog->listing_owed |= runtime->import_entries != NULL;
    index_imports(runtime, NULL);
    list_remove(&runtime->behind);
    map_remove(&registry->by_name, &runtime->by_name);
    timers_set(&registry->timers, &runtime->timer, NEVER);
    list_remove(&runtime->ready);
    list_remove(&runtime->housekeeping_ready);
    if (runtime->place == PLACE_LANE)
        list_remove(&runtime->refresh.link);
    runtime_release(runtime);
}

void runtime_release(struct runtime *runtime)
{
    if (--runtime->users > 0)
        return;
    table_record_assign(&runtime->record, &(struct table_record){0});
    free(runtime->import_entries);
    free(runtime->refresh_error);
    committed_metadata_free(runtime->committed);
    free(runtime);
}

static void release_held(void *object)
{
    struct runtime *runtime = object;
    pthread_mutex_t *mutex = &runtime->catalog->registry->mutex;

    pthread_mutex_lock(mutex);
    runtime_release(runtime);
    pthread_mutex_unlock(mutex);
}

void runtime_retain_locked(struct runtime *runtime, struct arena *arena)
{
    runtime->users++;
    arena_defer(arena, release_held, runtime);
}

void runtime_retain(struct runtime *runtime, struct arena *arena)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    runtime_retain_locked(runtime, arena);
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
}

static struct runtime *get(struct registry *registry, struct arena *arena, const char *catalog,
                           struct table_name name, bool make)
{
    pthread_mutex_lock(&registry->mutex);
    struct runtime *runtime = runtime_lookup(registry, arena, catalog, name);
    struct catalog_slot *slot = !runtime && make ? catalog_slot_find(registry, catalog) : NULL;

    if (slot) {
        /* The caller refreshes it, or else the timer does. */
        runtime = runtime_add(slot, name);
        runtime->wants = true;
        runtime->not_before_ms = clock_now_ms() + SECOND_MS;
        runtime_reschedule(runtime, clock_now_ms());
    }
    if (runtime)
        runtime_retain_locked(runtime, arena);
    pthread_mutex_unlock(&registry->mutex);
    return runtime;
}

struct runtime *registry_find(struct registry *registry, struct arena *arena, const char *catalog,
                              struct table_name name)
{
    return get(registry, arena, catalog, name, false);
}

struct runtime *registry_adopt(struct registry *registry, struct arena *arena, const char *catalog,
                               struct table_name name)
{
    return get(registry, arena, catalog, name, true);
}
