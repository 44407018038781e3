#include "jobs/compaction/spark_commits.h"

#include "base/text.h"
#include "jobs/intent.h"

struct listing {
    struct arena *arena;
    int64_t snapshot_id;
    struct job_file *files;
    size_t count;
};

static bool is_of(const struct job *job, const struct snapshot *snapshot)
{
    return text_equal(snapshot_summary(snapshot, JOB_ID_PROPERTY), job->row.id);
}

static enum status list_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct listing *listing = context;
    const struct data_file *file = &entry->file;

    (void)err;
    if (entry->status != ENTRY_EXISTING && entry->snapshot_id == listing->snapshot_id)
        *ARENA_PUSH(listing->arena, listing->files, listing->count) =
            (struct job_file){.uri = arena_strdup(listing->arena, file->path),
                              .change = entry->status == ENTRY_ADDED ? FILE_ADDED : FILE_REMOVED,
                              .size_bytes = file->size_bytes,
                              .record_count = file->record_count,
                              .snapshot_id = listing->snapshot_id};
    return STATUS_OK;
}

static enum status record(struct job *job, struct arena *arena, const struct table *head,
                          const struct snapshot *snapshot, struct error *err)
{
    struct manifest_reader reader = manifest_reader_in(arena, head);
    struct listing listing = {.arena = arena, .snapshot_id = snapshot->id};
    struct manifest_list list;

    TRY(manifest_list_read(&reader, snapshot, &list, err));
    for (const struct manifest *manifest = list.items; manifest < list.items + list.count; manifest++) {
        if (manifest->added_snapshot_id == snapshot->id && !manifest->holds_deletes)
            TRY(manifest_read(&reader, manifest, WITHOUT_PARTITION, list_entry, &listing, err));
    }
    return intent_record_snapshot(job, *snapshot, false,
                                  &(struct job_change){.files = listing.files, .file_count = listing.count},
                                  err);
}

enum status spark_commits_record(struct job *job, const struct table *head, struct error *err)
{
    for (size_t i = 0; i < head->snapshot_count; i++) {
        const struct snapshot *snapshot = &head->snapshots[i];
        struct arena arena = {0};

        if (!is_of(job, snapshot) || job_row_committed(&job->row, snapshot->id))
            continue;
        enum status status = record(job, &arena, head, snapshot, err);

        arena_release(&arena);
        TRY(status);
    }
    return STATUS_OK;
}

/* Rows may go only where there were delete files to apply. */
enum status spark_commits_check(const struct job *job, const struct table *head, struct error *err)
{
    bool had_deletes = false;

    for (size_t i = 0; i < head->snapshot_count; i++)
        had_deletes |= snapshot_counter(&head->snapshots[i], "total-delete-files", 0) > 0 ||
                       snapshot_counter(&head->snapshots[i], "removed-delete-files", 0) > 0;
    for (size_t i = 0; i < head->snapshot_count; i++) {
        const struct snapshot *snapshot = &head->snapshots[i];
        const char *operation = snapshot_summary(snapshot, "operation");
        int64_t added = snapshot_counter(snapshot, "added-records", 0),
                removed = snapshot_counter(snapshot, "deleted-records", 0);
        bool keeps_rows = added == removed || (added < removed && had_deletes);
        bool is_faithful = text_equal(operation, "replace") && keeps_rows;

        if (is_of(job, snapshot) && !is_faithful)
            return error_set(
                err, STATUS_CORRUPT,
                "Spark's snapshot %lld is no faithful rewrite: its operation is %s, and it puts %lld "
                "rows in place of %lld; check it, and roll back to snapshot %lld if need be",
                (long long)snapshot->id, operation ? operation : "missing", (long long)added,
                (long long)removed, (long long)snapshot->parent_id);
    }
    return STATUS_OK;
}

int64_t spark_commits_count(const struct job *job)
{
    int64_t count = 0;

    for (const char *at = job->row.snapshot_ids; at && *at; at++)
        count += *at == ' ';
    return count;
}
