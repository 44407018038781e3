#include "engine/batch_writer.h"

#include "base/files.h"
#include "base/log.h"
#include "engine/batches/row_parquet.h"

/* A failed write may leave a little, and other files come and go. */
#define FULL_DISK_FREE_BYTES (4 * MIB)

enum {
    POLL_MS = 10,
    AMPLE_SHARE_BYTES = 256 * MIB,
};

/* With 3/8 of the share each, two large flushes leave room for small ones. Where memory is short, one gets
 * 3/4 and the other waits, since very small commits would cost more than the wait. */
static int64_t usual_limit(void)
{
    int64_t share = budget_share(BUDGET_FLUSHES);

    return share / 8 * (share < AMPLE_SHARE_BYTES ? 6 : 3);
}

static enum status add_batch(struct row_memory *memory, const struct wal_batch *stored, struct error *err)
{
    struct arena arena = {0};
    struct batch_column batch;
    enum status status = wal_batch_parse(&arena, stored, &batch, err);

    if (status == STATUS_OK)
        row_memory_add(memory, &batch);
    arena_release(&arena);
    return status;
}

/* Lowers *count to the batches that fit, with an eighth of the memory kept for partitions that may need it.
 */
static enum status choose(const struct batch_task *task, struct row_memory *memory, size_t *count,
                          struct error *err)
{
    size_t chosen = 1;

    TRY(add_batch(memory, &task->batches[0], err));
    for (; chosen < *count; chosen++) {
        struct row_memory more = *memory;

        if (add_batch(&more, &task->batches[chosen], err) != STATUS_OK)
            break;
        bool fits_memory =
            row_memory_bytes(&more) + MIN(more.partition_bytes, usual_limit() / 8) <= usual_limit();
        bool fits_scratch = more.data_bytes <= task->scratch_bytes / 2;

        if (!fits_memory || !fits_scratch)
            break;
        *memory = more;
    }
    *count = chosen;
    return row_memory_check(memory, err);
}

/* Gives back all of the reservation but `bytes`. */
static void keep_reserved(struct batch_files *files, int64_t bytes)
{
    int64_t freed = MAX(files->reserved_bytes - bytes, 0);

    budget_release(files->use, freed);
    files->reserved_bytes -= freed;
}

/* Polls rather than queue in budget_reserve(). In that queue, a large flush that waits for a stalled one
 * would hold up every small flush behind it. */
static enum status reserve(const struct batch_task *task, struct batch_files *files, int64_t bytes,
                           struct error *err)
{
    while (!budget_try_reserve(task->use, bytes))
        TRY(cancel_sleep(task->cancel, POLL_MS, err));
    files->use = task->use;
    files->reserved_bytes = bytes;
    return STATUS_OK;
}

static enum status write_batches(const struct batch_task *task, const struct row_memory *memory,
                                 struct arena *arena, struct batch_files *files, struct error *err)
{
    size_t count = files->batch_count, partition_count;
    int64_t rows_bytes = row_memory_bytes(memory), limit = count > 1 ? usual_limit() : row_memory_limit();
    struct partition_budget budget = {.bytes_each = memory->file_bytes,
                                      .max_bytes = MIN(memory->partition_bytes, limit - rows_bytes)};
    struct batch_column *batches = ARENA_ARRAY(arena, struct batch_column, count);
    struct arranged *partitions;

    TRY(reserve(task, files, rows_bytes + budget.max_bytes, err));
    for (size_t i = 0; i < count; i++)
        TRY(wal_batch_load(arena, &task->batches[i], &batches[i], err));
    TRY(arrange_rows(arena, task->configured->table, task->order, batches, count, &budget, &partitions,
                     &partition_count, err));
    keep_reserved(files, rows_bytes + budget.used_bytes);
    TRY(row_parquet_write(memory, batches, count, partitions, partition_count, task->cancel, &files->staged,
                          err));
    /* The rows are freed before the caller uploads anything. Only the files' entries stay reserved. */
    arena_release(arena);
    keep_reserved(files,
                  budget.used_bytes + (int64_t)(files->staged.count - partition_count) * memory->file_bytes);
    return STATUS_OK;
}

static enum status try_batches(const struct batch_task *task, struct row_memory memory,
                               struct batch_files *files, struct error *err)
{
    struct arena arena = {0};

    files->staged.items = NULL;
    files->staged.count = 0;
    TRY(choose(task, &memory, &files->batch_count, err));
    enum status status = write_batches(task, &memory, &arena, files, err);

    arena_release(&arena);
    if (status != STATUS_OK)
        keep_reserved(files, 0);
    return status;
}

/* The files of a failed attempt are still in the folder, so the disk is as full as it was then. */
static bool has_filled_disk(const struct batch_files *files)
{
    return files_space(files->staged.folder).free_bytes < FULL_DISK_FREE_BYTES;
}

/* Only the rows themselves show how many partitions they have, and so how much memory and scratch space they
 * take, or that they are damaged. After such a failure the later half of the batches is left out, until the
 * rest can be written or the bad batch is the only one. */
static enum status write_what_fits(const struct batch_task *task, const struct row_memory *empty,
                                   struct batch_files *files, struct error *err)
{
    for (files->batch_count = task->count;; files->batch_count /= 2) {
        enum status status = try_batches(task, *empty, files, err);

        if (status == STATUS_UNAVAILABLE && files->batch_count > 1 && has_filled_disk(files)) {
            TRY(files_remove_folder(files->staged.folder, err));
            TRY(files_make_folder(files->staged.folder, err));
            continue;
        }
        if (status != STATUS_OVERLOADED && status != STATUS_CORRUPT)
            return status;
        files->first_is_bad = files->batch_count == 1;
        if (files->first_is_bad)
            return status;
    }
}

enum status batch_writer_write(struct arena *arena, const struct batch_task *task, struct batch_files *files,
                               struct error *err)
{
    struct arena scratch = {0};
    struct row_memory empty;

    *files = (struct batch_files){.staged = {.arena = arena, .folder = task->folder, .name = task->name}};
    enum status status = row_memory_begin(&scratch, task->configured, task->order, &empty, err);

    if (status == STATUS_OK)
        status = files_make_folder(files->staged.folder, err);
    if (status == STATUS_OK)
        status = write_what_fits(task, &empty, files, err);
    arena_release(&scratch);
    return status;
}

enum status batch_writer_publish(const struct batch_files *files, const struct storage *storage,
                                 const struct file_recorder *recorder, struct error *err)
{
    const struct staged_files *staged = &files->staged;

    for (size_t i = 0; i < staged->count; i++) {
        struct transfer file = {staged->items[i].path, staged_file_path(staged->arena, staged, i), 0};

        TRY(storage_publish(storage, recorder, &file, err));
    }
    return STATUS_OK;
}

void batch_writer_close(struct batch_files *files)
{
    struct error err;

    keep_reserved(files, 0);
    if (files->staged.folder && files_remove_folder(files->staged.folder, &err) != STATUS_OK)
        log_warning("%s", err.message);
}
