/* Entries are encoded as they are read, and wait in a spool. Only a small index of them is sorted.
 *
 * A merge has three phases. Several threads read the inputs, and add to the spool, the index and the
 * partitions under the mutex. One thread sorts the index. Then each thread writes one shard of it, and only
 * reads what is shared. */
#include "formats/iceberg/manifest_merge.h"

#include "base/parallel.h"
#include "base/spool.h"
#include "formats/iceberg/manifest_parallel.h"

#include <stdlib.h>

enum {
    MAX_ENTRIES = 2000000, /* in one merge, which bounds the index */
    MIN_SHARD_BYTES = 4 * MIB,
    INPUTS_PER_SHARD = 4,
    ENTRIES_PER_CANCEL_CHECK = 1024,
};

/* A manifest holds one spec, and either data or deletes, so each spec has two groups. */
static size_t group_of(const struct table *table, const struct manifest *manifest)
{
    return 2 * (size_t)(table_spec(table, manifest->spec_id) - table->specs) + manifest->holds_deletes;
}

static bool is_in_scope(const struct table *table, const struct manifest *manifest, int64_t below_bytes)
{
    const struct partition_spec *spec = table_spec(table, manifest->spec_id);

    return manifest->length < below_bytes && manifest_may_be_live(manifest) && spec &&
           !spec_has_opaque_field(spec);
}

struct manifest_list manifests_choose(struct arena *arena, const struct table *table,
                                      const struct manifest_list *list, enum merge_scope scope)
{
    size_t *counts = ARENA_ARRAY(arena, size_t, 2 * table->spec_count);
    int64_t target_bytes = manifest_target_bytes(table), entries = 0;
    struct manifest_list chosen = {0};
    int64_t below_bytes = scope == MERGE_SMALL ? target_bytes / 2 : INT64_MAX;

    for (size_t i = 0; i < list->count; i++) {
        if (is_in_scope(table, &list->items[i], below_bytes))
            counts[group_of(table, &list->items[i])]++;
    }
    for (size_t i = 0; i < list->count && entries < MAX_ENTRIES; i++) {
        const struct manifest *manifest = &list->items[i];

        if (!is_in_scope(table, manifest, below_bytes))
            continue;

        bool is_alone = counts[group_of(table, manifest)] < 2;

        if (is_alone && manifest->length < 2 * target_bytes)
            continue;
        *ARENA_PUSH(arena, chosen.items, chosen.count) = *manifest;
        entries += manifest->file_counts[ENTRY_ADDED] + manifest->file_counts[ENTRY_EXISTING];
    }
    return chosen;
}

struct partition {
    struct bytes key;
    const struct partition_spec *spec;
    size_t rank;
};

struct indexed {
    const struct partition *partition;
    int64_t offset;
    int64_t sequence_number;
    int64_t record_count;
    uint32_t size;
    bool deletes;
};

/* A stretch of the sorted entries, which one thread writes. */
struct shard {
    struct arena arena;
    size_t first, end;
    struct manifest_list written;
};

struct merge {
    struct arena arena;
    const struct table *table;
    const struct manifest_list *inputs;
    const struct merge_options *options;
    const struct snapshot_files *files;

    pthread_mutex_t mutex;
    struct spool *spool;
    struct map *partitions_by_key;
    struct partition **partitions;
    size_t partition_count;
    struct buffer *index; /* of struct indexed */
    struct indexed *entries;
    size_t count;
    struct shard *shards;
};

struct reading {
    struct merge *merge;
    struct buffer record;
};

static const struct partition *intern(struct merge *merge, struct bytes key)
{
    struct partition *partition = map_get(merge->partitions_by_key, key);

    if (!partition) {
        partition = ARENA_NEW(&merge->arena, struct partition);
        partition->key = arena_copy(&merge->arena, key);
        partition->spec = table_spec(merge->table, partition_key_spec_id(key));
        map_put(&merge->arena, merge->partitions_by_key, partition->key, partition);
        *ARENA_PUSH(&merge->arena, merge->partitions, merge->partition_count) = partition;
    }
    return partition;
}

static enum status take_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct reading *reading = context;
    struct merge *merge = reading->merge;
    struct manifest_entry carried = *entry;

    if (entry->status == ENTRY_DELETED)
        return STATUS_OK;
    carried.status = ENTRY_EXISTING;
    buffer_resize(&reading->record, 0);
    TRY(manifest_entry_encode(merge->table, &carried, &reading->record, err));

    pthread_mutex_lock(&merge->mutex);
    struct indexed indexed = {intern(merge, entry->file.partition),
                              spool_size(merge->spool),
                              entry->sequence_number,
                              entry->file.record_count,
                              (uint32_t)reading->record.size,
                              entry->file.content != CONTENT_DATA};
    buffer_add(merge->index, &indexed, sizeof indexed);
    enum status status = spool_add(merge->spool, buffer_bytes(&reading->record), err);
    pthread_mutex_unlock(&merge->mutex);
    return status;
}

static enum status read_input(void *context, struct manifest_reader *reader, size_t index, struct error *err)
{
    struct reading reading = {.merge = context};
    const struct manifest *manifest = &reading.merge->inputs->items[index];

    if (manifest->key_metadata.size > 0)
        return error_set(err, STATUS_UNSUPPORTED, "%s is encrypted", manifest->path);
    enum status status = manifest_read(reader, manifest, WITH_METRICS, take_entry, &reading, err);

    buffer_free(&reading.record);
    return status;
}

static int by_values(const void *left, const void *right)
{
    const struct partition *a = *(struct partition *const *)left, *b = *(struct partition *const *)right;
    struct cursor in_a = partition_key_values(a->key), in_b = partition_key_values(b->key);

    if (a->spec != b->spec)
        return a->spec < b->spec ? -1 : 1;
    for (size_t i = 0; i < a->spec->field_count; i++) {
        const struct type *type = a->spec->fields[i].type;
        struct value x = partition_key_next(&in_a, type), y = partition_key_next(&in_b, type);
        int order = x.is_null || y.is_null ? y.is_null - x.is_null : value_compare(type, &x, &y);

        if (order)
            return order;
    }
    return 0;
}

static int by_place(const void *left, const void *right)
{
    const struct indexed *a = left, *b = right;

    if (a->deletes != b->deletes)
        return a->deletes - b->deletes;
    if (a->partition != b->partition)
        return a->partition->rank < b->partition->rank ? -1 : 1;
    if (a->sequence_number != b->sequence_number)
        return a->sequence_number < b->sequence_number ? -1 : 1;
    return COMPARE(a->offset, b->offset);
}

static void sort_entries(struct merge *merge)
{
    merge->entries = (void *)merge->index->data;
    merge->count = merge->index->size / sizeof *merge->entries;
    if (merge->count == 0)
        return;
    qsort(merge->partitions, merge->partition_count, sizeof(struct partition *), by_values);
    for (size_t i = 0; i < merge->partition_count; i++)
        merge->partitions[i]->rank = i;
    qsort(merge->entries, merge->count, sizeof *merge->entries, by_place);
}

static enum status write_shard(void *context, size_t number, struct error *err)
{
    const struct merge *merge = context;
    struct shard *shard = &merge->shards[number];
    struct snapshot_files *files = ARENA_NEW(&shard->arena, struct snapshot_files);
    struct buffer *record = buffer_in(&shard->arena);
    struct manifest_writer *writer;

    *files = (struct snapshot_files){&shard->arena, merge->files->recorder,
                                     arena_printf(&shard->arena, "%s-%zu", merge->files->name, number),
                                     merge->files->snapshot_id, 0};
    writer = manifest_writer_open(&shard->arena, merge->table, files, &shard->written);
    for (size_t i = shard->first; i < shard->end; i++) {
        const struct indexed *entry = &merge->entries[i];

        if (i % ENTRIES_PER_CANCEL_CHECK == 0)
            TRY(cancel_check(merge->options->cancel, err));
        buffer_resize(record, 0);
        TRY(spool_read(merge->spool, entry->offset, entry->size, record, err));
        TRY(manifest_writer_add_encoded(writer,
                                        &(struct encoded_entry){ENTRY_EXISTING, entry->deletes,
                                                                entry->sequence_number, entry->record_count,
                                                                entry->partition->key, buffer_bytes(record)},
                                        err));
    }
    return manifest_writer_finish(writer, err);
}

/* Each shard ends with a manifest below the target size, so there are only as many as save time. */
static size_t plan_shards(struct merge *merge, struct arena *arena)
{
    size_t max_count = MIN(manifest_thread_count(merge->table), merge->inputs->count / INPUTS_PER_SHARD + 1);
    size_t count = (size_t)CLAMP(spool_size(merge->spool) / MIN_SHARD_BYTES, 1, (int64_t)max_count);

    merge->shards = ARENA_ARRAY(arena, struct shard, count);
    for (size_t i = 0; i < count; i++) {
        merge->shards[i].first = merge->count * i / count;
        merge->shards[i].end = merge->count * (i + 1) / count;
        arena_defer_release(arena, &merge->shards[i].arena);
    }
    return count;
}

static enum status run(struct merge *merge, struct arena *arena, struct manifest_list *outputs,
                       struct error *err)
{
    int64_t written = 0;

    TRY(manifest_run_parallel(merge->table, merge->options->cancel, merge->inputs->count, read_input, merge,
                              err));
    sort_entries(merge);
    size_t shard_count = plan_shards(merge, arena);

    TRY(parallel_run(shard_count, shard_count, write_shard, merge, NULL, err));
    for (const struct shard *shard = merge->shards; shard < merge->shards + shard_count; shard++) {
        for (size_t i = 0; i < shard->written.count; i++) {
            *ARENA_PUSH(arena, outputs->items, outputs->count) = shard->written.items[i];
            written += shard->written.items[i].file_counts[ENTRY_EXISTING];
        }
    }
    if (written != (int64_t)merge->count)
        return error_set(err, STATUS_CORRUPT, "%zu entries were read and %lld written", merge->count,
                         (long long)written);
    return STATUS_OK;
}

enum status manifests_merge(const struct table *table, const struct manifest_list *inputs,
                            const struct merge_options *options, struct snapshot_files *files,
                            struct manifest_list *outputs, struct error *err)
{
    struct merge merge = {.table = table,
                          .inputs = inputs,
                          .options = options,
                          .files = files,
                          .mutex = PTHREAD_MUTEX_INITIALIZER};

    merge.spool = spool_in(&merge.arena, options->scratch_dir, options->memory_bytes);
    merge.partitions_by_key = map_in(&merge.arena);
    merge.index = buffer_in(&merge.arena);
    *outputs = (struct manifest_list){0};

    enum status status = run(&merge, files->arena, outputs, err);
    arena_release(&merge.arena);
    return status;
}
