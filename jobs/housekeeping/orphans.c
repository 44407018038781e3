/* Orphan removal: list the table's location, then load its metadata, and delete the old files that nothing
 * reaches. The listing comes first, so that a file which is committed meanwhile is in that metadata. Just
 * before deleting, the job checks the list against the table's newest version and other tables once more.
 *
 * The job refuses to delete anything if the listing lacks a file that the table uses, if the location has
 * another table's metadata or Sinter's own files, or if the orphans are more than sinter.orphans.max-share of
 * the location. A job that was cut short begins again. */
#include "jobs/housekeeping/housekeeping_job.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/iceberg/reach.h"
#include "jobs/housekeeping/deletion.h"
#include "jobs/housekeeping/unreferenced_files.h"
#include "state/deletion_rows.h"
#include "tables/sharing.h"

struct amount {
    int64_t files;
    double bytes;
};

struct search {
    struct step *step;
    const struct table *before; /* loaded before the listing, which therefore must show its files */
    const struct table *head;   /* loaded after it */
    const char *location;       /* canonical */
    int64_t age_ms;
    int64_t cutoff_ms;

    struct deletion_candidates *listed;
    struct listed_file *flink_manifests;
    size_t flink_count;
    struct strings pending; /* files of writers that have yet to commit them */
    struct reach *reach;
    struct reach_mark settled; /* the part of `reach` that is older than the listing */

    struct deletion_candidates *orphans;
    struct amount all, counted_orphans; /* for sinter.orphans.max-share */
};

static enum status note_listed(void *context, const struct listed_file *file, struct error *err)
{
    struct search *search = context;
    struct arena *arena = &search->step->arena;

    if (unreferenced_is_flink_manifest(file->uri))
        *ARENA_PUSH(arena, search->flink_manifests, search->flink_count) =
            (struct listed_file){arena_strdup(arena, file->uri), file->size, file->modified_ms};
    search->all.files++;
    search->all.bytes += (double)file->size;
    return candidates_add(search->listed, file, err);
}

static enum status note_pending(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct search *search = context;

    (void)err;
    strings_add(&search->step->arena, &search->pending, arena_strdup(&search->step->arena, entry->file.path));
    return STATUS_OK;
}

static bool is_gone(const struct search *search, const char *uri)
{
    struct error ignored;

    return storage_stat(search->before->storage, uri, &(struct file_stamp){0}, &ignored) == STATUS_NOT_FOUND;
}

/* After a restart, however late, Flink commits the files that these manifests name. Two sorts may be
 * unreadable without harm: one that is gone has been committed, which the next load shows, and a young one
 * may be half written. */
static enum status read_flink_manifests(struct search *search, struct error *err)
{
    struct manifest_reader reader = manifest_reader_in(&search->step->arena, search->before);

    for (size_t i = 0; i < search->flink_count; i++) {
        const struct listed_file *file = &search->flink_manifests[i];
        struct manifest manifest;
        enum status status = manifest_describe(&reader, file->uri, &manifest, err);

        if (status == STATUS_OK)
            status = manifest_read(&reader, &manifest, WITHOUT_PARTITION, note_pending, search, err);
        strings_add(&search->step->arena, &search->pending, file->uri);
        if (status == STATUS_CORRUPT &&
            (file->modified_ms >= search->cutoff_ms || is_gone(search, file->uri)))
            continue;
        TRY_IN(status, "cannot tell which files Flink has yet to commit");
    }
    return STATUS_OK;
}

static enum status keep(void *context, const char *uri, int64_t size_bytes, struct error *err)
{
    (void)err;
    candidates_keep(((const struct search *)context)->listed, uri, size_bytes);
    return STATUS_OK;
}

/* Like keep(), for a file that existed before the listing, and so must be in it. */
static enum status keep_listed(void *context, const char *uri, int64_t size_bytes, struct error *err)
{
    const struct search *search = context;
    struct arena arena = {0};

    if (candidates_keep(search->listed, uri, size_bytes))
        return STATUS_OK;
    bool inside = path_within(search->location, storage_canonical(&arena, uri)) != NULL;

    arena_release(&arena);
    if (!inside)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "the table uses %s, which the listing of its location lacks: the file is lost or "
                     "behind a link, or the listing cannot be trusted",
                     uri);
}

static enum status keep_live(void *context, struct deletion_candidates *candidates, struct error *err)
{
    struct search *search = context;
    const struct table *head = search->head;
    uri_visitor *keep_own =
        text_equal(head->metadata_location, search->before->metadata_location) ? keep_listed : keep;

    for (size_t i = 0; i < search->pending.count; i++)
        candidates_keep(candidates, search->pending.items[i], 0);
    TRY(keep_own(search, head->metadata_location, 0, err));
    TRY(reach_statistics(head, NULL, true, keep_own, search, err));
    TRY(reach_metadata_log(head, keep, search, err));
    TRY(reach_visit(search->reach, head, (struct reach_mark){0}, search->settled, keep_listed, search, err));
    return reach_visit(search->reach, head, search->settled, reach_end(search->reach), keep, search, err);
}

/* A checksum file goes with its file, so it is an orphan only once that is gone. */
static bool is_protected(const struct search *search, const char *uri)
{
    struct arena arena = {0};
    bool is_checksum = unreferenced_is_checksum(uri);
    const char *file = is_checksum ? unreferenced_checksummed_file(&arena, uri) : uri;
    const char *path = path_within(search->location, storage_canonical(&arena, file));
    bool skipped =
        !path || unreferenced_is_protected(search->head, path) || (is_checksum && !is_gone(search, file));

    arena_release(&arena);
    return skipped;
}

/* These do not count towards sinter.orphans.max-share. They pile up by design, and would hide the share of
 * the other files. */
static bool is_outside_share(const char *uri)
{
    return unreferenced_is_metadata(uri) || unreferenced_is_checksum(uri);
}

static enum status note_unreached(void *context, const struct listed_file *file, struct error *err)
{
    struct search *search = context;
    struct job *job = search->step->job;
    int64_t *again_ms = &housekeeping_of(job)->outcome.again_ms;
    bool skipped = is_protected(search, file->uri);

    if (skipped || is_outside_share(file->uri)) {
        search->all.files--;
        search->all.bytes -= (double)file->size;
    }
    if (skipped)
        return STATUS_OK;
    if (unreferenced_is_metadata(file->uri)) {
        TRY(cancel_check(&job->cancel, err));
        TRY(unreferenced_check_metadata(search->head, file, err));
    }
    /* A file without a time has no age. */
    if (file->modified_ms <= 0)
        return STATUS_OK;
    if (file->modified_ms >= search->cutoff_ms) {
        int64_t old_enough_ms = clock_after(file->modified_ms, search->age_ms + 1);

        *again_ms = *again_ms ? MIN(*again_ms, old_enough_ms) : old_enough_ms;
        return STATUS_OK;
    }
    return candidates_add(search->orphans, file, err);
}

static enum status follow_snapshots(struct search *search, struct error *err)
{
    const struct table *head = search->head;
    bool *settled = ARENA_ARRAY(&search->step->arena, bool, head->snapshot_count);

    for (size_t i = 0; i < head->snapshot_count; i++)
        settled[i] = table_snapshot(search->before, head->snapshots[i].id) != NULL;
    TRY(reach_add(search->reach, head, settled, err));
    search->settled = reach_end(search->reach);
    return reach_add(search->reach, head, NULL, err);
}

static enum status reload(struct search *search, struct error *err)
{
    struct step *step = search->step;
    struct table *newer;
    struct configured_table configured;

    TRY(housekeeping_check_allowed(step, err));
    TRY(catalog_load(step->catalog->client, &step->arena, step->job->row.name,
                     catalog_version_of(search->head->metadata_location), &newer, err));
    if (!newer)
        return STATUS_OK;
    if (!text_equal(newer->uuid, search->head->uuid))
        return error_set(err, STATUS_NOT_FOUND,
                         "the table has been dropped or renamed, and %s is now another one",
                         table_name_text(&step->arena, step->job->row.name));
    TRY(housekeeping_judge(step, &step->arena, newer, &configured, err));
    if (!text_equal(newer->location, search->head->location))
        return error_set(err, STATUS_CONFLICT, "the table has moved to %s", newer->location);
    search->head = newer;
    return STATUS_OK;
}

/* The log's files and the databases can be old, and no table names them. */
static enum status check_own_state(const struct search *search, struct error *err)
{
    const struct job_context *context = search->step->job->context;
    const char *folders[] = {context->data_dir, context->wal_location};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (folders[i] && path_within(search->location, storage_canonical(&search->step->arena, folders[i])))
            return error_set(err, STATUS_UNSUPPORTED,
                             "Sinter keeps its own files in %s, which is in the table's location",
                             folders[i]);
    }
    return STATUS_OK;
}

static enum status find_orphans(struct search *search, struct error *err)
{
    struct step *step = search->step;
    struct job *job = step->job;
    struct registry *registry = job->context->registry;
    struct storage storage = storage_with_cancel(search->before->storage, &job->cancel);

    TRY(check_own_state(search, err));
    TRY(catalog_check_shows_all(step->catalog->client, search->before, err));
    TRY(storage_list(&storage, search->before->location, note_listed, search, err));
    TRY(fault_point("job.listed", err));
    /* The order matters. A pending file that is committed after the next two calls is on one of their lists,
     * and one that is committed before them is in the head that is loaded afterwards. */
    TRY(loose_files_of_all(job->context->state, &step->arena, &search->pending, err));
    TRY(read_flink_manifests(search, err));
    TRY(reload(search, err));
    struct file_owner owner = {step->catalog, job->row.name, search->head};

    TRY(sharing_catch_up(registry, &owner, CATCH_UP_WHOLE, &job->cancel, err));
    TRY(overlap_check_location(registry, &owner, err));
    TRY(follow_snapshots(search, err));
    return candidates_filter(search->listed, keep_live, note_unreached, search, err);
}

static enum status add_orphan(void *context, const struct listed_file *file, struct error *err)
{
    return candidates_add(((const struct search *)context)->orphans, file, err);
}

static enum status keep_newest(void *context, struct deletion_candidates *candidates, struct error *err)
{
    struct search *search = context;

    candidates_keep(candidates, search->head->metadata_location, 0);
    TRY(reach_statistics(search->head, NULL, true, keep, search, err));
    TRY(reach_metadata_log(search->head, keep, search, err));
    return reach_visit(search->reach, search->head, search->settled, reach_end(search->reach), keep, search,
                       err);
}

/* A commit during the search may have taken an old file in, as an import does. */
static enum status follow_last_commits(struct search *search, struct error *err)
{
    const struct table *searched = search->head;

    TRY(reload(search, err));
    if (search->head == searched)
        return STATUS_OK;
    search->settled = reach_end(search->reach);
    search->listed = search->orphans;
    search->orphans = deletion_candidates_new(search->step->job, &search->step->arena, FROM_LISTING);
    TRY(reach_add(search->reach, search->head, NULL, err));
    return candidates_filter(search->listed, keep_newest, add_orphan, search, err);
}

static enum status count_orphan(void *context, const struct listed_file *file, struct error *err)
{
    struct amount *counted_orphans = context;

    (void)err;
    if (!is_outside_share(file->uri)) {
        counted_orphans->files++;
        counted_orphans->bytes += (double)file->size;
    }
    return STATUS_OK;
}

/* Takes the files that other tables reach off the orphans. */
static enum status keep_shared(struct search *search, struct deletion_list *list, struct error *err)
{
    *list = (struct deletion_list){.to_delete = search->orphans};
    TRY(deletion_keep_shared(search->step, &search->step->arena, search->head, list, err));
    search->orphans = list->to_delete;
    return STATUS_OK;
}

/* Storing a long list takes time, in which this table or another may have taken a file in. */
static enum status delete_orphans(struct search *search, struct error *err)
{
    int64_t stored = candidates_count(search->orphans);
    struct deletion_list list;

    TRY(follow_last_commits(search, err));
    TRY(keep_shared(search, &list, err));
    if (candidates_count(list.to_delete) != stored)
        TRY(deletion_store(search->step->job, list, err));
    return deletion_run(search->step, search->head, err);
}

static const char *explain_excess(const struct search *search, double max_share)
{
    const struct amount *all = &search->all, *counted_orphans = &search->counted_orphans;
    bool is_within_share = (double)counted_orphans->files <= max_share * (double)all->files &&
                           counted_orphans->bytes <= max_share * all->bytes;

    if (is_within_share || housekeeping_of(search->step->job)->request.force)
        return NULL;
    return arena_printf(
        &search->step->job->arena,
        "%lld of the location's %lld files, and %s of its %s, look like orphans, which is above "
        "sinter.orphans.max-share (%g); check them with a dry run, and then use force",
        (long long)counted_orphans->files, (long long)all->files,
        units_size((int64_t)counted_orphans->bytes).text, units_size((int64_t)all->bytes).text, max_share);
}

static enum status take_step(struct step *step, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct arena *arena = &step->arena;
    struct configured_table configured;

    *more = false;
    job->interrupted = false;
    TRY(housekeeping_load(step, arena, &configured, err));
    const struct housekeeping_request *request = &housekeeping_of(job)->request;
    int64_t age_ms = request->has_age ? request->age_ms : housekeeping_orphan_age_ms(&configured.settings);
    struct search search = {.step = step,
                            .before = configured.table,
                            .head = configured.table,
                            .location = storage_canonical(arena, configured.table->location),
                            .age_ms = MIN(age_ms, NEVER - 1),
                            .cutoff_ms = clock_now_ms() - age_ms,
                            .listed = deletion_candidates_new(job, arena, FROM_LISTING),
                            .reach = reach_in(arena, &job->cancel),
                            .orphans = deletion_candidates_new(job, arena, FROM_LISTING)};

    struct deletion_list list;

    TRY(find_orphans(&search, err));
    TRY(keep_shared(&search, &list, err));
    TRY(candidates_each(search.orphans, count_orphan, &search.counted_orphans, err));
    const char *refusal = explain_excess(&search, configured.settings.orphans_max_share);

    if (refusal && !job->dry_run)
        return error_set(err, STATUS_UNSUPPORTED, "%s", refusal);
    job->row.note = refusal;
    TRY(deletion_store(job, list, err));
    TRY(fault_point("job.planned", err));
    if (job->dry_run || candidates_count(search.orphans) == 0)
        return STATUS_OK;
    return delete_orphans(&search, err);
}

static const char *summarize_job(struct job *job)
{
    return arena_printf(&job->arena, "%s%s", housekeeping_summary_prefix(job), deletion_summary(job));
}

const struct job_kind orphans_kind = {
    .type = ORPHANS_TYPE,
    .ended = {COUNT_ORPHAN_RUNS_SUCCEEDED, COUNT_ORPHAN_RUNS_FAILED, COUNT_ORPHAN_RUNS_CANCELLED},
    .deletes = true,
    .files_deleted = COUNT_ORPHAN_FILES,
    .bytes_deleted = COUNT_ORPHAN_BYTES,
    HOUSEKEEPING_KIND_MEMBERS,
    .summarize = summarize_job,
    .take_step = take_step,
    .review = housekeeping_review,
};
