/* A compaction: plan once, then rewrite and commit one batch in each step. Partitions in which another writer
 * got in the way are planned again at the end. */
#include "jobs/job.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/map.h"
#include "base/text.h"
#include "engine/spark/spark.h"
#include "evaluator/survey.h"
#include "jobs/compaction/bad_files.h"
#include "jobs/compaction/idle_memory.h"
#include "jobs/compaction/rewrite_commit.h"
#include "jobs/writer_check.h"
#include "tables/refresh.h"
#include "tables/reports.h"

enum {
    MAX_PLANS = 4,
    AMPLE_MEMORY_BYTES = 256 * MIB,
    /* Scratch space for each byte of input: its copy and the output, and for DuckDB the rows uncompressed. */
    SPLICE_SCRATCH_FACTOR = 2,
    DUCKDB_SCRATCH_FACTOR = 12,
};

/* An automatic job stops between commits when it could not start now. */
static enum status check_allowed(struct step *step, const struct table_report *report, struct error *err)
{
    const struct job *job = step->job;

    if (!report->managed && !job->request.dry_run)
        return error_set(err, STATUS_CONFLICT, "the table is no longer managed");
    if (!job->row.request &&
        (report->wait_reason.kind == WAIT_REASON_PAUSED || report->wait_reason.kind == WAIT_REASON_WINDOW))
        return error_set(err, STATUS_CANCELLED, "%s",
                         wait_reason_explain(&step->arena, &report->wait_reason));
    return STATUS_OK;
}

/* Why a requested job changes nothing, as of its latest plan; NULL if it does. */
static const char *why_idle(struct job *job, const struct configured_table *configured)
{
    const struct plan *plan = &job->plan;
    const struct bad_file *bad = plan->bad_files.items;

    if (!plan->why_empty || plan->deferred_count > 0 || job->row.snapshot_ids)
        return NULL;
    if (bad)
        return arena_printf(&job->arena, "nothing to compact: %s; file %s: %s", plan->why_empty, bad->path,
                            bad->reason);
    if (configured->left_alone)
        return arena_printf(&job->arena, "nothing to compact: %s; %s", plan->why_empty,
                            left_alone_explain(&job->arena, configured->left_alone));
    return arena_printf(&job->arena, "nothing to compact: %s", plan->why_empty);
}

static enum status make_plan(struct step *step, const struct configured_table *configured,
                             const struct evaluation *evaluation, struct error *err)
{
    struct job *job = step->job;
    int64_t now_ms = clock_now_ms();
    struct plan_request request = {
        .scope = !job->row.request   ? PLAN_TRIGGERED
                 : job->request.full ? PLAN_FULL
                                     : PLAN_UNDERSIZED,
        .partitions = job->unplanned,
        .reorder = job->request.strategy && configured->ordering.kind == ORDER_Z,
        .skip_marker = job->request.full || job->request.strategy ? job->row.id : NULL,
        .files_done = job->row.tally.files_removed,
        .at_once = job->request.dry_run,
    };

    job->plans++;
    if (job->row.tally.files_removed > job->files_removed_at_plan)
        job->lost_plans = 0;
    job->files_removed_at_plan = job->row.tally.files_removed;
    if (job->conflict && ++job->lost_plans == MAX_PLANS)
        return error_set(
            err, STATUS_CONFLICT,
            "other writers kept changing the files to be merged: %s; see sinter.compaction.quiet-period",
            job->conflict);
    if (job->request.where)
        TRY_IN(filter_parse(&step->arena, configured->table, job->request.where, &request.where, err),
               "where");
    if (!job->row.request && !request.partitions && evaluation_is_current(evaluation, configured, now_ms))
        request.partitions = evaluation_pending_keys(&step->arena, evaluation);
    if (!job->row.request && !configured->settings.enabled)
        request.partitions = map_in(&step->arena);
    arena_release(&job->plan_arena);
    job->unplanned = NULL;
    job->conflict = NULL;
    job->next_group = 0;
    job->settings_hash = configured->settings.hash;
    TRY(plan_make(&job->plan_arena, configured, &request, now_ms, &job->plan, err));
    if (!job->request.dry_run)
        bad_files_note(job, configured->table, &job->plan.bad_files);
    if (job->row.request)
        job->row.reason = why_idle(job, configured);
    for (size_t i = 0; i < job->plan.deferred_count; i++)
        job_plan_later(job, job->plan.deferred[i]);
    job->row.anchor_id = job->plan.snapshot_id;
    job->row.files_rewritten = job->row.tally.files_removed;
    job->row.files_planned = job->row.files_rewritten + job->plan.file_count;
    TRY(job_save(job, err));
    return fault_point("job.planned", err);
}

/* Records which engine took a group: DuckDB if there was an obstacle to the splice. The first one stays. */
static void note_engine(struct job *job, const struct group *group, const char *obstacle)
{
    const char *engine = obstacle ? DUCKDB_ENGINE_NAME : SPLICE_ENGINE_NAME, *earlier = job->row.engine;

    if (group->kind == GROUP_SWEEP || text_equal(earlier, engine) || text_equal(earlier, SPARK_ENGINE_NAME))
        return;
    job->row.engine = earlier ? "mixed" : engine;
    if (!earlier || text_equal(earlier, SPLICE_ENGINE_NAME))
        job->row.engine_reason = obstacle ? arena_strdup(&job->arena, obstacle)
                                          : "the files have the table's schema, and only need joining";
}

/* Lists the inputs, and supposes that their bytes stay as many. */
static enum status report_dry_run(struct step *step, const struct configured_table *configured,
                                  struct error *err)
{
    int64_t target_bytes = configured->settings.target_bytes;
    struct job *job = step->job;
    struct job_tally tally = {0};
    struct job_file *files = ARENA_ARRAY(&step->arena, struct job_file, job->plan.file_count);

    for (size_t i = 0; i < job->plan.group_count; i++) {
        const struct group *group = &job->plan.groups[i];

        note_engine(job, group,
                    engine_obstacle(&(struct rewrite_task){
                        .configured = configured, .group = group, .engine = job->request.engine}));
        tally.partitions += i == 0 || !bytes_equal(group->partition, group[-1].partition);
        for (size_t j = 0; group->kind == GROUP_MERGE_DELETES && j < group->deletes.count; j++)
            tally.delete_files_removed += !group->deletes.items[j]->offset.present;
        tally.delete_files_added += group->kind == GROUP_MERGE_DELETES;
        if (group->kind != GROUP_REWRITE)
            continue;
        tally.files_added += 1 + MAX(group->bytes - target_bytes / 10 - 1, 0) / target_bytes;
        tally.bytes_removed += group->bytes;
        for (const struct planned_file *file = group->files; file < group->files + group->count;
             tally.rows += file++->record_count)
            files[tally.files_removed++] = (struct job_file){
                0, file->path, FILE_REMOVED, file->size_bytes, file->record_count, NO_SNAPSHOT};
    }
    tally.bytes_written = tally.bytes_removed;
    job->row.tally = tally;
    job->row.work_done = true;
    return job_row_save(job->context->state, &job->row,
                        &(struct job_change){.files = files, .file_count = (size_t)tally.files_removed},
                        SURVIVES_KILL, err);
}

/* A group that lowers no count is left out, or the trigger would fire again on its outputs, for ever. */
static void check_progress(struct job *job, const struct configured_table *configured,
                           struct rewritten *rewritten)
{
    const struct settings *settings = &configured->settings;
    size_t before = 0, after = 0;

    for (size_t i = 0; i < rewritten->group->count; i++)
        before += rewritten->group->files[i].size_bytes < settings_min_bytes(settings);
    for (size_t i = 0; i < rewritten->result.count; i++)
        after += rewritten->result.files[i].size_bytes < settings_min_bytes(settings);
    if (before < 2 || after < before)
        return;
    const char *partition =
        partition_text(&job->arena, configured->table, rewritten->group->files->partition);

    rewritten->conflicted = true;
    job->left_out = arena_printf(
        &job->arena,
        "merging %zu undersized files%s%s gives %zu; the rows may be too large for the target size", before,
        *partition ? " in " : "", partition, after);
}

/* `conveyed` is the configured table with the transfer queue's storage. */
static enum status rewrite_groups(struct step *step, struct engine *engine,
                                  const struct configured_table *configured,
                                  const struct configured_table *queued, struct rewritten *groups,
                                  size_t count, struct bad_files *bad_files, struct error *err)
{
    struct job *job = step->job;
    int64_t saved_ms = clock_now_ms();

    for (struct rewritten *group = groups; group < groups + count; group++) {
        struct rewrite_task task = {.configured = queued,
                                    .partition = group->group->partition,
                                    .group = group->group,
                                    .name = step_file_name(step),
                                    .recorder = &step->recorder,
                                    .engine = job->request.engine};

        TRY(bad_files_rewrite_around(step, engine, task, configured, group, bad_files, err));
        if (!group->conflicted)
            note_engine(job, group->group, group->result.obstacle);
        if (!job->row.request && !group->conflicted && group->group->deletes.count == 0)
            check_progress(job, configured, group);
        job->row.files_rewritten += (int64_t)group_inputs(group->group);
        if (clock_now_ms() - saved_ms >= SECOND_MS) {
            saved_ms = clock_now_ms();
            TRY(job_save(job, err));
        }
    }
    return STATUS_OK;
}

/* What the engine will fetch for the group, in its order. Deletion vectors are read, not fetched. */
static void expect_inputs(struct transfer_queue *transfers, const struct group *group)
{
    for (size_t i = 0; group->kind != GROUP_SWEEP && i < group->deletes.count; i++) {
        const struct delete_file *deletes = group->deletes.items[i];

        if (!deletes->offset.present)
            transfer_queue_expect(transfers, deletes->file.path, deletes->file.size_bytes);
    }
    for (size_t i = 0; group->kind == GROUP_REWRITE && i < group->count; i++)
        transfer_queue_expect(transfers, group->files[i].path, group->files[i].size_bytes);
}

/* A worker's share, or that of all the workers, who then wait: where it has not been enough, or is so small
 * that the batch would crawl. */
static int64_t memory_for(const struct job *job, size_t count)
{
    int64_t share = job->context->memory_bytes, bytes = 0;

    for (const struct group *group = job->plan.groups + job->next_group; count-- > 0; group++) {
        bytes += group->bytes;
        for (size_t i = 0; i < group->deletes.count; i++)
            bytes += MIN(group->deletes.items[i]->file.size_bytes, share);
    }
    return job->short_of_memory || (share < AMPLE_MEMORY_BYTES && bytes > share) ? budget_share(BUDGET_JOBS)
                                                                                 : share;
}

/* An estimate, and at most a worker's share, which is all that the batch may use. */
static int64_t scratch_for(const struct job *job, const struct configured_table *configured, size_t count)
{
    double bytes = 0;

    for (const struct group *group = job->plan.groups + job->next_group; count-- > 0; group++) {
        struct rewrite_task task = {.configured = configured, .group = group, .engine = job->request.engine};

        bytes +=
            (double)group->bytes * (engine_obstacle(&task) ? DUCKDB_SCRATCH_FACTOR : SPLICE_SCRATCH_FACTOR);
    }
    return (int64_t)CLAMP(bytes, 0, (double)job->context->scratch_bytes);
}

static void release_scratch(struct job *job)
{
    scratch_room_release(job->context->scratch_room, atomic_exchange(&job->step.scratch_bytes, 0));
}

static enum status run_batch(struct step *step, const struct configured_table *configured, size_t count,
                             struct error *err)
{
    struct job *job = step->job;
    int64_t files_before = job->row.files_rewritten;
    struct rewritten *groups = ARENA_ARRAY(&step->arena, struct rewritten, count);
    struct engine_options options = step_engine_options(step, BUDGET_JOBS, memory_for(job, count));
    struct bad_files bad_files = {0};
    struct engine *engine;

    for (size_t i = 0; i < count; i++)
        groups[i].group = &job->plan.groups[job->next_group++];
    TRY(engine_open(&options, &engine, err));

    struct configured_table queued;
    struct transfer_queue *transfers = step_transfer_queue(step, &options, configured, &queued);

    for (size_t i = 0; i < count; i++)
        expect_inputs(transfers, groups[i].group);
    enum status status = rewrite_groups(step, engine, configured, &queued, groups, count, &bad_files, err);
    if (status == STATUS_OK)
        status = idle_memory_finish(step, &options, transfers, err);
    transfer_queue_close(transfers);
    engine_close(engine);
    release_scratch(job);
    if (status == STATUS_OVERLOADED && options.memory_bytes < budget_share(BUDGET_JOBS)) {
        job->short_of_memory = true;
        job->next_group -= count;
        job->row.files_rewritten = files_before;
        return STATUS_OK;
    }
    TRY(status);
    bad_files_note(job, configured->table, &bad_files);
    TRY(fault_point("job.rewritten", err));
    return rewrite_commit(step, configured->table, groups, count, err);
}

/* Without scratch space the batch is left for a later step. */
static enum status try_next_batch(struct step *step, const struct configured_table *configured,
                                  struct error *err)
{
    struct job *job = step->job;
    size_t count =
        plan_batch_end(&job->plan, job->next_group, configured->settings.target_bytes) - job->next_group;
    int64_t scratch_bytes = scratch_for(job, configured, count);

    if (!scratch_room_try_reserve(job->context->scratch_room, scratch_bytes)) {
        job->awaited_scratch_bytes = scratch_bytes;
        return STATUS_OK;
    }
    job->awaited_scratch_bytes = 0;
    job->step.scratch_bytes = scratch_bytes;

    enum status status = run_batch(step, configured, count, err);

    release_scratch(job);
    return status;
}

static enum status take_step(struct step *step, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct table_report report = runtime_report(job->table, &step->arena);
    struct table *head;

    TRY(check_allowed(step, &report, err));
    if ((*more = spark_job_keeps_waiting(job)))
        return STATUS_OK;
    TRY(step_load_head(step, &step->arena, &head, err));
    TRY(job_check_ancestry(job, head, err));
    bad_files_begin(job, head);

    struct configured_table configured = job_configured_table(step, &step->arena, head);
    if (configured.block.reason)
        return error_set(err, STATUS_UNSUPPORTED, "%s", configured.block.message);
    TRY(writer_check(step, &configured, err));
    /* The rest of an automatic plan may be unwanted now, as after compaction has been turned off. */
    if (!job->row.request && job->plans > 0 && job->settings_hash != configured.settings.hash) {
        job->next_group = job->plan.group_count;
        job->unplanned = NULL;
        job->plans = 0;
    }
    if (job->next_group == job->plan.group_count) {
        TRY(make_plan(step, &configured, &report.record.evaluation, err));
        TRY(spark_job_offer(step, &configured, more, err));
    }
    if (*more)
        return STATUS_OK;
    if (job->request.dry_run)
        return report_dry_run(step, &configured, err);
    if (job->plan.group_count > 0)
        TRY(try_next_batch(step, &configured, err));
    *more = job->next_group < job->plan.group_count || job->unplanned;
    if (*more)
        return STATUS_OK;
    if (job->left_out)
        return error_set(err, STATUS_UNAVAILABLE, "%s", job->left_out);
    if (job->row.request && !job->row.snapshot_ids && !job->row.reason)
        job->row.reason = "nothing to compact: what it had planned was no longer needed at the commit";
    return bad_files_conclude(job, err);
}

/* Refreshes the table, so that its verdict is never older than the job's work, and decides what the job's end
 * means for automatic jobs. */
static void review(struct job *job, enum status status)
{
    bool idle = status == STATUS_OK && !job->row.request && !job->row.snapshot_ids;
    bool doubted = idle || status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED;
    struct arena arena = {0};
    struct error err;
    /* Time alone can bring a writer into the way, with no change to the table. */
    enum refresh_depth depth = job->writers.gave_way ? REFRESH_LOAD : REFRESH_IF_CHANGED;
    bool refreshed = runtime_refresh(job->table, doubted ? REFRESH_RESCAN : depth, &err) == STATUS_OK;
    struct table_report report = runtime_report(job->table, &arena);
    const struct evaluation *evaluation = &report.record.evaluation;

    if (job->request.dry_run || status == STATUS_CANCELLED ||
        (doubted && reason_blocks(evaluation->reason))) {
        job->outcome.end = JOB_RESULT_UNUSED;
    } else if (job->lossy.is_news && (status == STATUS_OK || status == STATUS_UNSUPPORTED)) {
        job->outcome.end = JOB_RESULT_SUCCEEDED;
    } else if (idle && evaluation->pending_count > 0 &&
               (!refreshed || evaluation->snapshot_id == job->plan.snapshot_id)) {
        job->outcome.end = JOB_RESULT_FAILED;
        job->outcome.message = "it found nothing that it could merge";
    } else {
        job->outcome.end = status == STATUS_OK ? JOB_RESULT_SUCCEEDED : JOB_RESULT_FAILED;
    }
    arena_release(&arena);
}

static void take_table(struct job *job, struct runtime *table)
{
    runtime_retain(table, &job->arena);
    job->table = table;
    job->table_key = arena_printf(&job->arena, "%p", (void *)table);
}

static const char *copy_text(struct job *job, const char *text)
{
    return text ? arena_strdup(&job->arena, text) : NULL;
}

struct job *compact_new(const struct job_context *context, struct runtime *table,
                        const struct compact_request *request)
{
    struct arena arena = {0};
    struct table_report report = runtime_report(table, &arena);
    struct job *job = job_new(context, &compact_kind, report.catalog, report.name);

    take_table(job, table);
    if (request) {
        job->request = *request;
        job->row.uuid = copy_text(job, request->table_uuid);
        job->request.where = copy_text(job, request->where);
        job->request.strategy = copy_text(job, request->strategy);
        job->request.engine = copy_text(job, request->engine);
        job->request.zorder_by = copy_text(job, request->zorder_by);
        job->row.request = compact_request_text(&job->arena, request);
    } else {
        job->row.reason = arena_strdup(&job->arena, report.record.evaluation.explanation);
    }
    arena_release(&arena);
    return job;
}

static struct job *take_due(const struct job_context *context)
{
    struct arena arena = {0};
    int64_t cause_us = 0;
    struct runtime *table = job_lock_pending(context->registry, &arena, &cause_us);
    struct job *job = table ? compact_new(context, table, NULL) : NULL;

    if (job)
        job->cause_us = cause_us;
    arena_release(&arena);
    return job;
}

static enum status restore(struct job *job, struct error *err)
{
    struct runtime *table =
        registry_adopt(job->context->registry, &job->arena, job->row.catalog, job->row.name);
    struct json *body;

    if (!table)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s is no longer configured", job->row.catalog);
    take_table(job, table);
    if (!job->row.request)
        return STATUS_OK;
    TRY(json_parse(&job->arena, bytes_of_text(job->row.request), 4, &body, err));
    return compact_request_parse(body, &job->request, err);
}

static bool claim(struct job *job)
{
    return job_lock_try(job->table);
}

static void release(struct job *job, bool hand_over)
{
    job_lock_release(job->table, &job->outcome, hand_over);
}

const struct job_kind compact_kind = {
    .type = COMPACT_TYPE,
    .ended = {COUNT_COMPACTIONS_SUCCEEDED, COUNT_COMPACTIONS_FAILED, COUNT_COMPACTIONS_CANCELLED},
    .bytes_written = COUNT_COMPACTION_BYTES,
    .files_added = COUNT_COMPACTION_FILES_ADDED,
    .take_due = take_due,
    .restore = restore,
    .claim = claim,
    .release = release,
    .take_step = take_step,
    .review = review,
};
