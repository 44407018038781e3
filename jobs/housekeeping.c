#include "jobs/housekeeping.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "tables/refresh.h"
#include "tables/reports.h"

static const struct job_kind *const kinds[CHORE_COUNT] = {
    [CHORE_MANIFESTS] = &manifests_kind, [CHORE_EXPIRY] = &expire_kind, [CHORE_ORPHANS] = &orphans_kind};

static const char *const nothing_to_do[CHORE_COUNT] = {
    [CHORE_MANIFESTS] = "nothing to rewrite: no partition spec has two manifests of one kind, or one that is "
                        "too large",
    [CHORE_EXPIRY] =
        "nothing to expire: each snapshot is too young, or is kept by the minimum count, a branch "
        "or tag, a streaming writer's marker or a running reader",
    [CHORE_ORPHANS] = "nothing to remove: each file in the table's location is in use, or too young",
};

const struct job_kind *chore_kind(enum chore chore)
{
    return kinds[chore];
}

static void take_table(struct job *job, struct runtime *table, const struct chore_request *request)
{
    runtime_hold(table, &job->arena);
    job->table = table;
    job->table_key = arena_printf(&job->arena, "%p", (void *)table);
    job->chore = *request;
    job->chore_outcome.chore = request->chore;
    job->request.dry_run = request->dry_run;
    job->reads_other_tables =
        request->chore == CHORE_ORPHANS || (request->chore == CHORE_EXPIRY && request->dry_run);
}

static struct job *job_for(const struct workshop *workshop, struct runtime *table,
                           const struct chore_request *request)
{
    struct arena arena = {0};
    struct table_report report = runtime_report(table, &arena);
    struct job *job = job_new(workshop, kinds[request->chore], report.catalog, report.name);

    take_table(job, table, request);
    arena_release(&arena);
    return job;
}

struct job *chore_new(const struct workshop *workshop, struct runtime *table, const char *uuid,
                      const struct chore_request *request)
{
    struct job *job = job_for(workshop, table, request);

    job->row.uuid = uuid ? arena_strdup(&job->arena, uuid) : NULL;
    job->row.request = chore_request_text(&job->arena, request);
    return job;
}

struct job *chore_take_due(const struct workshop *workshop)
{
    static const char *const reasons[CHORE_COUNT] = {
        [CHORE_MANIFESTS] = "small manifests have piled up",
        [CHORE_EXPIRY] = "snapshots or refs have outlived their retention",
        [CHORE_ORPHANS] = "files may have been left behind since the last look",
    };
    struct chore_request request = {0};
    struct arena arena = {0};
    struct runtime *table = chore_claim_due(workshop->registry, &arena, &request.chore);
    struct job *job = table ? job_for(workshop, table, &request) : NULL;

    if (job)
        job->row.reason = reasons[request.chore];
    arena_release(&arena);
    return job;
}

enum status chore_restore(struct job *job, struct error *err)
{
    struct runtime *table =
        registry_adopt(job->workshop->registry, &job->arena, job->row.catalog, job->row.name);
    struct chore_request request = {.chore = chore_of_type(job->row.type)};
    struct json *body;

    if (!table)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s is no longer configured", job->row.catalog);
    if (job->row.request) {
        TRY(json_parse(&job->arena, bytes_of_text(job->row.request), 4, &body, err));
        TRY(chore_request_parse(body, &request, err));
    }
    take_table(job, table, &request);
    return STATUS_OK;
}

bool chore_claim_table(struct job *job)
{
    return chore_claim(job->table);
}

void chore_release_table(struct job *job, bool hand_over)
{
    struct chore_outcome *outcome = &job->chore_outcome;
    bool succeeded = job->row.state == JOB_SUCCEEDED;
    /* A request with an age of its own may leave what the automatic job would take. */
    bool counts = !job->row.request || (succeeded && !job->chore.dry_run && !job->chore.has_age);

    outcome->failed |= !succeeded;
    if (counts && (job->row.state != JOB_CANCELLED || job->backs_off))
        outcome->began_ms = outcome->failed ? job->row.ended_ms : job->row.started_ms;
    chore_release(job->table, outcome, hand_over);
}

static bool has_done_nothing(const struct job_tally *tally)
{
    return tally->manifests_removed == 0 && tally->snapshots_expired == 0 && tally->refs_removed == 0 &&
           tally->files_removed == 0 && tally->files_deleted == 0;
}

void chore_drop_plan(struct job *job)
{
    arena_release(&job->plan_arena);
    job->expiry = NULL;
}

void chore_review(struct job *job, enum status status)
{
    struct error err;
    /* The evaluation's count of manifests may be an estimate, which only a scan corrects. */
    bool idle =
        status == STATUS_OK && job->kind == &manifests_kind && !job->row.request && !job->row.snapshot_ids;

    if (status == STATUS_OK && job->row.request && has_done_nothing(&job->row.tally))
        job->row.reason = nothing_to_do[job->chore.chore];
    chore_drop_plan(job);
    if (runtime_refresh(job->table, idle ? REFRESH_RESCAN : REFRESH_IF_CHANGED, &err) != STATUS_OK || idle)
        job->chore_outcome.failed |= !job->row.request;
}

enum status chore_check_allowed(struct turn *turn, struct error *err)
{
    struct job *job = turn->job;
    struct arena arena = {0};
    struct table_report report = runtime_report(job->table, &arena);
    enum status status = cancel_check(&job->cancel, err);

    if (status == STATUS_OK && !report.managed && !job->chore.dry_run)
        status = error_set(err, STATUS_INVALID, "the table is no longer managed");
    else if (status == STATUS_OK && !job->row.request && hold_stops_jobs(report.hold.kind))
        status = error_set(err, STATUS_CANCELLED, "%s", hold_explain(&arena, &report.hold));
    arena_release(&arena);
    return status;
}

enum status chore_judge(struct turn *turn, struct arena *arena, const struct table *head,
                        struct subject *subject, struct error *err)
{
    const struct job *job = turn->job;
    const struct settings *settings = &subject->settings;

    *subject = subject_of(arena, head, &turn->catalog->layers);
    struct block block = chore_block(subject, job->chore.chore);

    if (block.reason)
        return error_set(err, STATUS_UNSUPPORTED, "%s", block.message);
    if (job->kind->deletes)
        TRY(retention_check_gc(head, err));
    if (job->kind->deletes && !head->uuid)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the table has no UUID to tell its files from another's by");
    if (job->row.request)
        return chore_request_check(&job->chore, settings, err);

    bool enabled[CHORE_COUNT] = {[CHORE_MANIFESTS] =
                                     settings->enabled && settings->manifest_trigger_count > 0,
                                 [CHORE_EXPIRY] = settings->expiry_enabled,
                                 [CHORE_ORPHANS] = settings->orphans_enabled};
    return enabled[job->chore.chore] ? STATUS_OK : error_set(err, STATUS_CANCELLED, "it has been turned off");
}

enum status chore_load(struct turn *turn, struct arena *arena, struct subject *subject, struct error *err)
{
    struct table *head;

    TRY(chore_check_allowed(turn, err));
    TRY(turn_load_head(turn, arena, &head, err));
    return chore_judge(turn, arena, head, subject, err);
}

const char *chore_summary(struct job *job)
{
    const struct job_tally *tally = &job->row.tally;
    const char *dry = job->chore.dry_run ? "would have " : "";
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
