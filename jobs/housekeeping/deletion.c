#include "jobs/housekeeping/deletion.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/pool.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/iceberg/locations.h"
#include "jobs/housekeeping/housekeeping_job.h"
#include "jobs/housekeeping/shared_files.h"
#include "state/deletion_rows.h"

enum {
    BATCH_FILES = 4000, /* in one write to state.db */
    SLICE_FILES = 1000, /* in one request to S3 */
};

struct deletion_candidates *deletion_candidates_new(const struct job *job, struct arena *arena,
                                                    enum candidates_source source)
{
    return candidates_in(arena, source, job->context->scratch_dir, job->context->housekeeping_memory_bytes);
}

void deletion_warn(struct job *job, const char *text)
{
    job->row.note = job->row.note ? arena_printf(&job->arena, "%s; %s", job->row.note, text) : text;
}

enum status deletion_keep_shared(struct step *step, struct arena *arena, const struct table *table,
                                 struct deletion_list *list, struct error *err)
{
    struct job *job = step->job;
    struct shared_files_check check = {.registry = job->context->registry,
                                       .owner = {step->catalog, job->row.name, table},
                                       .depth = job->row.request ? CATCH_UP_QUICK : CATCH_UP_USUAL,
                                       .cancel = &job->cancel};

    if (!list->kept_shared)
        list->kept_shared = candidates_like(arena, list->to_delete);
    return shared_files_take_out(&check, arena, &list->to_delete, list->kept_shared, err);
}

struct page {
    struct arena arena;
    int64_t last_number;
    struct job_file *files; /* only those that are still to be deleted */
    size_t count;
    bool more;
};

static enum status next_page(const struct job *job, int64_t job_number, struct page *page, struct error *err)
{
    size_t read;

    arena_release(&page->arena);
    page->count = 0;
    TRY(job_files_find(job->context->state, &page->arena, job_number, page->last_number, BATCH_FILES,
                       &page->files, &read, err));
    page->more = read == BATCH_FILES;
    for (size_t i = 0; i < read; i++) {
        page->last_number = page->files[i].number;
        if (page->files[i].change == FILE_TO_DELETE)
            page->files[page->count++] = page->files[i];
    }
    return STATUS_OK;
}

static enum status add_list(const struct job *job, int64_t job_number, struct page *page,
                            struct deletion_candidates *files, struct error *err)
{
    page->last_number = 0;
    do {
        TRY(next_page(job, job_number, page, err));
        for (size_t i = 0; i < page->count; i++)
            TRY(candidates_add(files, &(struct listed_file){page->files[i].uri, page->files[i].size_bytes, 0},
                               err));
    } while (page->more);
    return STATUS_OK;
}

enum status deletion_add_unfinished(struct job *job, struct deletion_candidates *files, struct error *err)
{
    struct page page = {0};
    enum status status = STATUS_OK;
    int64_t *numbers;
    size_t count;

    TRY(deletion_jobs_find(job->context->state, &job->arena, &job->row, &numbers, &count, err));
    for (size_t i = 0; status == STATUS_OK && i < count; i++)
        status = add_list(job, numbers[i], &page, files, err);
    arena_release(&page.arena);
    return status;
}

struct storing {
    struct job *job;
    struct arena arena;
    struct job_file *files;
    size_t count;
    enum file_status status; /* of the files that are being stored */
    int64_t bytes;           /* likewise */
};

static enum status store_batch(struct storing *storing, struct error *err)
{
    struct job *job = storing->job;

    TRY(cancel_check(&job->cancel, err));
    TRY(job_row_save(job->context->state, &job->row,
                     &(struct job_change){.files = storing->files, .file_count = storing->count},
                     SURVIVES_KILL, err));
    arena_release(&storing->arena);
    storing->files = NULL;
    storing->count = 0;
    return STATUS_OK;
}

static enum status store_file(void *context, const struct listed_file *file, struct error *err)
{
    struct storing *storing = context;

    *ARENA_PUSH(&storing->arena, storing->files, storing->count) =
        (struct job_file){.uri = arena_strdup(&storing->arena, file->uri),
                          .change = storing->status,
                          .size_bytes = file->size,
                          .snapshot_id = NO_SNAPSHOT};
    storing->bytes += CLAMP(file->size, 0, INT64_MAX - storing->bytes);
    return storing->count < BATCH_FILES ? STATUS_OK : store_batch(storing, err);
}

static enum status store_part(struct storing *storing, const struct deletion_candidates *files,
                              enum file_status status, struct error *err)
{
    storing->status = status;
    storing->bytes = 0;
    return files ? candidates_each(files, store_file, storing, err) : STATUS_OK;
}

static void warn_of_kept(struct job *job, int64_t count, const char *why)
{
    if (count > 0)
        deletion_warn(
            job, arena_printf(&job->arena, "kept %lld file%s %s", (long long)count, text_plural(count), why));
}

/* The new list is whole before the old ones go, so that a crash loses no file. */
static enum status store(struct storing *storing, struct deletion_list list, struct error *err)
{
    const struct deletion_candidates *files = list.to_delete;
    struct job *job = storing->job;
    struct database *state = job->context->state;
    /* The jobs whose lists the new one replaces. A dry run replaces only its own. */
    int64_t *numbers = &job->row.number;
    size_t count = 1;
    int64_t last_number;

    if (!job->dry_run)
        TRY(deletion_jobs_find(state, &job->arena, &job->row, &numbers, &count, err));
    TRY(deletion_last_number(state, &last_number, err));
    TRY(store_part(storing, list.kept_imported, FILE_KEPT_IMPORTED, err));
    TRY(store_part(storing, list.kept_shared, FILE_KEPT_SHARED, err));
    TRY(store_part(storing, files, job->dry_run ? FILE_WOULD_DELETE : FILE_TO_DELETE, err));
    TRY(store_batch(storing, err));
    for (size_t i = 0; i < count; i++)
        TRY(deletion_withdraw(state, numbers[i], last_number, job->dry_run, err));
    warn_of_kept(job, list.kept_imported ? candidates_count(list.kept_imported) : 0,
                 "outside the table's folders, since sinter.expire.delete-imported is false");
    warn_of_kept(job, list.kept_shared ? candidates_count(list.kept_shared) : 0, "that another table has");
    if (job->dry_run) {
        job->row.tally.files_deleted = candidates_count(files);
        job->row.tally.bytes_deleted = storing->bytes;
        job->row.work_done = true;
    } else {
        job->row.files_planned = job->row.tally.files_deleted + candidates_count(files);
    }
    return job_row_save(state, &job->row, NULL, SURVIVES_POWER_LOSS, err);
}

enum status deletion_store(struct job *job, struct deletion_list list, struct error *err)
{
    struct storing storing = {.job = job};
    enum status status = store(&storing, list, err);

    arena_release(&storing.arena);
    return status;
}

/* Files that could not be deleted. */
struct refusals {
    int64_t count;
    struct error first;
};

struct removal {
    const struct job *job;
    const struct table *table;
    struct storage storage;
    struct page page;
    const char **uris;
    const char **problems;
    struct arena arenas[BATCH_FILES / SLICE_FILES];
    struct refusals own, imported; /* by where they lie */
    int64_t kept_by_storage;
};

/* Never fails, since `problems` has what went wrong with each file. */
static enum status remove_slice(void *context, size_t index, struct error *err)
{
    struct removal *removal = context;
    size_t first = index * SLICE_FILES, count = MIN(removal->page.count - first, SLICE_FILES);
    bool whole = storage_remove_many(&removal->storage, &removal->arenas[index], removal->uris + first, count,
                                     removal->problems + first, err) == STATUS_OK;

    for (size_t i = first; i < first + count; i++) {
        if ((whole || !removal->problems[i]) && storage_deletes(&removal->storage, removal->uris[i]))
            log_info("job %s deleted %s", removal->job->row.id, removal->uris[i]);
    }
    return STATUS_OK;
}

static enum status record_removals(struct job *job, struct removal *removal, struct error *err)
{
    struct page *page = &removal->page;
    struct job_change change = {0};
    struct number_range *ranges = NULL;
    struct job_tally *tally = &job->row.tally;
    int64_t files = 0, bytes = 0;

    for (size_t i = 0; i < page->count; i++) {
        if (removal->problems[i]) {
            struct refusals *refusals =
                location_is_own(removal->table, removal->uris[i]) ? &removal->own : &removal->imported;

            if (refusals->count++ == 0)
                error_set(&refusals->first, STATUS_UNAVAILABLE, "%s", removal->problems[i]);
            continue;
        }
        enum file_status status =
            storage_deletes(&removal->storage, removal->uris[i]) ? FILE_DELETED : FILE_KEPT_BY_STORAGE;
        /* Neighbouring files with the same outcome are recorded as one range. */
        bool extends_range =
            ranges && !removal->problems[i - 1] && ranges[change.deleted_count - 1].status == status;

        if (!extends_range)
            *ARENA_PUSH(&page->arena, ranges, change.deleted_count) =
                (struct number_range){.first = page->files[i].number, .status = status};
        ranges[change.deleted_count - 1].last = page->files[i].number;
        if (status == FILE_KEPT_BY_STORAGE) {
            removal->kept_by_storage++;
            job->row.files_planned--;
            continue;
        }
        files++;
        bytes += CLAMP(page->files[i].size_bytes, 0, INT64_MAX - tally->bytes_deleted - bytes);
    }
    change.deleted = ranges;
    tally->files_deleted += files;
    job->row.files_rewritten = tally->files_deleted;
    tally->bytes_deleted += bytes;
    metrics_add(job->kind->files_deleted, files);
    metrics_add(job->kind->bytes_deleted, bytes);
    return job_row_save(job->context->state, &job->row, &change, SURVIVES_KILL, err);
}

static enum status remove_page(struct step *step, struct removal *removal, struct error *err)
{
    struct page *page = &removal->page;
    size_t slices = (page->count + SLICE_FILES - 1) / SLICE_FILES;

    removal->uris = ARENA_ARRAY(&page->arena, const char *, page->count);
    removal->problems = ARENA_ARRAY(&page->arena, const char *, page->count);
    for (size_t i = 0; i < page->count; i++)
        removal->uris[i] = page->files[i].uri;
    TRY(housekeeping_check_allowed(step, err));
    size_t threads = storage_is_remote(removal->uris[0]) ? slices : (size_t)core_count();

    TRY(parallel_run(slices, threads, remove_slice, removal, NULL, err));

    enum status status = record_removals(step->job, removal, err);
    for (size_t i = 0; i < slices; i++)
        arena_release(&removal->arenas[i]);
    TRY(status);
    return fault_point("job.deleted", err);
}

/* A whole batch of failures in the table's own folders means that the storage is down, or refuses all.
 * Imported files may lie where Sinter can never delete, and must not hold up the others or fail every run. */
static enum status remove_all(struct step *step, struct removal *removal, struct error *err)
{
    struct job *job = step->job;

    do {
        TRY(next_page(job, job->row.number, &removal->page, err));
        if (removal->page.count > 0)
            TRY(remove_page(step, removal, err));
    } while (removal->page.more && removal->own.count < BATCH_FILES);
    warn_of_kept(job, removal->kept_by_storage, "in S3, since s3.delete-enabled is false");
    if (removal->own.count + removal->imported.count == 0)
        return STATUS_OK;
    /* These three may be why the deletions failed, and then they are the step's status. */
    TRY(cancel_check(&job->cancel, err));
    TRY(cutoff_check(err));
    TRY(blocking_check(clock_steady_us(), err));
    int64_t left = job->row.files_planned - job->row.tally.files_deleted;

    if (removal->own.count == 0) {
        deletion_warn(
            job,
            arena_printf(
                &job->arena,
                "%lld file%s outside the table's folders could not be deleted, and no run tries again: %s",
                (long long)left, text_plural(left), removal->imported.first.message));
        log_warning("job %s: %s", job->row.id, job->row.note);
        return STATUS_OK;
    }
    return error_set(err, STATUS_UNAVAILABLE,
                     "%lld file%s could not be deleted, and the next run tries again: %s", (long long)left,
                     text_plural(left), removal->own.first.message);
}

enum status deletion_run(struct step *step, const struct table *table, struct error *err)
{
    struct removal removal = {
        .job = step->job, .table = table, .storage = storage_with_cancel(table->storage, &step->job->cancel)};
    enum status status = remove_all(step, &removal, err);

    arena_release(&removal.page.arena);
    return status;
}

const char *deletion_summary(struct job *job)
{
    const struct job_tally *tally = &job->row.tally;

    return arena_printf(&job->arena, "deleted %lld file%s of %s", (long long)tally->files_deleted,
                        text_plural(tally->files_deleted), units_size(tally->bytes_deleted).text);
}
