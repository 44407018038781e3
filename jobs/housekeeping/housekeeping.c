#include "jobs/housekeeping/housekeeping_job.h"

#include "tables/refresh.h"
#include "tables/reports.h"

static const char *const nothing_to_do[HOUSEKEEPING_TYPE_COUNT] = {
    [HOUSEKEEPING_MANIFESTS] =
        "nothing to rewrite: no partition spec has two manifests of one kind, or one that is "
        "too large",
    [HOUSEKEEPING_EXPIRY] =
        "nothing to expire: each snapshot is too young, or is kept by the minimum count, a branch "
        "or tag, a streaming writer's marker or a running reader",
    [HOUSEKEEPING_ORPHANS] = "nothing to remove: each file in the table's location is in use, or too young",
};

static void take_request(struct job *job, const struct housekeeping_request *request)
{
    struct housekeeping_job *state = housekeeping_of(job);

    state->request = *request;
    state->outcome.housekeeping = request->type;
    state->writers.work = WORK_MANIFESTS;
    job->dry_run = request->dry_run;
    /* A real expiry reads them only in its last step. */
    job->reads_other_tables =
        request->type == HOUSEKEEPING_ORPHANS || (request->type == HOUSEKEEPING_EXPIRY && request->dry_run);
}

struct job *housekeeping_new(const struct job_context *context, const struct job_kind *kind,
                             struct runtime *table, const char *uuid,
                             const struct housekeeping_request *request)
{
    struct job *job = job_new_on(context, kind, table);

    take_request(job, request);
    job->row.uuid = uuid ? arena_strdup(&job->arena, uuid) : NULL;
    job->row.request = housekeeping_request_text(&job->arena, request);
    return job;
}

struct job *housekeeping_new_automatic(const struct job_context *context, const struct job_kind *kind,
                                       struct runtime *table)
{
    static const char *const reasons[HOUSEKEEPING_TYPE_COUNT] = {
        [HOUSEKEEPING_MANIFESTS] = "small manifests have piled up",
        [HOUSEKEEPING_EXPIRY] = "snapshots or refs have outlived their retention",
        [HOUSEKEEPING_ORPHANS] = "files may have been left behind since the last look",
    };
    struct housekeeping_request request = {.type = housekeeping_type_of(kind->type)};
    struct job *job = job_new_on(context, kind, table);

    take_request(job, &request);
    job->row.reason = reasons[request.type];
    return job;
}

enum status housekeeping_restore(struct job *job, struct error *err)
{
    struct housekeeping_request request = {.type = housekeeping_type_of(job->row.type)};
    struct runtime *table;
    struct json *body;

    TRY(job_find_table(job, &table, err));
    if (job->row.request) {
        TRY(job_parse_request(job, &body, err));
        TRY(housekeeping_request_parse(body, &request, err));
    }
    job_set_table(job, table);
    take_request(job, &request);
    return STATUS_OK;
}

bool housekeeping_lock_table(struct job *job)
{
    return housekeeping_lock_try(job->table);
}

void housekeeping_unlock_table(struct job *job, bool backs_off, bool hand_over)
{
    struct housekeeping_job *state = housekeeping_of(job);
    struct housekeeping_outcome *outcome = &state->outcome;
    bool succeeded = job->row.state == JOB_SUCCEEDED;
    /* A request with an age of its own may leave what the automatic job would take. */
    bool replaces_automatic = succeeded && !job->dry_run && !state->request.has_age;
    bool counts = !job->row.request || replaces_automatic;
    /* A job that a pause has cancelled stays due. */
    bool stays_due = job->row.state == JOB_CANCELLED && !backs_off;

    outcome->failed |= !succeeded;
    if (counts && !stays_due)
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
    struct housekeeping_job *state = housekeeping_of(job);

    arena_release(&state->plan_arena);
    state->expiry = NULL;
}

static void review(struct job *job, enum status status, bool was_needless)
{
    struct housekeeping_job *state = housekeeping_of(job);
    struct error err;

    if (status == STATUS_OK && job->row.request && has_done_nothing(&job->row.tally))
        job->row.reason = nothing_to_do[state->request.type];
    housekeeping_drop_plan(job);

    enum refresh_depth depth = was_needless ? REFRESH_RESCAN : REFRESH_IF_CHANGED;
    bool refreshed = runtime_refresh(job->table, depth, &err) == STATUS_OK;

    if (!job->row.request && (was_needless || !refreshed))
        state->outcome.failed = true;
}

void housekeeping_review(struct job *job, enum status status)
{
    review(job, status, false);
}

void housekeeping_review_needless(struct job *job)
{
    review(job, STATUS_OK, true);
}

enum status housekeeping_check_allowed(struct step *step, struct error *err)
{
    struct job *job = step->job;
    struct arena arena = {0};
    struct table_report report = runtime_report(job->table, &arena);
    enum status status = cancel_check(&job->cancel, err);

    if (status == STATUS_OK && !report.managed && !job->dry_run)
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
    struct housekeeping_job *state = housekeeping_of(job);
    const struct settings *settings = &configured->settings;

    *configured = configured_table_of(arena, head, &step->catalog->layers);
    struct block block = housekeeping_block(configured, state->request.type);

    if (block.reason)
        return error_set(err, STATUS_UNSUPPORTED, "%s", block.message);
    if (job->kind->deletes)
        TRY(retention_check_gc(head, err));
    if (job->kind->deletes && !head->uuid)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the table has no UUID to tell its files from another's by");
    if (job->row.request)
        return housekeeping_request_check(&state->request, settings, err);

    bool enabled[HOUSEKEEPING_TYPE_COUNT] = {[HOUSEKEEPING_MANIFESTS] =
                                                 settings->enabled && settings->manifest_trigger_count > 0,
                                             [HOUSEKEEPING_EXPIRY] = settings->expiry_enabled,
                                             [HOUSEKEEPING_ORPHANS] = settings->orphans_enabled};

    if (!enabled[state->request.type])
        return error_set(err, STATUS_CANCELLED, "it has been turned off");
    return STATUS_OK;
}

enum status housekeeping_load(struct step *step, struct arena *arena, struct configured_table *configured,
                              struct error *err)
{
    struct table *head;

    TRY(housekeeping_check_allowed(step, err));
    TRY(step_load_head(step, arena, &head, err));
    return housekeeping_judge(step, arena, head, configured, err);
}

const char *housekeeping_summary_prefix(const struct job *job)
{
    return job->dry_run ? "would have " : "";
}
