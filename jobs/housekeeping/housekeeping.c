#include "jobs/housekeeping/housekeeping.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "tables/refresh.h"
#include "tables/reports.h"

static const struct job_kind *const kinds[HOUSEKEEPING_TYPE_COUNT] = {[HOUSEKEEPING_MANIFESTS] =
                                                                          &manifests_kind,
                                                                      [HOUSEKEEPING_EXPIRY] = &expire_kind,
                                                                      [HOUSEKEEPING_ORPHANS] = &orphans_kind};

static const char *const nothing_to_do[HOUSEKEEPING_TYPE_COUNT] = {
    [HOUSEKEEPING_MANIFESTS] =
        "nothing to rewrite: no partition spec has two manifests of one kind, or one that is "
        "too large",
    [HOUSEKEEPING_EXPIRY] =
        "nothing to expire: each snapshot is too young, or is kept by the minimum count, a branch "
        "or tag, a streaming writer's marker or a running reader",
    [HOUSEKEEPING_ORPHANS] = "nothing to remove: each file in the table's location is in use, or too young",
};

const struct job_kind *housekeeping_kind(enum housekeeping_type housekeeping)
{
    return kinds[housekeeping];
}

static void take_table(struct job *job, struct runtime *table, const struct housekeeping_request *request)
{
    runtime_retain(table, &job->arena);
    job->table = table;
    job->table_key = arena_printf(&job->arena, "%p", (void *)table);
    job->housekeeping = *request;
    job->housekeeping_outcome.housekeeping = request->type;
    job->request.dry_run = request->dry_run;
    job->reads_other_tables =
        request->type == HOUSEKEEPING_ORPHANS || (request->type == HOUSEKEEPING_EXPIRY && request->dry_run);
}

static struct job *job_for(const struct job_context *context, struct runtime *table,
                           const struct housekeeping_request *request)
{
    struct arena arena = {0};
    struct table_report report = runtime_report(table, &arena);
    struct job *job = job_new(context, kinds[request->type], report.catalog, report.name);

    take_table(job, table, request);
    arena_release(&arena);
    return job;
}

struct job *housekeeping_new(const struct job_context *context, struct runtime *table, const char *uuid,
                             const struct housekeeping_request *request)
{
    struct job *job = job_for(context, table, request);

    job->row.uuid = uuid ? arena_strdup(&job->arena, uuid) : NULL;
    job->row.request = housekeeping_request_text(&job->arena, request);
    return job;
}

struct job *housekeeping_take_due(const struct job_context *context)
{
    static const char *const reasons[HOUSEKEEPING_TYPE_COUNT] = {
        [HOUSEKEEPING_MANIFESTS] = "small manifests have piled up",
        [HOUSEKEEPING_EXPIRY] = "snapshots or refs have outlived their retention",
        [HOUSEKEEPING_ORPHANS] = "files may have been left behind since the last look",
    };
    struct housekeeping_request request = {0};
    struct arena arena = {0};
    struct runtime *table = housekeeping_lock_due(context->registry, &arena, &request.type);
    struct job *job = table ? job_for(context, table, &request) : NULL;

    if (job)
        job->row.reason = reasons[request.type];
    arena_release(&arena);
    return job;
}

enum status housekeeping_restore(struct job *job, struct error *err)
{
    struct runtime *table =
        registry_adopt(job->context->registry, &job->arena, job->row.catalog, job->row.name);
    struct housekeeping_request request = {.type = housekeeping_type_of(job->row.type)};
    struct json *body;

    if (!table)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s is no longer configured", job->row.catalog);
    if (job->row.request) {
        TRY(json_parse(&job->arena, bytes_of_text(job->row.request), 4, &body, err));
        TRY(housekeeping_request_parse(body, &request, err));
    }
    take_table(job, table, &request);
    return STATUS_OK;
}

bool housekeeping_lock_table(struct job *job)
{
    return housekeeping_lock_try(job->table);
}

void housekeeping_unlock_table(struct job *job, bool hand_over)
{
    struct housekeeping_outcome *outcome = &job->housekeeping_outcome;
    bool succeeded = job->row.state == JOB_SUCCEEDED;
    /* A request with an age of its own may leave what the automatic job would take. */
    bool counts =
        !job->row.request || (succeeded && !job->housekeeping.dry_run && !job->housekeeping.has_age);

    outcome->failed |= !succeeded;
    if (counts && (job->row.state != JOB_CANCELLED || job->backs_off))
        outcome->began_ms = outcome->failed ? job->row.ended_ms : job->row.started_ms;
    housekeeping_lock_release(job->table, outcome, hand_over);
}

static bool has_done_nothing(const struct job_tally *tally)
{
    return tally->manifests_removed == 0 && tally->snapshots_expired == 0 && tally->refs_removed == 0 &&
           tally->files_removed == 0 && tally->files_deleted == 0;
}

void housekeeping_drop_plan(struct job *job)
{
    arena_release(&job->plan_arena);
    job->expiry = NULL;
}

void housekeeping_review(struct job *job, enum status status)
{
    struct error err;
    /* The evaluation's count of manifests may be an estimate, which only a scan corrects. */
    bool idle =
        status == STATUS_OK && job->kind == &manifests_kind && !job->row.request && !job->row.snapshot_ids;

    if (status == STATUS_OK && job->row.request && has_done_nothing(&job->row.tally))
        job->row.reason = nothing_to_do[job->housekeeping.type];
    housekeeping_drop_plan(job);
    if (runtime_refresh(job->table, idle ? REFRESH_RESCAN : REFRESH_IF_CHANGED, &err) != STATUS_OK || idle)
        job->housekeeping_outcome.failed |= !job->row.request;
}

enum status housekeeping_check_allowed(struct step *step, struct error *err)
{
    struct job *job = step->job;
    struct arena arena = {0};
    struct table_report report = runtime_report(job->table, &arena);
    enum status status = cancel_check(&job->cancel, err);

    if (status == STATUS_OK && !report.managed && !job->housekeeping.dry_run)
        status = error_set(err, STATUS_INVALID, "the table is no longer managed");
    else if (status == STATUS_OK && !job->row.request && wait_reason_stops_jobs(report.wait_reason.kind))
        status = error_set(err, STATUS_CANCELLED, "%s", wait_reason_explain(&arena, &report.wait_reason));
    arena_release(&arena);
    return status;
}

enum status housekeeping_judge(struct step *step, struct arena *arena, const struct table *head,
                               struct configured_table *configured, struct error *err)
{
    const struct job *job = step->job;
    const struct settings *settings = &configured->settings;

    *configured = configured_table_of(arena, head, &step->catalog->layers);
    struct block block = housekeeping_block(configured, job->housekeeping.type);

    if (block.reason)
        return error_set(err, STATUS_UNSUPPORTED, "%s", block.message);
    if (job->kind->deletes)
        TRY(retention_check_gc(head, err));
    if (job->kind->deletes && !head->uuid)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the table has no UUID to tell its files from another's by");
    if (job->row.request)
        return housekeeping_request_check(&job->housekeeping, settings, err);

    bool enabled[HOUSEKEEPING_TYPE_COUNT] = {[HOUSEKEEPING_MANIFESTS] =
                                                 settings->enabled && settings->manifest_trigger_count > 0,
                                             [HOUSEKEEPING_EXPIRY] = settings->expiry_enabled,
                                             [HOUSEKEEPING_ORPHANS] = settings->orphans_enabled};
    return enabled[job->housekeeping.type] ? STATUS_OK
                                           : error_set(err, STATUS_CANCELLED, "it has been turned off");
}

enum status housekeeping_load(struct step *step, struct arena *arena, struct configured_table *configured,
                              struct error *err)
{
    struct table *head;

    TRY(housekeeping_check_allowed(step, err));
    TRY(step_load_head(step, arena, &head, err));
    return housekeeping_judge(step, arena, head, configured, err);
}

const char *housekeeping_summary(struct job *job)
{
    const struct job_tally *tally = &job->row.tally;
    const char *dry = job->housekeeping.dry_run ? "would have " : "";
    const char *deleted =
        arena_printf(&job->arena, "deleted %lld file%s of %s", (long long)tally->files_deleted,
                     text_plural(tally->files_deleted), units_size(tally->bytes_deleted).text);

    if (job->kind == &manifests_kind)
        return arena_printf(&job->arena, "%smerged %lld manifest%s into %lld", dry,
                            (long long)tally->manifests_removed, text_plural(tally->manifests_removed),
                            (long long)tally->manifests_added);
    if (job->kind == &expire_kind)
        return arena_printf(&job->arena, "%sexpired %lld snapshot%s and %s", dry,
                            (long long)tally->snapshots_expired, text_plural(tally->snapshots_expired),
                            deleted);
    return arena_printf(&job->arena, "%s%s", dry, deleted);
}
