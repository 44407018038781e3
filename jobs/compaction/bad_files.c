#include "jobs/compaction/bad_files.h"

#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "engine/duckdb/duck.h"
#include "engine/input_check.h"
#include "formats/iceberg/name_mapping.h"
#include "jobs/compaction/compaction.h"

void bad_files_begin(const struct job *job, const struct table *table)
{
    struct compaction *compaction = compaction_of(job);

    if (job->row.request && !job->dry_run && compaction->plans == 0)
        left_alone_forget(table);
}

void bad_files_note(struct job *job, const struct table *table, const struct bad_files *files)
{
    struct compaction *compaction = compaction_of(job);
    struct arena scratch = {0};

    if (files->count == 0)
        return;
    bool is_news = left_alone_add(table, files->items, files->count);
    const struct left_alone *set = left_alone_of(&scratch, table);

    /* An evaluation may have dropped the set at once, if some of its files are gone. */
    if (set)
        compaction->left_alone.message = left_alone_explain(&job->arena, set);
    else
        compaction->left_alone.message =
            arena_printf(&job->arena, "file %s: %s", files->items->path, files->items->reason);
    compaction->left_alone.is_news |= is_news;
    if (is_news)
        log_warning("%s", compaction->left_alone.message);
    arena_release(&scratch);
}

/* The paths that have not been found in the table yet. */
struct search {
    struct map *paths;
    size_t left;
};

static enum status find_live(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct search *search = context;
    bool *found = map_get(search->paths, bytes_of_text(entry->file.path));

    (void)err;
    if (found && !*found && entry->status != ENTRY_DELETED) {
        *found = true;
        search->left--;
    }
    return STATUS_OK;
}

static enum status search_head(struct step *step, struct arena *arena, const struct group *group,
                               struct search *search, struct error *err)
{
    struct map *partitions = map_in(arena);
    struct manifest_list list;
    struct table *head;

    TRY(step_load_head(step, arena, &head, err));
    struct manifest_reader reader = manifest_reader_in(arena, head);

    map_put(arena, partitions, group->partition, group);
    TRY(job_check_ancestry(step->job, head, err));
    if (!job_configured_table(step, arena, head).readable)
        return error_set(err, STATUS_UNSUPPORTED, "the table can no longer be read");
    TRY(manifest_list_read(&reader, head->current, &list, err));
    for (size_t i = 0; search->left > 0 && i < list.count; i++) {
        if (list.items[i].holds_deletes || summary_may_hold(&list.items[i], partitions))
            TRY(manifest_read(&reader, &list.items[i], WITHOUT_METRICS, find_live, search, err));
    }
    return STATUS_OK;
}

/* A file may be missing because a later commit has removed it, which is only a conflict. */
static enum status check_live(struct step *step, const struct group *group, const struct bad_files *files,
                              bool *all_live, struct error *err)
{
    struct arena arena = {0};
    struct search search = {.paths = map_in(&arena)};

    for (size_t i = 0; i < files->count; i++) {
        if (files->items[i].fault == FAULT_UNREADABLE)
            map_put(&arena, search.paths, bytes_of_text(files->items[i].path), ARENA_NEW(&arena, bool));
    }
    search.left = map_size(search.paths);
    enum status status = search.left > 0 ? search_head(step, &arena, group, &search, err) : STATUS_OK;

    *all_live = search.left == 0;
    arena_release(&arena);
    return status;
}

/* The group without the bad files, and without the data files to which a bad delete file applies. NULL where
 * a new plan has to judge what is left. */
static struct group *rest_of(struct arena *arena, const struct group *group, const struct bad_files *files)
{
    struct group *rest = ARENA_NEW(arena, struct group);
    struct delete_index deletes = {.arena = arena};
    struct map *left_out = map_in(arena);

    *rest = (struct group){.kind = group->kind, .partition = group->partition};
    for (const struct bad_file *file = files->items; file < files->items + files->count; file++) {
        map_put(arena, left_out, bytes_of_text(file->path), file);
        for (size_t i = 0; i < file->data_files.count; i++)
            map_put(arena, left_out, bytes_of_text(file->data_files.items[i]), file);
    }
    for (const struct planned_file *file = group->files; file < group->files + group->count; file++) {
        if (map_find(left_out, bytes_of_text(file->path)))
            continue;
        *ARENA_PUSH(arena, rest->files, rest->count) = *file;
        rest->bytes += MIN(file->size_bytes, MAX_TARGET_BYTES);
    }
    if (group->kind != GROUP_REWRITE || rest->count < 2 || rest->count == group->count)
        return NULL;
    for (size_t i = 0; i < group->deletes.count; i++)
        delete_index_add(&deletes, group->deletes.items[i]);
    rest->deletes = delete_index_find(&deletes, arena, rest->files, rest->count);
    return rest;
}

/* DuckDB does not always tell which file it has failed on, and a null that a column may not have shows only
 * when the output is written. */
static bool may_be_an_input(const struct rewrite_result *result, const struct error *failure)
{
    return result->culprit || failure->status == STATUS_UNSUPPORTED ||
           (failure->status == STATUS_UNAVAILABLE && duck_caused(failure));
}

/* A file that was blamed, and then could be read by itself. That may have been a passing fault. */
struct suspect {
    const char *path;
    uint64_t stamp;
};

/* After a rewrite has failed with `err`. If this succeeds without finding a file, it has named a suspect, and
 * the rewrite is to be tried again. */
static enum status find_bad_inputs(struct step *step, struct engine *engine, const struct rewrite_task *task,
                                   const struct rewrite_result *result, struct suspect *suspect,
                                   struct bad_files *files, struct error *err)
{
    struct arena *arena = &step->arena;
    struct error failure = *err;

    for (size_t i = 0; i < result->lossy_count; i++)
        *ARENA_PUSH(arena, files->items, files->count) =
            (struct bad_file){.fault = FAULT_LOSSY,
                              .path = result->lossy_files[i].path,
                              .reason = result->lossy_files[i].reason};
    if (files->count > 0)
        return STATUS_OK;
    if (suspect->path && result->culprit) {
        if (!text_equal(suspect->path, result->culprit))
            return err->status;
        input_blame(arena, task->group,
                    (struct bad_file){.fault = FAULT_UNREADABLE,
                                      .path = suspect->path,
                                      .reason = failure.message,
                                      .stamp = suspect->stamp},
                    files);
        return STATUS_OK;
    }
    TRY(input_check_group(engine, arena, task, files, err));
    for (struct bad_file *file = files->items; file && file < files->items + files->count; file++) {
        /* The splice names the column, which DuckDB does not. */
        if (text_equal(file->path, result->culprit) && !result->obstacle)
            file->reason = input_cause(arena, file->path, failure.message);
    }
    if (files->count > 0)
        return STATUS_OK;
    if (!result->culprit) {
        *err = failure;
        return err->status;
    }
    suspect->path = result->culprit;
    return left_alone_stamp(task->configured->table->storage, suspect->path, &suspect->stamp, err);
}

enum status bad_files_rewrite_around(struct step *step, struct engine *engine, struct rewrite_task task,
                                     const struct configured_table *direct, struct rewritten *rewritten,
                                     struct bad_files *found, struct error *err)
{
    struct suspect suspect = {0};

    while (engine_rewrite(engine, &step->arena, &task, &rewritten->result, err) != STATUS_OK) {
        struct bad_files files = {0};
        bool all_live;

        if (!may_be_an_input(&rewritten->result, err))
            return err->status;
        task.configured = direct;
        task.name = step_file_name(step);
        TRY(find_bad_inputs(step, engine, &task, &rewritten->result, &suspect, &files, err));
        if (files.count == 0)
            continue;
        suspect.path = NULL;
        TRY(check_live(step, task.group, &files, &all_live, err));
        if (!all_live) {
            rewritten->conflicted = true;
            compaction_note_conflict(
                step->job, task.group,
                arena_printf(&step->arena, "file %s: %s", files.items->path, files.items->reason));
            return STATUS_OK;
        }
        for (size_t i = 0; i < files.count; i++)
            *ARENA_PUSH(&step->arena, found->items, found->count) = files.items[i];
        task.group = rest_of(&step->arena, task.group, &files);
        if (!task.group) {
            rewritten->conflicted = true;
            compaction_plan_later(step->job, task.partition);
            return STATUS_OK;
        }
        rewritten->group = task.group;
    }
    return STATUS_OK;
}

void bad_files_note_spark(struct job *job, const struct table *table, const struct json *report)
{
    struct compaction *compaction = compaction_of(job);
    const struct json *listed = json_get(report, "left-alone");
    const char *skipped = json_get_text(report, "skipped");
    struct arena scratch = {0};
    struct bad_files files = {0};

    if (!skipped)
        return;
    compaction->left_alone.message = arena_printf(&job->arena, "%.1000s", skipped);
    /* Under a mapping that has changed since, the files may be fine. */
    if (text_equal(json_get_text(report, "mapping"), table_property(table, NAME_MAPPING_PROPERTY, NULL))) {
        for (size_t i = 0; i < json_length(listed); i++) {
            struct bad_file file = {.fault = FAULT_LOSSY,
                                    .path = json_get_text(json_at(listed, i), "path"),
                                    .reason = json_get_text(json_at(listed, i), "reason")};

            if (file.path && file.reason)
                *ARENA_PUSH(&scratch, files.items, files.count) = file;
        }
        compaction->left_alone.is_news |= left_alone_note_spark_skipped(table);
        bad_files_note(job, table, &files);
    }
    compaction->left_alone.message = arena_printf(
        &job->arena, "%s; Spark has skipped whole partitions, and the engine auto takes their other files",
        compaction->left_alone.message);
    if (files.count == 0)
        log_warning("%s", compaction->left_alone.message);
    arena_release(&scratch);
}

enum status bad_files_conclude(const struct job *job, struct error *err)
{
    struct compaction *compaction = compaction_of(job);

    if (!job->row.request || !compaction->left_alone.message)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED, "%s", compaction->left_alone.message);
}
