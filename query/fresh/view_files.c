#include "query/fresh/view_files.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/metrics.h"
#include "base/random.h"
#include "engine/batch_writer.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/snapshot_draft.h"

#include <stdlib.h>

#define ROWS_PROPERTY "sinter.fresh-rows"

struct part {
    struct link link;
    struct arena arena;
    struct lease lease;
    uint64_t hash; /* of its batches and of the table's layout */
    struct mark first;
    size_t batch_count;
    int64_t row_count;
    struct data_file *files;
    size_t file_count;
};

/* The writing of one view. */
struct writing {
    struct view_files *files;
    const struct view_input *input;
    struct arena *arena;
    uint64_t layout;      /* a hash of the table's location, partitioning and schema */
    struct part **starts; /* for each batch, the part that begins with it, if any */
};

uint64_t batches_hash(const struct wal_batch *batches, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t facts[] = {batches[i].position.epoch, (uint64_t)batches[i].position.sequence,
                            (uint64_t)batches[i].row_count};

        seed = hash_bytes(bytes_of(facts, sizeof facts), seed);
    }
    return seed;
}

static struct part *part_of(struct link *link)
{
    return CONTAINER_OF(link, struct part, link);
}

static void part_free(struct part *part)
{
    list_remove(&part->link);
    arena_release(&part->arena);
    free(part);
}

void view_files_clear(struct view_files *files)
{
    for (struct link *link = files->parts.first, *next; link; link = next) {
        next = link->next;
        part_free(part_of(link));
    }
    arena_release(&files->arena);
    *files = (struct view_files){0};
}

enum status view_files_renew(struct view_files *files, struct leases *leases, struct error *err)
{
    TRY(lease_renew(leases, &files->lease, err));
    for (struct link *link = files->parts.first; link; link = link->next)
        TRY(lease_renew(leases, &part_of(link)->lease, err));
    return STATUS_OK;
}

/* The table as it would be if all its new files went to the folder. Nothing there is used again after a
 * crash, so nothing is synced. */
static struct table *redirected(const struct writing *writing, const char *folder)
{
    struct table *table = ARENA_NEW(writing->arena, struct table);
    struct storage *storage = ARENA_NEW(writing->arena, struct storage);

    *table = *writing->input->configured->table;
    struct json *properties =
        table->properties ? json_copy(writing->arena, table->properties) : json_new_object(writing->arena);

    json_put_text(properties, "write.data.path", folder);
    json_put_text(properties, "write.metadata.path", folder);
    *storage = *table->storage;
    storage->transient = true;
    table->properties = properties;
    table->storage = storage;
    return table;
}

static enum status begin_folder(const struct writing *writing, struct arena *arena, bool pins,
                                struct lease *lease, struct error *err)
{
    const struct view_input *input = writing->input;

    return lease_begin(input->leases, arena, input->catalog, input->name, input->configured->table, pins,
                       lease, err);
}

static enum status write_rows(const struct writing *writing, const struct wal_batch *batches, size_t count,
                              struct part *part, struct error *err)
{
    const struct fresh_config *config = writing->input->config;
    struct configured_table configured = *writing->input->configured;
    struct batch_task task = {
        .configured = &configured,
        .order = &(struct sort_order){0},
        .batches = batches,
        .count = count,
        .name = "rows",
        .folder = arena_printf(writing->arena, "%s/fresh-%s", config->scratch_dir, random_uuid().text),
        .use = BUDGET_QUERIES,
        .scratch_bytes = config->scratch_bytes};
    struct batch_files files;

    configured.table = redirected(writing, part->lease.folder);
    enum status status = batch_writer_write(&part->arena, &task, &files, err);

    if (status == STATUS_OK)
        status = batch_writer_publish(&files, configured.table->storage, NULL, err);
    batch_writer_close(&files);
    part->batch_count = files.batch_count;
    part->files = files.staged.items;
    part->file_count = files.staged.count;
    return status;
}

/* Writes as many of the batches from `first` to `end` as the memory allows, and one at least. */
static enum status write_part(struct writing *writing, size_t first, size_t end, struct error *err)
{
    const struct wal_batch *batches = writing->input->batches + first;
    struct part *part = memory_zeroed(sizeof *part);
    enum status status = begin_folder(writing, &part->arena, false, &part->lease, err);

    if (status == STATUS_OK)
        status = lease_end_writing(writing->input->leases, &part->lease,
                                   write_rows(writing, batches, end - first, part, err), err);
    if (status != STATUS_OK) {
        part_free(part);
        return status;
    }
    for (size_t i = 0; i < part->batch_count; i++)
        part->row_count += batches[i].row_count;
    part->first = batches->position;
    part->hash = batches_hash(batches, part->batch_count, writing->layout);
    metrics_add(COUNT_FRESH_ROWS_WRITTEN, part->row_count);
    list_append(&writing->files->parts, &part->link);
    writing->starts[first] = part;
    return STATUS_OK;
}

/* The index of the part's first batch among the view's batches, or their count if the view lacks any of the
 * part's. */
static size_t index_of_part(const struct writing *writing, const struct part *part)
{
    const struct view_input *input = writing->input;

    for (size_t i = 0; i + part->batch_count <= input->count; i++) {
        const struct mark *position = &input->batches[i].position;

        if (position->epoch == part->first.epoch && position->sequence == part->first.sequence &&
            batches_hash(&input->batches[i], part->batch_count, writing->layout) == part->hash)
            return i;
    }
    return input->count;
}

/* A part is of no more use once any of its batches is flushed. */
static enum status keep_reusable_parts(struct writing *writing, struct error *err)
{
    for (struct link *link = writing->files->parts.first, *next; link; link = next) {
        struct part *part = part_of(link);
        size_t index = index_of_part(writing, part);
        enum status status = STATUS_NOT_FOUND;

        next = link->next;
        if (index < writing->input->count)
            status = lease_renew(writing->input->leases, &part->lease, err);
        if (status == STATUS_OK)
            writing->starts[index] = part;
        else if (status == STATUS_NOT_FOUND)
            part_free(part);
        else
            return status;
    }
    return STATUS_OK;
}

/* A part that has less than twice as many rows as come after it is dropped, and written again together with
 * those. So a view has a logarithmic number of parts, and a row is written a logarithmic number of times. */
static void merge_small_parts(struct writing *writing)
{
    int64_t new_rows = 0;

    for (size_t i = writing->input->count; i-- > 0;) {
        struct part *part = writing->starts[i];

        new_rows += writing->input->batches[i].row_count;
        if (part && part->row_count >= 2 * (new_rows - part->row_count))
            return;
        if (part)
            part_free(part);
        writing->starts[i] = NULL;
    }
}

static enum status write_parts(struct writing *writing, struct error *err)
{
    size_t count = writing->input->count;

    TRY(keep_reusable_parts(writing, err));
    merge_small_parts(writing);
    for (size_t i = 0; i < count; i += writing->starts[i]->batch_count) {
        size_t end = i;

        while (end < count && !writing->starts[end])
            end++;
        if (end > i)
            TRY(write_part(writing, i, end, err));
    }
    return STATUS_OK;
}

/* The snapshot that a flush would add, applied to a copy of the metadata. */
static enum status write_snapshot(struct writing *writing, struct bytes *text, struct error *err)
{
    struct view_files *files = writing->files;
    struct arena *arena = writing->arena;
    const struct table *table = redirected(writing, files->lease.folder);
    struct json *summary = json_new_object(arena), *commit, *metadata;
    struct file_change change = {.operation = "append", .summary = summary, .added_sequence_number = UNSET};
    struct data_file *added = NULL;
    int64_t rows = 0;

    for (struct link *link = files->parts.first; link; link = link->next) {
        rows += part_of(link)->row_count;
        for (size_t i = 0; i < part_of(link)->file_count; i++)
            *ARENA_PUSH(arena, added, change.added_count) = part_of(link)->files[i];
    }
    change.added = added;
    json_put_digits(summary, ROWS_PROPERTY, rows);
    json_put_digits(summary, OLDEST_ROW_PROPERTY, writing->input->batches[0].position.time_ms);
    TRY(draft_commit(draft_begin(arena, &change, NULL, "fresh"), arena, table, clock_now_ms(), &commit,
                     &(struct strings){0}, err));
    TRY(commit_apply(arena, table, commit, clock_now_ms(), &metadata, err));
    *text = bytes_of_text(json_print(metadata));
    /* ClickHouse accepts only "<version>-<uuid>", and caches a file by its path. The version is 0 so that
     * whoever looks for a table's highest version never finds a view. */
    files->metadata_location =
        arena_printf(&files->arena, "%s/00000-%s.metadata.json", files->lease.folder, random_uuid().text);
    TRY(storage_write(table->storage, NULL, files->metadata_location, *text, err));
    files->snapshot_id = json_get_int64(commit_snapshot(commit), "snapshot-id", NO_SNAPSHOT);
    return fault_point("fresh.written", err);
}

static enum status write_view(struct writing *writing, struct bytes *metadata, struct error *err)
{
    struct view_files *files = writing->files;
    struct leases *leases = writing->input->leases;

    TRY(write_parts(writing, err));
    TRY(begin_folder(writing, &files->arena, true, &files->lease, err));
    TRY(lease_end_writing(leases, &files->lease, write_snapshot(writing, metadata, err), err));
    return view_files_renew(files, leases, err);
}

enum status view_files_write(struct view_files *files, struct arena *arena, const struct view_input *input,
                             struct bytes *metadata, struct error *err)
{
    const struct table *table = input->configured->table;
    /* The id of a spec that has been removed may be given to another. */
    const char *layout =
        arena_printf(arena, "%s %d %s %s", table->location, table_default_spec(table)->id,
                     json_print(json_get(table->json, "partition-specs")), json_print(table->schema->json));
    struct writing writing = {files, input, arena, hash_bytes(bytes_of_text(layout), 0),
                              ARENA_ARRAY(arena, struct part *, input->count)};

    arena_release(&files->arena);
    enum status status = write_view(&writing, metadata, err);

    /* To the caller, STATUS_NOT_FOUND would mean that there is no such table. */
    if (status == STATUS_NOT_FOUND)
        status = err->status = STATUS_UNAVAILABLE;
    return status;
}
