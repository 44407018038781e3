/* A manifest rewrite: one `replace` snapshot with the same files in fewer manifests. After a lost race the
 * new manifests are used again, as long as the head still has all the manifests that they replace.
 * formats/iceberg/manifest_merge.h tells which are merged. */
#include "jobs/housekeeping/housekeeping_job.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/manifest_merge.h"
#include "jobs/intent.h"
#include "jobs/writer_check.h"

struct rewrite {
    struct snapshot_files files;
    int format_version;
    struct manifest_list inputs, outputs;
    struct map *inputs_by_path;
    struct file_change change;
};

static enum status list_manifests(struct job *job, struct arena *arena, const struct manifest_list *list,
                                  enum file_status change, int64_t snapshot_id, struct error *err)
{
    struct job_file *files = ARENA_ARRAY(arena, struct job_file, list->count);

    for (size_t i = 0; i < list->count; i++)
        files[i] = (struct job_file){0, list->items[i].path, change, list->items[i].length, 0, snapshot_id};
    return job_row_save(job->context->state, &job->row,
                        &(struct job_change){.files = files, .file_count = list->count}, SURVIVES_KILL, err);
}

static enum status choose(const struct job *job, struct arena *arena, const struct table *head,
                          const struct manifest_list *list, struct manifest_list *chosen, struct error *err)
{
    struct map *paths = map_in(arena);

    for (size_t i = 0; i < list->count; i++) {
        map_put(arena, paths, bytes_of_text(list->items[i].path), paths);
        if (map_size(paths) == i)
            return error_set(err, STATUS_CORRUPT, "the current snapshot lists %s twice", list->items[i].path);
    }
    *chosen = manifests_choose(arena, head, list, job->row.request ? MERGE_ALL : MERGE_SMALL);
    return STATUS_OK;
}

/* Whether the manifests of an earlier attempt can be used on this head. The first commit after an upgrade to
 * format v3 gives a manifest's files row ids, which their copies would lack. */
static bool still_fits(const struct rewrite *rewrite, const struct table *head,
                       const struct manifest_list *list)
{
    size_t present = 0;

    if (rewrite->format_version != head->format_version)
        return false;
    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *input = map_get(rewrite->inputs_by_path, bytes_of_text(list->items[i].path));

        present += input && input->first_row_id.present == list->items[i].first_row_id.present &&
                   input->first_row_id.value == list->items[i].first_row_id.value;
    }
    return present == rewrite->inputs.count;
}

static enum status write_manifests(struct step *step, struct rewrite *rewrite, struct arena *arena,
                                   const struct table *head, const struct manifest_list *list,
                                   struct error *err)
{
    struct job *job = step->job;
    struct merge_options options = {job->context->scratch_dir,
                                    (size_t)job->context->housekeeping_memory_bytes, &job->cancel};

    *rewrite = (struct rewrite){
        .files = {&step->arena, &step->recorder, step_file_name(step), 1 + random_below(INT64_MAX), 0},
        .format_version = head->format_version,
        .inputs_by_path = map_in(&step->arena)};
    TRY(choose(job, &step->arena, head, list, &rewrite->inputs, err));
    /* Of what an input points to, only its path is used after this attempt. */
    for (struct manifest *input = rewrite->inputs.items;
         input < rewrite->inputs.items + rewrite->inputs.count; input++) {
        input->path = arena_strdup(&step->arena, input->path);
        map_put(&step->arena, rewrite->inputs_by_path, bytes_of_text(input->path), input);
    }
    if (rewrite->inputs.count == 0)
        return STATUS_OK;
    job->row.anchor_id = table_current_id(head);
    TRY(list_manifests(job, arena, &rewrite->inputs, FILE_REMOVED, rewrite->files.snapshot_id, err));
    TRY(fault_point("job.planned", err));
    TRY(manifests_merge(head, &rewrite->inputs, &options, &rewrite->files, &rewrite->outputs, err));
    TRY(list_manifests(job, arena, &rewrite->outputs, FILE_ADDED, rewrite->files.snapshot_id, err));
    return fault_point("job.rewritten", err);
}

static struct json *summarize(const struct job *job, struct arena *arena, const struct rewrite *rewrite,
                              const struct manifest_list *list)
{
    struct json *summary = json_new_object(arena);
    int64_t entries = 0;

    for (size_t i = 0; i < rewrite->outputs.count; i++)
        entries += rewrite->outputs.items[i].file_counts[ENTRY_EXISTING];
    json_put_text(summary, JOB_ID_PROPERTY, job->row.id);
    json_put_digits(summary, "manifests-created", (int64_t)rewrite->outputs.count);
    json_put_digits(summary, "manifests-replaced", (int64_t)rewrite->inputs.count);
    json_put_digits(summary, "manifests-kept", (int64_t)(list->count - rewrite->outputs.count));
    json_put_digits(summary, "entries-processed", entries);
    return summary;
}

static enum status build(struct step *step, void *context, struct arena *arena, const struct table *head,
                         struct intent *intent, struct error *err)
{
    struct rewrite *rewrite = context;
    struct manifest_reader reader = manifest_reader_in(arena, head);
    struct manifest_list list, next = {0};
    struct configured_table configured;
    struct json *commit;

    TRY(housekeeping_judge(step, arena, head, &configured, err));
    TRY(writer_check(step, &housekeeping_of(step->job)->writers, &configured, err));
    TRY(manifest_list_read(&reader, head->current, &list, err));
    if (!still_fits(rewrite, head, &list))
        TRY(write_manifests(step, rewrite, arena, head, &list, err));
    bool is_worthwhile = step->job->row.request || rewrite->outputs.count < rewrite->inputs.count;

    if (rewrite->inputs.count == 0 || !is_worthwhile)
        return STATUS_OK;
    for (size_t i = 0; i < rewrite->outputs.count; i++) {
        *ARENA_PUSH(arena, next.items, next.count) = rewrite->outputs.items[i];
        strings_add(arena, &intent->uris, rewrite->outputs.items[i].path);
    }
    for (struct manifest *manifest = list.items; manifest < list.items + list.count; manifest++) {
        if (map_find(rewrite->inputs_by_path, bytes_of_text(manifest->path)))
            continue;
        TRY(manifest_complete(&reader, manifest, err));
        if (manifest_may_be_live(manifest))
            *ARENA_PUSH(arena, next.items, next.count) = *manifest;
    }
    rewrite->change =
        (struct file_change){.operation = "replace", .summary = summarize(step->job, arena, rewrite, &next)};
    TRY(snapshot_commit(
        arena, head,
        &(struct new_snapshot){&rewrite->files, &next, &rewrite->change, &(struct delete_set){0}},
        clock_now_ms(), &commit, &intent->uris, err));
    intent->commit = commit;
    intent->change = &rewrite->change;
    intent->last = true;
    return STATUS_OK;
}

/* Lists the inputs, and supposes that the outputs take as many bytes. */
static enum status report_dry_run(struct step *step, const struct table *head, struct error *err)
{
    struct manifest_reader reader = manifest_reader_in(&step->arena, head);
    struct job_tally *tally = &step->job->row.tally;
    /* Each spec has one sum for its data manifests, and one for its delete manifests. */
    int64_t *bytes = ARENA_ARRAY(&step->arena, int64_t, 2 * head->spec_count);
    int64_t target_bytes = manifest_target_bytes(head);
    struct manifest_list list, chosen;

    TRY(manifest_list_read(&reader, head->current, &list, err));
    TRY(choose(step->job, &step->arena, head, &list, &chosen, err));
    *tally = (struct job_tally){.manifests_removed = (int64_t)chosen.count};
    for (const struct manifest *input = chosen.items; input < chosen.items + chosen.count; input++)
        bytes[2 * (table_spec(head, input->spec_id) - head->specs) + input->holds_deletes] +=
            MIN(input->length, MAX_METADATA_BYTES);
    for (size_t i = 0; i < 2 * head->spec_count; i++)
        tally->manifests_added += (bytes[i] + target_bytes - 1) / target_bytes;
    step->job->row.work_done = true;
    return list_manifests(step->job, &step->arena, &chosen, FILE_REMOVED, NO_SNAPSHOT, err);
}

static enum status take_step(struct step *step, bool *more, struct error *err)
{
    struct configured_table configured;

    *more = false;
    TRY(housekeeping_load(step, &step->arena, &configured, err));
    if (step->job->dry_run)
        return report_dry_run(step, configured.table, err);
    return intent_commit_from(step, configured.table, build, &(struct rewrite){0}, err);
}

/* The evaluation's count of manifests may be an estimate, which only a scan corrects. */
static void review(struct job *job, enum status status)
{
    if (status == STATUS_OK && !job->row.request && !job->row.snapshot_ids)
        housekeeping_review_needless(job);
    else
        housekeeping_review(job, status);
}

static const char *summarize_job(struct job *job)
{
    const struct job_tally *tally = &job->row.tally;

    return arena_printf(&job->arena, "%smerged %lld manifest%s into %lld", housekeeping_summary_prefix(job),
                        (long long)tally->manifests_removed, text_plural(tally->manifests_removed),
                        (long long)tally->manifests_added);
}

const struct job_kind manifests_kind = {
    .type = MANIFESTS_TYPE,
    .ended = {COUNT_MANIFEST_RUNS_SUCCEEDED, COUNT_MANIFEST_RUNS_FAILED, COUNT_MANIFEST_RUNS_CANCELLED},
    HOUSEKEEPING_KIND_MEMBERS,
    .summarize = summarize_job,
    .take_step = take_step,
    .review = review,
};
