#include "evaluator/left_alone.h"

#include "base/map.h"
#include "base/memory.h"
#include "evaluator/left_alone_set.h"
#include "formats/iceberg/name_mapping.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define AVOID_SPARK_MS DAY_MS
#define MIN_CHECK_INTERVAL_MS (2 * MINUTE_MS)

enum {
    MAX_CHECKED_FILES = 32, /* in one check for repairs */
    SAVED_JSON_DEPTH = 4,
};

struct record {
    struct map_entry by_table;
    uint64_t table_key;
    uint64_t layout_hash;     /* of the schema's id and the name mapping */
    struct shared_set *files; /* or NULL */
    int64_t avoid_spark_until_ms;
    int64_t next_check_ms;
    size_t next_checked; /* the index in the set at which the next check begins */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map records;
static atomic_size_t record_count; /* read without the lock, since there is seldom any */

static uint64_t key_of(const struct table *table)
{
    return hash_bytes(bytes_of_text(table->uuid ? table->uuid : table->location), 0);
}

static uint64_t layout_hash_of(const struct table *table)
{
    return hash_bytes(bytes_of_text(table_property(table, NAME_MAPPING_PROPERTY, "")),
                      (uint64_t)json_get_int64(table->json, "current-schema-id", 0));
}

static struct record *find(uint64_t key)
{
    return MAP_FIND(&records, bytes_of(&key, sizeof key), struct record, by_table);
}

static struct record *find_current(const struct table *table)
{
    struct record *record = find(key_of(table));

    return record && record->layout_hash == layout_hash_of(table) ? record : NULL;
}

static void remove_record(struct record *record)
{
    map_remove(&records, &record->by_table);
    record_count--;
    left_set_release(record->files);
    free(record);
}

/* Replaces a record that was made under another schema or mapping. */
static struct record *find_or_add(uint64_t table_key, uint64_t layout_hash)
{
    struct record *record = find(table_key);

    if (record && record->layout_hash == layout_hash)
        return record;
    if (record)
        remove_record(record);
    record = memory_zeroed(sizeof *record);
    record->table_key = table_key;
    record->layout_hash = layout_hash;
    map_add(&records, &record->by_table, bytes_of(&record->table_key, sizeof record->table_key));
    record_count++;
    return record;
}

const struct left_alone *left_alone_of(struct arena *arena, const struct table *table)
{
    if (record_count == 0)
        return NULL;
    pthread_mutex_lock(&mutex);
    const struct record *record = find_current(table);
    struct shared_set *shared = record ? record->files : NULL;

    if (shared)
        shared->users++;
    pthread_mutex_unlock(&mutex);
    if (!shared)
        return NULL;
    arena_defer(arena, left_set_release, shared);
    return &shared->set;
}

bool left_alone_add(const struct table *table, const struct bad_file *files, size_t count)
{
    struct draft draft = {0};

    if (count == 0)
        return false;
    draft.by_key = map_in(&draft.arena);
    pthread_mutex_lock(&mutex);
    struct record *record = find_or_add(key_of(table), layout_hash_of(table));
    struct shared_set *old = record->files;

    for (size_t i = 0; old && i < old->set.count; i++)
        left_draft_add(&draft, old->set.files[i]);
    for (size_t i = 0; i < count; i++)
        left_draft_add_bad_file(&draft, &files[i]);
    record->files = left_set_of(draft.files, draft.count);
    bool grown = !old || (record->files && record->files->set.key_count > old->set.key_count);

    pthread_mutex_unlock(&mutex);
    left_set_release(old);
    arena_release(&draft.arena);
    return grown;
}

const char *left_alone_save(struct arena *arena, const struct table *table, size_t max_count)
{
    const struct left_alone *set = left_alone_of(arena, table);

    if (!set)
        return NULL;
    struct json *saved = json_new_object(arena), *files = json_put_array(saved, "files");

    json_put_int64(saved, "table", (int64_t)key_of(table));
    json_put_int64(saved, "layout", (int64_t)layout_hash_of(table));
    for (size_t i = 0; i < MIN(set->count, max_count); i++)
        left_file_save(&set->files[i], json_put_object(files, NULL));
    return json_print(saved);
}

static void restore(struct draft *draft, const struct json *saved)
{
    const struct json *files = json_get(saved, "files");

    for (size_t i = 0; i < json_length(files); i++)
        left_draft_add_saved(draft, json_at(files, i));
    pthread_mutex_lock(&mutex);
    struct record *record = find_or_add((uint64_t)json_get_int64(saved, "table", 0),
                                        (uint64_t)json_get_int64(saved, "layout", 0));

    if (!record->files)
        record->files = left_set_of(draft->files, draft->count);
    pthread_mutex_unlock(&mutex);
}

void left_alone_restore(const char *saved)
{
    struct draft draft = {0};
    struct json *parsed;
    struct error err;

    draft.by_key = map_in(&draft.arena);
    if (json_parse(&draft.arena, bytes_of_text(saved), SAVED_JSON_DEPTH, &parsed, &err) == STATUS_OK)
        restore(&draft, parsed);
    arena_release(&draft.arena);
}

enum status left_alone_stamp(const struct storage *storage, const char *uri, uint64_t *stamp,
                             struct error *err)
{
    struct file_stamp facts = {0};
    enum status status = storage_stat(storage, uri, &facts, err);

    *stamp = status == STATUS_OK ? hash_bytes(bytes_of(&facts, sizeof facts), 0) : 0;
    return status == STATUS_NOT_FOUND || status == STATUS_UNSUPPORTED ? STATUS_OK : status;
}

/* False where it is too soon. */
static bool begin_check(const struct table *table, bool at_once, size_t *first)
{
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&mutex);
    struct record *record = find_current(table);
    bool is_due = record && (at_once || record->next_check_ms <= now_ms);

    if (is_due) {
        record->next_check_ms = now_ms + MIN_CHECK_INTERVAL_MS;
        *first = record->next_checked;
    }
    pthread_mutex_unlock(&mutex);
    return is_due;
}

static void replace_files(struct record *record, const struct draft *draft)
{
    struct shared_set *old = record->files;

    record->files = left_set_of(draft->files, draft->count);
    left_set_release(old);
    /* A large set keeps reasons for its first files only. Once those are gone there is nothing to report, so
     * forget the rest and let a job find them again. */
    if (record->files && !record->files->set.files->reason) {
        left_set_release(record->files);
        record->files = NULL;
    }
    if (!record->files && record->avoid_spark_until_ms <= clock_now_ms())
        remove_record(record);
}

static void end_check(const struct table *table, const struct map *repaired, size_t next)
{
    struct draft draft = {0};

    draft.by_key = map_in(&draft.arena);
    pthread_mutex_lock(&mutex);
    struct record *record = find_current(table);

    if (record)
        record->next_checked = next;
    if (record && record->files && map_size(repaired) > 0) {
        struct shared_set *old = record->files;

        for (const struct left_file *file = old->set.files; file < old->set.files + old->set.count; file++) {
            if (!map_find(repaired, bytes_of(&file->key, sizeof file->key)))
                left_draft_add(&draft, *file);
        }
        replace_files(record, &draft);
    }
    pthread_mutex_unlock(&mutex);
    arena_release(&draft.arena);
}

static void find_repaired(struct arena *arena, const struct table *table, const struct left_alone *set,
                          size_t next)
{
    struct map *repaired = map_in(arena);

    for (size_t left = MIN(set->unreadable_count, MAX_CHECKED_FILES); left > 0; next++) {
        const struct left_file *file = &set->files[next % set->count];
        struct error err;
        uint64_t stamp;

        if (file->fault != FAULT_UNREADABLE)
            continue;
        if (left_alone_stamp(table->storage, file->path, &stamp, &err) != STATUS_OK)
            break;
        if (stamp != file->stamp)
            map_put(arena, repaired, bytes_of(&file->key, sizeof file->key), file);
        left--;
    }
    /* If a whole sample is repaired, the rest most likely are too, as after a restore. */
    if (map_size(repaired) == MAX_CHECKED_FILES)
        left_alone_forget(table);
    else
        end_check(table, repaired, next % set->count);
}

void left_alone_find_repaired(const struct table *table, bool at_once)
{
    struct arena arena = {0};
    const struct left_alone *set = left_alone_of(&arena, table);
    size_t first = 0;

    if (set && set->unreadable_count > 0 && begin_check(table, at_once, &first))
        find_repaired(&arena, table, set, first);
    arena_release(&arena);
}

enum status left_alone_find_removed(struct arena *arena, const struct table *table, struct error *err)
{
    struct manifest_reader reader = manifest_reader_in(arena, table);
    struct entry_counts entries = {.set = left_alone_of(arena, table)};
    struct manifest_list list;
    struct draft draft = {0};

    if (!entries.set)
        return STATUS_OK;
    entries.counts = ARENA_ARRAY(arena, size_t, entries.set->key_count);
    TRY(manifest_list_read(&reader, table->current, &list, err));
    for (size_t i = 0; i < list.count; i++) {
        if (manifest_may_be_live(&list.items[i]))
            TRY(manifest_read(&reader, &list.items[i], WITHOUT_METRICS, left_count_entry, &entries, err));
    }
    draft.by_key = map_in(&draft.arena);
    for (size_t i = 0; i < entries.set->count; i++)
        left_draft_add_if_live(&draft, &entries, entries.set->files[i]);
    pthread_mutex_lock(&mutex);
    struct record *record = find_current(table);

    /* A set that a job has added to meanwhile is left to the next evaluation. */
    if (record && record->files && &record->files->set == entries.set)
        replace_files(record, &draft);
    pthread_mutex_unlock(&mutex);
    arena_release(&draft.arena);
    return STATUS_OK;
}

void left_alone_forget(const struct table *table)
{
    if (record_count == 0)
        return;
    pthread_mutex_lock(&mutex);
    struct record *record = find(key_of(table));

    if (record && record->avoid_spark_until_ms > clock_now_ms()) {
        left_set_release(record->files);
        record->files = NULL;
    } else if (record) {
        remove_record(record);
    }
    pthread_mutex_unlock(&mutex);
}

bool left_alone_note_spark_skipped(const struct table *table)
{
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&mutex);
    struct record *record = find_or_add(key_of(table), layout_hash_of(table));
    bool is_new = record->avoid_spark_until_ms <= now_ms;

    record->avoid_spark_until_ms = now_ms + AVOID_SPARK_MS;
    pthread_mutex_unlock(&mutex);
    return is_new;
}

bool left_alone_avoids_spark(const struct table *table)
{
    pthread_mutex_lock(&mutex);
    const struct record *record = find_current(table);
    bool avoids = record && (record->files || record->avoid_spark_until_ms > clock_now_ms());

    pthread_mutex_unlock(&mutex);
    return avoids;
}
