#include "evaluator/left_alone_set.h"

#include "base/map.h"
#include "base/memory.h"

#include <stdlib.h>

enum {
    MAX_EXPLAINED_FILES = 100, /* whose reasons a set keeps */
    MAX_QUOTED_FILES = 3,      /* that left_alone_explain() names */
};

void left_set_release(void *object)
{
    struct shared_set *shared = object;

    if (shared && --shared->users == 0) {
        arena_release(&shared->arena);
        free(shared);
    }
}

static int compare_keys(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return COMPARE(a, b);
}

uint64_t left_alone_version(const struct left_alone *set)
{
    return set ? set->version : 0;
}

static uint64_t file_key(const char *path, int64_t offset)
{
    return hash_bytes(bytes_of_text(path), (uint64_t)offset);
}

bool left_alone_has(const struct left_alone *set, const char *path, int64_t offset)
{
    if (!set)
        return false;
    uint64_t key = file_key(path, offset);

    return bsearch(&key, set->keys, set->key_count, sizeof key, compare_keys) != NULL;
}

static size_t sort_distinct(uint64_t *keys, size_t count)
{
    size_t distinct = 0;

    if (count > 0)
        qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (distinct == 0 || keys[i] != keys[distinct - 1])
            keys[distinct++] = keys[i];
    }
    return distinct;
}

static struct left_file copy_file(struct arena *arena, struct left_file file, bool explained)
{
    uint64_t *data_keys = ARENA_ARRAY(arena, uint64_t, file.data_key_count);
    bool keeps_path = explained || file.fault == FAULT_UNREADABLE;

    for (size_t i = 0; i < file.data_key_count; i++)
        data_keys[i] = file.data_keys[i];
    file.data_keys = data_keys;
    file.data_key_count = sort_distinct(data_keys, file.data_key_count);
    file.path = keeps_path && file.path ? arena_strdup(arena, file.path) : NULL;
    file.reason = explained && file.reason ? arena_strdup(arena, file.reason) : NULL;
    return file;
}

struct shared_set *left_set_of(struct left_file *const *files, size_t count)
{
    if (count == 0)
        return NULL;
    struct shared_set *shared = memory_zeroed(sizeof *shared);
    struct left_alone *set = &shared->set;
    struct left_file *copies = ARENA_ARRAY(&shared->arena, struct left_file, count);
    uint64_t *keys = NULL;

    for (size_t i = 0; i < count; i++) {
        copies[i] = copy_file(&shared->arena, *files[i], i < MAX_EXPLAINED_FILES);
        *ARENA_PUSH(&shared->arena, keys, set->key_count) = copies[i].key;
        for (size_t j = 0; j < copies[i].data_key_count; j++)
            *ARENA_PUSH(&shared->arena, keys, set->key_count) = copies[i].data_keys[j];
        set->entry_count += copies[i].entry_count - 1;
        set->unreadable_count += copies[i].fault == FAULT_UNREADABLE;
    }
    shared->users = 1;
    set->files = copies;
    set->count = count;
    set->keys = keys;
    set->key_count = sort_distinct(keys, set->key_count);
    set->entry_count += set->key_count;
    /* The low bit keeps it from being 0, which stands for no set. */
    set->version = hash_bytes(bytes_of(keys, set->key_count * sizeof *keys), 0) | 1;
    return shared;
}

struct left_file *left_draft_add(struct draft *draft, struct left_file file)
{
    struct left_file *added = ARENA_NEW(&draft->arena, struct left_file);

    *added = file;
    map_put(&draft->arena, draft->by_key, bytes_of(&added->key, sizeof added->key), added);
    *ARENA_PUSH(&draft->arena, draft->files, draft->count) = added;
    return added;
}

/* A delete file may be met again in another group, where it applies to other data files. */
void left_draft_add_bad_file(struct draft *draft, const struct bad_file *bad)
{
    uint64_t key = file_key(bad->path, bad->offset);
    struct left_file *file = map_get(draft->by_key, bytes_of(&key, sizeof key));

    if (!file)
        file = left_draft_add(draft, (struct left_file){.fault = bad->fault,
                                                        .path = bad->path,
                                                        .reason = bad->reason,
                                                        .key = key,
                                                        .stamp = bad->stamp,
                                                        .entry_count = 1});
    uint64_t *data_keys = ARENA_ARRAY(&draft->arena, uint64_t, file->data_key_count + bad->data_files.count);

    for (size_t i = 0; i < file->data_key_count; i++)
        data_keys[i] = file->data_keys[i];
    for (size_t i = 0; i < bad->data_files.count; i++)
        data_keys[file->data_key_count++] = file_key(bad->data_files.items[i], 0);
    file->data_keys = data_keys;
    file->entry_count = MAX(file->entry_count, bad->entry_count);
}

void left_file_save(const struct left_file *file, struct json *object)
{
    json_put_int64(object, "fault", file->fault);
    json_put_text(object, "path", file->path);
    json_put_text(object, "reason", file->reason);
    json_put_int64(object, "key", (int64_t)file->key);
    json_put_int64(object, "stamp", (int64_t)file->stamp);
    json_put_int64(object, "entries", (int64_t)file->entry_count);
}

void left_draft_add_saved(struct draft *draft, const struct json *object)
{
    struct left_file file = {.fault = (enum file_fault)json_get_int64(object, "fault", 0),
                             .path = json_get_text(object, "path"),
                             .reason = json_get_text(object, "reason"),
                             .key = (uint64_t)json_get_int64(object, "key", 0),
                             .stamp = (uint64_t)json_get_int64(object, "stamp", 0),
                             .entry_count = (size_t)json_get_int64(object, "entries", 1)};

    if (file.path && file.reason && (unsigned)file.fault <= FAULT_FORMAT)
        left_draft_add(draft, file);
}

static size_t *count_of(const struct entry_counts *entries, uint64_t key)
{
    const uint64_t *found =
        bsearch(&key, entries->set->keys, entries->set->key_count, sizeof key, compare_keys);

    return found ? &entries->counts[found - entries->set->keys] : NULL;
}

enum status left_count_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct data_file *file = &entry->file;
    size_t *count = count_of(
        context, file_key(file->path, file->content_offset.present ? file->content_offset.value : 0));

    (void)err;
    if (count && entry->status != ENTRY_DELETED)
        ++*count;
    return STATUS_OK;
}

void left_draft_add_if_live(struct draft *draft, const struct entry_counts *entries, struct left_file file)
{
    uint64_t *data_keys = ARENA_ARRAY(&draft->arena, uint64_t, file.data_key_count);
    size_t data_key_count = 0;

    if (*count_of(entries, file.key) < file.entry_count)
        return;
    for (size_t i = 0; i < file.data_key_count; i++) {
        if (*count_of(entries, file.data_keys[i]) > 0)
            data_keys[data_key_count++] = file.data_keys[i];
    }
    file.data_keys = data_keys;
    file.data_key_count = data_key_count;
    left_draft_add(draft, file);
}

const char *left_alone_explain(struct arena *arena, const struct left_alone *set)
{
    struct buffer *text = buffer_in(arena);
    bool all_lossy = true;

    for (size_t i = 0; i < set->count; i++)
        all_lossy &= set->files[i].fault == FAULT_LOSSY;
    buffer_printf(text, "%zu %s left alone%s", set->count, set->count == 1 ? "file is" : "files are",
                  all_lossy ? ", since a rewrite would lose stored values" : "");
    for (size_t i = 0; i < MIN(set->count, MAX_QUOTED_FILES) && set->files[i].reason; i++)
        buffer_printf(text, "; file %s: %s", set->files[i].path, set->files[i].reason);
    return buffer_text(text);
}
