#include "jobs/housekeeping/expiry_files.h"

#include "evaluator/housekeeping.h"
#include "formats/iceberg/locations.h"
#include "formats/iceberg/statistics.h"
#include "tables/sharing.h"

struct filtering {
    struct reach *kept;
    struct reach_mark from;
    const struct table *table;
    const bool *remaining; /* NULL for all */
    const struct json *statistics_moves;
    struct deletion_candidates *out;
};

static enum status keep_reached(void *context, struct deletion_candidates *candidates, struct error *err)
{
    const struct filtering *filtering = context;
    const struct table *table = filtering->table;

    candidates_keep(candidates, table->metadata_location, 0);
    TRY(reach_metadata_log(table, candidates_keep_visited, candidates, err));
    TRY(reach_statistics(table, filtering->remaining, true, candidates_keep_visited, candidates, err));
    for (size_t i = 0; i < json_length(filtering->statistics_moves); i++)
        candidates_keep(candidates, statistics_moved_path(json_at(filtering->statistics_moves, i)), 0);
    return reach_visit(filtering->kept, table, filtering->from, reach_end(filtering->kept),
                       candidates_keep_visited, candidates, err);
}

static enum status add_unreached(void *context, const struct listed_file *file, struct error *err)
{
    return candidates_add(((const struct filtering *)context)->out, file, err);
}

enum status expiry_files_list(struct job *job, struct arena *arena, const struct expiry_files *files,
                              const struct table *table, const bool *expiring, struct error *err)
{
    struct reach *gone = reach_excluding(arena, files->kept);
    struct deletion_candidates *candidates = deletion_candidates_new(job, arena, FROM_METADATA);
    bool *remaining = ARENA_ARRAY(arena, bool, table->snapshot_count);
    struct filtering filtering = {.kept = files->kept,
                                  .table = table,
                                  .remaining = remaining,
                                  .statistics_moves = statistics_moves(arena, table, expiring),
                                  .out = files->unreached};

    for (size_t i = 0; i < table->snapshot_count; i++)
        remaining[i] = !expiring[i];
    TRY(deletion_add_unfinished(job, candidates, err));
    if (candidates_count(candidates) == 0 && !memchr(expiring, true, table->snapshot_count))
        return STATUS_OK;
    TRY_IN(reach_add(files->kept, table, remaining, err), "a snapshot that is to remain is unreadable");
    TRY(reach_add(gone, table, expiring, err));
    TRY(reach_visit(gone, table, (struct reach_mark){0}, reach_end(gone), candidates_add_visited, candidates,
                    err));
    TRY(reach_statistics(table, expiring, false, candidates_add_visited, candidates, err));
    if (reach_unreadable(gone) > 0)
        deletion_warn(job,
                      arena_printf(&job->arena,
                                   "%zu manifests or manifest lists of the expired snapshots could not be "
                                   "read; files that only they name are left to " ORPHANS_TYPE,
                                   reach_unreadable(gone)));
    return candidates_filter(candidates, keep_reached, add_unreached, &filtering, err);
}

enum status expiry_files_confirm(struct job *job, struct arena *arena, const struct expiry_files *files,
                                 const struct table *table, struct deletion_candidates **unreached,
                                 struct error *err)
{
    struct filtering filtering = {.kept = files->kept,
                                  .from = reach_end(files->kept),
                                  .table = table,
                                  .out = deletion_candidates_new(job, arena, FROM_METADATA)};

    *unreached = filtering.out;
    TRY_IN(reach_add(files->kept, table, NULL, err), "a snapshot that remains is unreadable");
    return candidates_filter(files->unreached, keep_reached, add_unreached, &filtering, err);
}

struct sorting {
    struct registry *registry;
    struct file_owner owner;
    bool deletes_imported;
    struct deletion_list list;
};

static enum status sort_by_owner(void *context, const struct listed_file *file, struct error *err)
{
    const struct sorting *sorting = context;

    if (location_is_own(sorting->owner.table, file->uri))
        return candidates_add(sorting->list.to_delete, file, err);
    /* A file in another table's location is that table's to delete, even if that table does not use it. */
    if (sharing_is_in_other_table(sorting->registry, &sorting->owner, file->uri))
        return candidates_add(sorting->list.kept_shared, file, err);
    if (sorting->deletes_imported)
        return candidates_add(sorting->list.to_delete, file, err);
    return candidates_add(sorting->list.kept_imported, file, err);
}

enum status expiry_files_sort(struct step *step, struct arena *arena,
                              const struct configured_table *configured,
                              struct deletion_candidates *unreached, struct deletion_list *list,
                              struct error *err)
{
    struct job *job = step->job;
    struct sorting sorting = {job->context->registry,
                              {step->catalog, job->row.name, configured->table},
                              configured->settings.delete_imported,
                              {unreached, deletion_candidates_new(job, arena, FROM_METADATA), NULL}};

    TRY(deletion_keep_shared(step, arena, configured->table, &sorting.list, err));
    const struct deletion_candidates *unshared = sorting.list.to_delete;

    sorting.list.to_delete = deletion_candidates_new(job, arena, FROM_METADATA);
    *list = sorting.list;
    return candidates_each(unshared, sort_by_owner, &sorting, err);
}
