#include "jobs/intent.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/markers.h"
#include "formats/iceberg/outcome.h"
#include "formats/iceberg/retry_policy.h"
#include "jobs/statements.h"

/* Ten looks at the table take about half a minute. */
enum {
    MAX_LOOKS = 10,
    FIRST_WAIT_MS = 50,
    INTENT_JSON_DEPTH = 16
};

static const char *intent_text(struct arena *arena, const struct intent *intent)
{
    struct json *json = json_new_object(arena);
    struct json *uris = json_put_array(json, "uris");

    json_put_copy(json, "commit", intent->commit);
    json_put_bool(json, "last", intent->last);
    for (size_t i = 0; i < intent->uris.count; i++)
        json_put_text(uris, NULL, intent->uris.items[i]);
    return json_print(json);
}

static enum status intent_parse(struct arena *arena, const char *text, struct intent *intent,
                                struct error *err)
{
    struct json *json;

    TRY(json_parse(arena, bytes_of_text(text), INTENT_JSON_DEPTH, &json, err));
    *intent =
        (struct intent){.commit = json_get(json, "commit"), .last = json_is_true(json_get(json, "last"))};
    for (size_t i = 0; i < json_length(json_get(json, "uris")); i++)
        strings_add(arena, &intent->uris, json_text(json_at(json_get(json, "uris"), i)));
    return STATUS_OK;
}

/* Until this is stored the job keeps its intent, and with it its files. */
enum status intent_record_snapshot(struct job *job, struct snapshot snapshot, bool last,
                                   const struct job_change *change, struct error *err)
{
    struct job_tally added = {
        .partitions = snapshot_counter(&snapshot, "changed-partition-count", 0),
        .files_removed = snapshot_counter(&snapshot, "deleted-data-files", 0),
        .files_added = snapshot_counter(&snapshot, "added-data-files", 0),
        .bytes_removed = snapshot_counter(&snapshot, "removed-files-size", 0),
        .bytes_written = snapshot_counter(&snapshot, "added-files-size", 0),
        .rows = snapshot_counter(&snapshot, "added-records", 0),
        .delete_files_removed = snapshot_counter(&snapshot, "removed-delete-files", 0),
        .delete_files_added = snapshot_counter(&snapshot, "added-delete-files", 0),
        .manifests_removed = snapshot_counter(&snapshot, "manifests-replaced", 0),
        .manifests_added = snapshot_counter(&snapshot, "manifests-created", 0),
    };
    struct job_row row = job->row;

    row.intent = NULL;
    row.anchor_id = snapshot.id;
    row.work_done = last;
    row.snapshot_ids = arena_printf(&job->arena, "%s%lld ", row.snapshot_ids ? row.snapshot_ids : "",
                                    (long long)snapshot.id);
    row.tally.partitions += added.partitions;
    row.tally.files_removed += added.files_removed;
    row.tally.files_added += added.files_added;
    row.tally.bytes_removed += added.bytes_removed;
    row.tally.delete_files_removed += added.delete_files_removed;
    row.tally.delete_files_added += added.delete_files_added;
    row.tally.manifests_removed += added.manifests_removed;
    row.tally.manifests_added += added.manifests_added;
    row.tally.rows += added.rows;
    row.tally.bytes_written += added.bytes_written;
    TRY_IN(job_row_save(job->context->state, &row, change, SURVIVES_KILL, err),
           "snapshot %lld is committed, but could not be recorded", (long long)snapshot.id);
    job->row = row;
    job_set_intent(job, NULL);
    if (job->kind->count_commit)
        job->kind->count_commit(&added);
    return STATUS_OK;
}

static enum status check_files(const struct table *head, const struct intent *intent, struct error *err)
{
    for (size_t i = 0; i < intent->uris.count; i++)
        TRY(storage_stat(head->storage, intent->uris.items[i], &(struct file_stamp){0}, err));
    return STATUS_OK;
}

/* Takes files off the loose list, so that the job does not remove them. */
static enum status keep_files(struct job *job, const struct strings *uris, struct error *err)
{
    return job_row_save(job->context->state, &job->row, &(struct job_change){.settled = uris},
                        SURVIVES_POWER_LOSS, err);
}

/* One look at the table. STATUS_OK: landed. STATUS_CONFLICT: the job must build another commit.
 * STATUS_UNAVAILABLE: look again. Anything else: it cannot be told. */
static enum status look(struct step *step, struct arena *arena, const struct intent *intent,
                        struct error *err)
{
    struct snapshot sent = commit_sent_snapshot(intent->commit);
    struct table *head;

    TRY(step_load_head(step, arena, &head, err));
    if (head->format_version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "the table now has format version %d",
                         head->format_version);
    if (step->job->kind->has_landed && step->job->kind->has_landed(head, intent->commit))
        return STATUS_OK;
    enum commit_outcome outcome = commit_outcome(head, &sent);

    if (outcome == COMMIT_LANDED)
        return STATUS_OK;
    /* Nessie can never prove that the files are unused: the commit may have landed before a reset of the
     * branch, and live on in another. To go on is safe even if it did land, since the next attempt is checked
     * against the head's files and marks. */
    if (outcome != COMMIT_OPEN && table_is_in_nessie(head)) {
        TRY(keep_files(step->job, &intent->uris, err));
        return error_set(err, STATUS_CONFLICT, "another writer has committed");
    }
    if (outcome == COMMIT_UNPROVEN)
        return error_set(err, STATUS_OUTCOME_UNKNOWN,
                         "the table's history since the commit's parent is no longer whole");
    if (outcome == COMMIT_OVERTAKEN)
        return error_set(err, STATUS_CONFLICT, "another writer committed first");
    if (!job_may_write(step->job))
        return error_set(err, STATUS_OUTCOME_UNKNOWN, "the table is no longer managed");
    TRY(check_files(head, intent, err));
    /* Even a refusal proves nothing now, since the first send may have caused it. */
    if (catalog_commit(step->catalog->client, step->job->row.name, head, intent->commit, err) != STATUS_OK)
        return error_recast(err, STATUS_UNAVAILABLE, "sending it again");
    return STATUS_OK;
}

/* A job waits out an outage without its worker. */
static bool looks_again(const struct step *step, int looks, enum status status)
{
    bool may_go_on = !catalog_is_down(step->catalog->client) && !blocking_is_interrupted();

    return looks == 0 || (status == STATUS_UNAVAILABLE && looks < MAX_LOOKS && may_go_on);
}

/* Other jobs have the slot meanwhile. Only a cancellation may end this wait, since it keeps the intent. */
static enum status wait_for_next_look(struct job *job, int looks, struct error *err)
{
    blocking_begin();
    enum status status = cancel_sleep(&job->cancel, (int64_t)FIRST_WAIT_MS << (looks - 1), err);
    blocking_end();
    return status;
}

static enum status settle(struct step *step, const struct intent *intent, struct error *err)
{
    enum status status = STATUS_UNAVAILABLE;

    for (int looks = 0; looks_again(step, looks, status); looks++) {
        struct arena arena = {0};

        if (looks > 0)
            TRY(wait_for_next_look(step->job, looks, err));
        status = look(step, &arena, intent, err);
        arena_release(&arena);
    }
    if (status == STATUS_OK || status == STATUS_CONFLICT || status == STATUS_CANCELLED)
        return status;
    return error_recast(err, STATUS_OUTCOME_UNKNOWN,
                        "it is not known whether snapshot %lld was committed, so its files are kept",
                        (long long)commit_sent_snapshot(intent->commit).id);
}

static enum status conclude(struct job *job, const struct intent *intent, enum status status,
                            struct error *err)
{
    if (status == STATUS_OK)
        return intent_record_snapshot(job, commit_sent_snapshot(intent->commit), intent->last,
                                      &(struct job_change){.settled = &intent->uris}, err);
    if (status != STATUS_OUTCOME_UNKNOWN && status != STATUS_CANCELLED)
        job_set_intent(job, NULL);
    return status;
}

static enum status intent_send(struct step *step, const struct table *head, const struct intent *intent,
                               const struct job_change *listing, struct error *err)
{
    struct job *job = step->job;
    struct arena arena = {0};

    job_set_intent(job, intent_text(&arena, intent));
    arena_release(&arena);

    enum status status = job_row_save(job->context->state, &job->row, listing, SURVIVES_POWER_LOSS, err);
    if (status == STATUS_OK)
        status = fault_point("job.intent", err);
    if (status == STATUS_OK)
        status = catalog_commit(step->catalog->client, job->row.name, head, intent->commit, err);
    if (status == STATUS_OUTCOME_UNKNOWN)
        status = settle(step, intent, err);
    TRY(conclude(job, intent, status, err));
    return fault_point("job.committed", err);
}

static const struct data_file *added_file(const struct file_change *change, size_t index)
{
    return index < change->added_count ? &change->added[index]
                                       : &change->added_deletes[index - change->added_count].file;
}

static struct job_change listing_of(struct arena *arena, const struct file_change *change,
                                    int64_t snapshot_id)
{
    struct job_file *files = NULL;
    size_t count = 0;

    for (size_t i = 0; i < change->removed_count + change->merged.count; i++) {
        const struct planned_file *file = i < change->removed_count
                                              ? &change->removed[i]
                                              : &change->merged.items[i - change->removed_count]->file;

        *ARENA_PUSH(arena, files, count) =
            (struct job_file){0, file->path, FILE_REMOVED, file->size_bytes, file->record_count, snapshot_id};
    }
    for (size_t i = 0; i < change->added_count + change->added_delete_count; i++) {
        const struct data_file *file = added_file(change, i);

        *ARENA_PUSH(arena, files, count) =
            (struct job_file){0, file->path, FILE_ADDED, file->size_bytes, file->record_count, snapshot_id};
    }
    return (struct job_change){.files = files, .file_count = count};
}

struct attempts {
    intent_builder *build;
    void *context;
    int64_t listed_id;        /* the snapshot whose files the job's list has */
    const struct table *head; /* for the next attempt, or NULL to load one */
    bool raced;               /* the last one lost only the race for the table */
    struct rewrite_attempt rewrite;
};

/* A flush has waited for statements before it began, and a requested job waits for none. */
static enum status await_gap(struct job *job, struct attempts *attempts, struct error *err)
{
    bool waited;

    if (job->row.request || job->kind->awaits_statements_at_start)
        return STATUS_OK;
    TRY(statements_await_gap(job->context->statements, &attempts->rewrite, &job->cancel, &waited, err));
    if (waited)
        attempts->head = NULL;
    return STATUS_OK;
}

static enum status attempt(struct step *step, struct arena *arena, struct attempts *attempts,
                           struct error *err)
{
    struct job_change listing = {0};
    struct intent intent = {0};

    attempts->raced = false;
    TRY(cancel_check(&step->job->cancel, err));
    TRY(await_gap(step->job, attempts, err));
    const struct table *head = attempts->head;

    if (!head) {
        struct table *loaded;

        TRY(step_load_head(step, arena, &loaded, err));
        head = loaded;
    }
    attempts->head = NULL;
    if (!job_may_write(step->job))
        return error_set(err, STATUS_CONFLICT, "the table is no longer managed");
    TRY(attempts->build(step, attempts->context, arena, head, &intent, err));
    if (!intent.commit)
        return STATUS_OK;
    /* The building may have taken longer than loads are held. */
    TRY(await_gap(step->job, attempts, err));
    markers_carry(head->current, job_configured_table(step, arena, head).settings.marker_keys,
                  json_get(commit_snapshot(intent.commit), "summary"));
    for (size_t i = 0; i < intent.change->added_count + intent.change->added_delete_count; i++)
        strings_add(arena, &intent.uris, added_file(intent.change, i)->path);
    int64_t snapshot_id = commit_sent_snapshot(intent.commit).id;

    if (attempts->listed_id != snapshot_id)
        listing = listing_of(arena, intent.change, snapshot_id);
    attempts->listed_id = snapshot_id;

    enum status status = intent_send(step, head, &intent, &listing, err);
    attempts->raced = status == STATUS_CONFLICT;
    return status;
}

static enum status keep_trying(struct step *step, const struct table *table, struct attempts attempts,
                               struct error *err)
{
    int64_t start_ms = clock_now_ms();
    struct retry_policy policy = commit_retry_policy(table);

    attempts.rewrite.table = statements_table_key(step->job->row.catalog, step->job->row.name);
    for (int64_t retry = 0;; retry++) {
        struct arena arena = {0};
        enum status status = attempt(step, &arena, &attempts, err);

        statements_end_rewrite(step->job->context->statements, &attempts.rewrite);
        arena_release(&arena);
        if (!attempts.raced)
            return status;
        if (retry >= policy.retries || clock_now_ms() - start_ms >= policy.total_ms)
            return error_wrap(
                err, "the commit lost to other writers %lld times in a row; see commit.retry.num-retries",
                (long long)retry + 1);
        TRY(cancel_sleep(&step->job->cancel, retry_wait_ms(&policy, retry), err));
    }
}

enum status intent_commit(struct step *step, const struct table *table, intent_builder *build, void *context,
                          struct error *err)
{
    return keep_trying(step, table,
                       (struct attempts){.build = build, .context = context, .listed_id = NO_SNAPSHOT}, err);
}

enum status intent_commit_from(struct step *step, const struct table *head, intent_builder *build,
                               void *context, struct error *err)
{
    return keep_trying(
        step, head,
        (struct attempts){.build = build, .context = context, .listed_id = NO_SNAPSHOT, .head = head}, err);
}

/* With no intent nothing was sent, unless state.db has been restored from a backup and is behind the table.
 */
static bool is_provably_uncommitted(const struct job *job, const struct table *head)
{
    if (head->format_version > NEWEST_PARSED_VERSION || table_is_in_nessie(head) ||
        !table_has_whole_history_since(head, job->row.anchor_id))
        return false;
    for (size_t i = 0; i < head->snapshot_count; i++) {
        const struct snapshot *snapshot = &head->snapshots[i];

        if (text_equal(snapshot_summary(snapshot, JOB_ID_PROPERTY), job->row.id) &&
            !job_row_committed(&job->row, snapshot->id))
            return false;
    }
    return true;
}

static enum status recover_loose_files(struct step *step, struct error *err)
{
    struct job *job = step->job;
    enum status status = STATUS_UNAVAILABLE;
    struct table *head = NULL;
    struct strings uris;

    TRY(loose_files_read(job->context->state, &step->arena, job->row.number, &uris, err));
    if (uris.count == 0)
        return STATUS_OK;
    for (int looks = 0; looks_again(step, looks, status); looks++) {
        if (looks > 0)
            TRY(wait_for_next_look(job, looks, err));
        status = step_load_head(step, &step->arena, &head, err);
    }
    TRY(status);
    if (is_provably_uncommitted(job, head))
        return STATUS_OK;
    log_warning("job %s keeps %zu files, since the table's history cannot show that they are unused",
                job->row.id, uris.count);
    return keep_files(job, &uris, err);
}

enum status intent_recover(struct step *step, struct error *err)
{
    struct job *job = step->job;

    if (job->row.intent) {
        struct intent intent;

        TRY_IN(intent_parse(&step->arena, job->row.intent, &intent, err), "state.db: job %s", job->row.id);
        enum status status = conclude(job, &intent, settle(step, &intent, err), err);
        if (status != STATUS_OK && status != STATUS_CONFLICT)
            return status;
    }
    TRY(recover_loose_files(step, err));
    job->interrupted = false;
    job_remove_loose_files(job);
    return STATUS_OK;
}
