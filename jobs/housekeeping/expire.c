/* Snapshot expiry, in this order:
 * 1. List the files that only the expiring snapshots reach, and store that list.
 * 2. Commit the removal of the snapshots, asserting every ref.
 * 3. Wait for the readers that may have loaded them, and for the delay that other writers need.
 * 4. Load the table again, and take off the list what that version or any other known table reaches.
 * 5. Delete the rest.
 *
 * The last load alone makes a deletion safe. So the outcome of the commit need not be known, and a job that
 * was cut short simply begins again, with its old list among the candidates. */
#include "jobs/housekeeping/housekeeping_job.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/retry_policy.h"
#include "formats/iceberg/upsert_history.h"
#include "jobs/housekeeping/expiry_files.h"
#include "jobs/housekeeping/expiry_refs.h"
#include "tables/overlap_checks.h"
#include "tables/pins.h"

enum {
    PIN_WAIT_MS = 250,
    VALIDATION_MS = 100, /* for each snapshot that a writer validates against */
};

/* What lasts from the plan to the deletion, in the job's plan_arena. */
struct expiry {
    struct expiry_files files;
    struct map *planned; /* the ids of the snapshots whose files were looked at */
    struct map *sent;    /* of those, the ones that a commit has asked to remove */
    bool stored;         /* the job's list in state.db is `files` */
    int64_t committed_us;
    int64_t delay_ms;
};

/* What is to go from one version of the table. */
struct selection {
    bool *expiring; /* for each snapshot */
    int64_t snapshot_count;
    size_t kept_for_upserts;
    struct strings refs;
};

static bool has_id(const struct map *ids, int64_t id)
{
    return map_find(ids, bytes_of(&id, sizeof id)) != NULL;
}

static void add_expiring(struct arena *arena, struct map *ids, const struct table *table,
                         const bool *expiring)
{
    for (size_t i = 0; i < table->snapshot_count; i++) {
        if (expiring[i] && !has_id(ids, table->snapshots[i].id))
            map_put(arena, ids, arena_copy(arena, bytes_of(&table->snapshots[i].id, sizeof(int64_t))), ids);
    }
}

/* A flush must be able to tell that the table was replaced after its rows had been accepted, and only the
 * history shows that. So the snapshots since the oldest such row stay. */
static void keep_for_unflushed_rows(const struct job *job, struct arena *arena, const struct table *table,
                                    bool *expiring)
{
    struct stream_report backlog = wal_report(job->context->wal, arena, table->uuid);

    if (backlog.rows == backlog.set_aside_rows || incarnation_of(table).begun_ms < backlog.oldest_ms)
        return;
    for (size_t i = 0; i < table->snapshot_count; i++)
        expiring[i] &= table->snapshots[i].timestamp_ms < backlog.oldest_ms;
}

/* A streaming writer counts as running for as long as its marker is kept. */
static int64_t running_since_ms(const struct configured_table *configured)
{
    return clock_now_ms() - configured->settings.marker_keep_ms;
}

/* Unless `among` is NULL, only snapshots with those ids can be selected. */
static enum status select_expiring(struct step *step, struct arena *arena,
                                   const struct configured_table *configured, const struct map *among,
                                   struct selection *selection, struct error *err)
{
    const struct job *job = step->job;
    const struct table *table = configured->table;
    struct retention_policy policy =
        housekeeping_request_retention(&housekeeping_of(job)->request, &configured->settings);
    struct retention retention;
    int64_t now_ms = clock_now_ms();

    /* Whoever asks for a job has chosen its moment. */
    if (job->row.request)
        policy.grace_ms = 0;
    TRY(retention_compute(arena, table, &policy, now_ms, &retention, err));
    *selection = (struct selection){.expiring = ARENA_ARRAY(arena, bool, table->snapshot_count)};
    for (size_t i = 0; i < table->snapshot_count; i++)
        selection->expiring[i] =
            retention.until_ms[i] < now_ms && (!among || has_id(among, table->snapshots[i].id));
    pins_spare(job->context->registry, table, selection->expiring);
    keep_for_unflushed_rows(job, arena, table, selection->expiring);
    if (!catalog_applies_commits_here(step->catalog->client))
        selection->kept_for_upserts =
            upsert_history_keep(table, running_since_ms(configured), selection->expiring);
    for (size_t i = 0; i < table->snapshot_count; i++)
        selection->snapshot_count += selection->expiring[i];
    for (size_t i = 0; i < retention.ref_count; i++) {
        if (retention.refs[i].until_ms < now_ms)
            strings_add(arena, &selection->refs, retention.refs[i].name);
    }
    return STATUS_OK;
}

static enum status plan(struct step *step, struct arena *arena, const struct configured_table *configured,
                        struct selection *selection, struct error *err)
{
    struct job *job = step->job;
    struct housekeeping_job *state = housekeeping_of(job);
    struct arena *plan_arena = &state->plan_arena;
    struct expiry *expiry = state->expiry = ARENA_NEW(plan_arena, struct expiry);

    *expiry = (struct expiry){.files = {reach_in(plan_arena, &job->cancel),
                                        deletion_candidates_new(job, plan_arena, FROM_METADATA)},
                              .planned = map_in(plan_arena),
                              .sent = map_in(plan_arena)};
    struct deletion_list list = {.to_delete = expiry->files.unreached};

    job->row.note = NULL;
    TRY(catalog_check_shows_all(step->catalog->client, configured->table, err));
    TRY(overlap_check_copies(job->context->registry,
                             &(struct file_owner){step->catalog, job->row.name, configured->table}, err));
    TRY(select_expiring(step, arena, configured, NULL, selection, err));
    if (selection->kept_for_upserts > 0)
        deletion_warn(job,
                      arena_printf(&job->arena,
                                   "kept %zu old snapshots, without which the streaming job that upserts "
                                   "into this v3 table would fail",
                                   selection->kept_for_upserts));
    add_expiring(plan_arena, expiry->planned, configured->table, selection->expiring);
    TRY(expiry_files_list(job, arena, &expiry->files, configured->table, selection->expiring, err));
    if (job->dry_run) {
        job->row.tally.snapshots_expired = selection->snapshot_count;
        job->row.tally.refs_removed = (int64_t)selection->refs.count;
        /* A real run does this last, since other tables may change until then. */
        TRY(expiry_files_sort(step, arena, configured, expiry->files.unreached, &list, err));
    }
    TRY(deletion_store(job, list, err));
    expiry->stored = true;
    return fault_point("job.planned", err);
}

/* The intent names what a commit is to remove. It serves to count what is gone afterwards, and to find refs
 * that the commit has removed by accident. */
static enum status store_intent(struct job *job, struct arena *arena, const struct table *table,
                                const struct selection *selection, bool exact, struct error *err)
{
    struct json *intent = json_new_object(arena);
    struct json *ids = json_put_array(intent, "snapshot-ids"), *refs = json_put_array(intent, "refs");

    for (size_t i = 0; i < table->snapshot_count; i++) {
        if (selection->expiring[i])
            json_put_int64(ids, NULL, table->snapshots[i].id);
    }
    for (size_t i = 0; i < selection->refs.count; i++)
        json_put_text(refs, NULL, selection->refs.items[i]);
    if (!exact && selection->snapshot_count > 0)
        json_put_text(intent, EXPIRY_INTENT_BASE, table->metadata_location);
    job_set_intent(job, json_print(intent));
    TRY(job_save(job, err));
    return fault_point("job.intent", err);
}

/* Sets *unmet to how much of the intent the table still has. */
static enum status settle_intent(struct job *job, struct arena *arena, const struct table *head,
                                 int64_t *unmet, struct error *err)
{
    struct job_tally *tally = &job->row.tally;
    int64_t snapshots = 0, refs = 0;
    struct json *intent;

    *unmet = 0;
    if (!job->row.intent)
        return STATUS_OK;
    TRY(json_parse(arena, bytes_of_text(job->row.intent), EXPIRY_INTENT_DEPTH, &intent, err));
    const struct json *ids = json_get(intent, "snapshot-ids"), *names = json_get(intent, "refs");

    for (size_t i = 0; i < json_length(ids); i++) {
        int64_t id;

        snapshots += json_int64(json_at(ids, i), &id) && !table_snapshot(head, id);
    }
    for (size_t i = 0; i < json_length(names); i++) {
        const char *name = json_text(json_at(names, i));

        if (name && table_ref_id(head, name) == NO_SNAPSHOT) {
            log_info("job %s removed the ref %s", job->row.id, name);
            refs++;
        }
    }
    *unmet = (int64_t)(json_length(ids) + json_length(names)) - snapshots - refs;
    tally->snapshots_expired += snapshots;
    tally->refs_removed += refs;
    metrics_add(COUNT_SNAPSHOTS_EXPIRED, snapshots);
    job_set_intent(job, NULL);
    return job_save(job, err);
}

static enum status send(struct step *step, struct arena *arena, const struct configured_table *configured,
                        const struct selection *selection, struct error *err)
{
    struct job *job = step->job;
    struct housekeeping_job *state = housekeeping_of(job);
    const struct table *head = configured->table;
    /* Only a catalog whose commits Sinter applies can refuse one for any change to the table. */
    bool exact = catalog_applies_commits_here(step->catalog->client);
    struct json *commit = commit_begin(arena, head);

    commit_assert_refs(commit, head);
    if (exact)
        commit_assert_version(commit, head);
    for (size_t i = 0; i < selection->refs.count; i++)
        commit_remove_ref(commit, selection->refs.items[i]);
    commit_remove_snapshots(commit, head, selection->expiring, !exact);
    if (exact)
        upsert_history_unlink(commit, head, selection->expiring);
    if (json_length(json_get(commit, "updates")) == 0)
        return STATUS_OK;
    add_expiring(&state->plan_arena, state->expiry->sent, head, selection->expiring);
    TRY(store_intent(job, arena, head, selection, exact, err));
    return catalog_commit(step->catalog->client, job->row.name, head, commit, err);
}

/* A writer that validates its upserts may be reading the manifest lists of the very snapshots that go. */
static int64_t deletion_delay_ms(const struct step *step, const struct configured_table *configured)
{
    if (!catalog_applies_commits_here(step->catalog->client))
        return configured->settings.rest_delay_ms;
    int64_t validated = (int64_t)upsert_history_length(configured->table, running_since_ms(configured));

    return validated > 0 ? clock_after(validated * VALIDATION_MS, configured->settings.rest_delay_ms) : 0;
}

static enum status attempt(struct step *step, struct arena *arena, struct retry_policy *policy,
                           struct error *err)
{
    struct job *job = step->job;
    struct housekeeping_job *state = housekeeping_of(job);
    struct configured_table configured;
    struct selection selection;

    TRY(expiry_restore_refs(step, err));
    TRY(housekeeping_load(step, arena, &configured, err));
    *policy = commit_retry_policy(configured.table);
    TRY(settle_intent(job, arena, configured.table, &(int64_t){0}, err));
    if (!state->expiry || !state->expiry->stored) {
        TRY(plan(step, arena, &configured, &selection, err));
        /* A REST catalog would not refuse the commit for a ref that was added while the files were listed. */
        if (!catalog_applies_commits_here(step->catalog->client) && selection.snapshot_count > 0)
            TRY(housekeeping_load(step, arena, &configured, err));
    }
    if (job->dry_run)
        return STATUS_OK;
    struct expiry *expiry = housekeeping_of(job)->expiry;

    if (candidates_count(expiry->files.unreached) > 0)
        expiry->delay_ms = MAX(expiry->delay_ms, deletion_delay_ms(step, &configured));
    /* A reader may have come while the files were listed. */
    TRY(housekeeping_check_allowed(step, err));
    TRY(select_expiring(step, arena, &configured, expiry->planned, &selection, err));
    return send(step, arena, &configured, &selection, err);
}

/* The first attempt rests on metadata from before the files were listed, which is likely to be old by then.
 * So a second follows at once, and only the later ones count as retries. */
static enum status commit(struct step *step, struct error *err)
{
    struct retry_policy policy = {0};
    int64_t start_ms = 0;

    for (int64_t retry = -1;; retry++) {
        struct arena arena = {0};
        enum status status = attempt(step, &arena, &policy, err);

        arena_release(&arena);
        if (status != STATUS_CONFLICT && status != STATUS_OUTCOME_UNKNOWN)
            return status;
        if (retry < 0)
            start_ms = clock_now_ms();
        else if (retry >= policy.retries || clock_now_ms() - start_ms >= policy.total_ms)
            return error_wrap(err, "the commit failed %lld times in a row; see commit.retry.num-retries",
                              (long long)retry + 2);
        else
            TRY(cancel_sleep(&step->job->cancel, retry_wait_ms(&policy, retry), err));
    }
}

/* A reader may have loaded a snapshot just before it was removed. One that is still loading may get any
 * snapshot, unless it began after the commit. */
static bool may_read_removed(const struct pin *pin, const struct expiry *expiry)
{
    if (pin->reach == PIN_LOADING)
        return pin->since_us <= expiry->committed_us;
    return has_id(expiry->sent, pin->snapshot_id);
}

static bool is_still_read(const struct job *job, struct arena *arena)
{
    struct housekeeping_job *state = housekeeping_of(job);
    size_t count;
    const struct pin *pins = pins_list(job->context->registry, arena, job->row.uuid, &count);

    for (size_t i = 0; i < count; i++) {
        if (may_read_removed(&pins[i], state->expiry))
            return true;
    }
    return false;
}

static enum status delete_files(struct step *step, struct error *err)
{
    struct job *job = step->job;
    struct housekeeping_job *state = housekeeping_of(job);
    struct arena *arena = &step->arena;
    const struct expiry_files *files = &state->expiry->files;
    struct configured_table configured;
    int64_t unmet;

    TRY(expiry_restore_refs(step, err));
    TRY(housekeeping_load(step, arena, &configured, err));
    TRY(settle_intent(job, arena, configured.table, &unmet, err));
    if (candidates_count(files->unreached) > 0) {
        struct deletion_list list;
        struct deletion_candidates *unreached;

        TRY(expiry_files_confirm(job, arena, files, configured.table, &unreached, err));
        TRY(expiry_files_sort(step, arena, &configured, unreached, &list, err));
        if (candidates_count(list.to_delete) != candidates_count(files->unreached))
            TRY(deletion_store(job, list, err));
        TRY(deletion_run(step, configured.table, err));
    }
    if (unmet > 0)
        return error_set(err, STATUS_CONFLICT,
                         "the catalog accepted the commit, and still shows %lld of its snapshots and refs; "
                         "their files are kept",
                         (long long)unmet);
    return STATUS_OK;
}

static enum status take_step(struct step *step, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct housekeeping_job *state = housekeeping_of(job);

    /* An interruption leaves no plan, so the job begins again and has nothing to recover. */
    job->interrupted = false;
    if (!state->expiry) {
        TRY(commit(step, err));
        if (job->dry_run || !state->expiry)
            return STATUS_OK;
        state->expiry->committed_us = clock_steady_us();
        TRY(fault_point("job.committed", err));
        TRY(expiry_restore_refs(step, err));
        if (state->expiry->delay_ms > 0)
            job->wakes_ms = clock_after(clock_now_ms(), state->expiry->delay_ms);
    }
    if (!job->wakes_ms && is_still_read(job, &step->arena))
        job->wakes_ms = clock_now_ms() + PIN_WAIT_MS;
    *more = job->wakes_ms != 0;
    if (*more)
        return STATUS_OK;
    /* The deletion gets a step of its own, in a lane where a slow table keeps no commit waiting. */
    if (!job->reads_other_tables && candidates_count(state->expiry->files.unreached) > 0) {
        job->reads_other_tables = true;
        *more = true;
        return STATUS_OK;
    }
    return delete_files(step, err);
}

static const char *summarize_job(struct job *job)
{
    int64_t count = job->row.tally.snapshots_expired;

    return arena_printf(&job->arena, "%sexpired %lld snapshot%s and %s", housekeeping_summary_prefix(job),
                        (long long)count, text_plural(count), deletion_summary(job));
}

const struct job_kind expire_kind = {
    .type = EXPIRY_TYPE,
    .ended = {COUNT_EXPIRIES_SUCCEEDED, COUNT_EXPIRIES_FAILED, COUNT_EXPIRIES_CANCELLED},
    .deletes = true,
    .files_deleted = COUNT_EXPIRY_FILES,
    .bytes_deleted = COUNT_EXPIRY_BYTES,
    HOUSEKEEPING_KIND_MEMBERS,
    .summarize = summarize_job,
    .take_step = take_step,
    .review = housekeeping_review,
};
