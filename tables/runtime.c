/* The lifetimes of runtimes, the indexes that find them, and the lists of those that are not saved yet. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

struct table_name runtime_key_name(const char *key)
{
    const char *namespace = strchr(key, '\0') + 1;

    return (struct table_name){namespace, strchr(namespace, '\0') + 1};
}

struct table_name runtime_name(const struct runtime *runtime)
{
    return runtime_key_name(runtime->key);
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
    runtime->refresh.run = catalog->registry->run_refresh;
    runtime->users = 1;
    runtime->listing = catalog->listing;
    runtime->key_size = (uint32_t)size;
    write_key(runtime->key, catalog->name, name);
    map_add(&catalog->registry->by_name, &runtime->by_name, bytes_of(runtime->key, size));
    catalog->table_count++;
    runtime_update_examined(runtime);
    return runtime;
}

void runtime_update_examined(struct runtime *runtime)
{
    bool is_examined = runtime->record.imports.complete && !runtime->outdated && !runtime->refreshing;
    struct list *list = is_examined ? &runtime->catalog->examined : &runtime->catalog->registry->unexamined;

    if (!runtime->dropped && runtime->by_examination.list != list)
        list_append(list, &runtime->by_examination);
}

void runtime_note_outdated(struct runtime *runtime)
{
    runtime->outdated = true;
    runtime_update_examined(runtime);
}

/* Replaces the table's entries in the index of imports. Each of `folders` ends with a newline. */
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
    runtime->import_entries = NULL;
    if (count == 0)
        return;
    entry = runtime->import_entries = memory_zeroed((count + 1) * sizeof *entry);
    for (const char *end; (end = strchr(folders, '\n')); folders = end + 1, entry++) {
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
    bool is_other_table = !text_equal(next.uuid, runtime->record.uuid);
    bool has_moved = !text_equal(next.location, runtime->record.location);
    bool must_reindex = (is_other_table || has_moved) && !runtime->dropped;

    /* The table that had this name may live on under another, with its imports. */
    if (runtime->import_entries && is_other_table)
        runtime->catalog->needs_listing = true;
    if (!runtime->dropped && !text_equal(next.imports.folders, runtime->record.imports.folders))
        index_imports(runtime, next.imports.folders);
    if (must_reindex) {
        leave_indexes(runtime);
    } else {
        /* The index borrows the UUID's text, so it must stay where it is. */
        next.uuid = runtime->record.uuid;
        next.location = runtime->record.location;
    }
    table_record_assign(&runtime->record, &next);
    if (must_reindex)
        enter_indexes(runtime);
    runtime_update_examined(runtime);
}

/* Marks that events wait for are saved first. A dropped table goes in the same list, so that its removal
 * cannot overtake, and undo, the saving of a new table with the same name. */
void runtime_save(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;
    bool is_urgent = runtime->dropped || (runtime->record.marked && !runtime->mark_saved);
    const struct list *present = runtime->unsaved.list;

    if (present == &registry->unsaved_marks || (present && !is_urgent))
        return;
    if (!present)
        runtime->users++;
    if (!registry->unsaved.first && !registry->unsaved_marks.first)
        pthread_cond_signal(&registry->saver_changed);
    list_append(is_urgent ? &registry->unsaved_marks : &registry->unsaved, &runtime->unsaved);
}

void runtime_drop(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    runtime->dropped = true;
    runtime_save(runtime);
    runtime->catalog->table_count--;
    leave_indexes(runtime);
    runtime->catalog->needs_listing |= runtime->import_entries != NULL;
    index_imports(runtime, NULL);
    list_remove(&runtime->by_examination);
    runtime_scans_skip(runtime);
    map_remove(&registry->by_name, &runtime->by_name);
    timers_set(&registry->timers, &runtime->timer, NEVER);
    list_remove(&runtime->ready);
    list_remove(&runtime->housekeeping_ready);
    if (runtime->queued == IN_REFRESH_QUEUE)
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

static void release_deferred(void *object)
{
    struct runtime *runtime = object;
    struct registry *registry = runtime->catalog->registry;

    registry_lock(registry);
    runtime_release(runtime);
    registry_unlock(registry);
}

void runtime_retain_locked(struct runtime *runtime, struct arena *arena)
{
    runtime->users++;
    arena_defer(arena, release_deferred, runtime);
}

void runtime_retain(struct runtime *runtime, struct arena *arena)
{
    registry_lock(runtime->catalog->registry);
    runtime_retain_locked(runtime, arena);
    registry_unlock(runtime->catalog->registry);
}
