/* Following a job's Spark run to its end. */
#include "jobs/compaction/spark_job.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/spark/catalog.h"
#include "engine/spark/run.h"
#include "evaluator/survey.h"
#include "jobs/compaction/bad_files.h"
#include "jobs/compaction/compaction.h"
#include "jobs/compaction/rewrite_commit.h"
#include "jobs/compaction/spark_commits.h"
#include "tables/reports.h"

#include <sys/wait.h>

enum {
    POLL_MS = 250,
    WRITERS_CHECK_MS = 1000,
    MAX_FAILED_LOADS = 10, /* of the table, after the run; they take about a minute */
};

static const struct backoff_policy load_backoff = {.first_ms = 50, .max_ms = BACKOFF_NO_CAP};

bool spark_job_has_run(const struct job *job)
{
    return text_equal(job->row.engine, SPARK_ENGINE_NAME) && !job->dry_run;
}

void spark_job_sleep(struct job *job)
{
    job->wakes_ms = clock_now_ms() + POLL_MS;
}

/* Writes the run's file `stop` or `hold`, unless it is there already. A job without a run has no folder. */
static void ask(struct arena *arena, const char *folder, const char *name, const char *reason)
{
    struct error err;

    if (!spark_run_text(arena, folder, name) &&
        spark_run_write(arena, folder, name, reason, &err) != STATUS_OK && err.status != STATUS_NOT_FOUND)
        log_warning("cannot stop a Spark run: %s", err.message);
}

void spark_job_stop(struct job *job, const char *reason)
{
    struct compaction *compaction = compaction_of(job);
    struct arena arena = {0};

    compaction->spark.stop_reason = reason;
    ask(&arena, compaction->spark.folder, "stop", reason);
    arena_release(&arena);
}

/* As with a local engine, an automatic job stops after its next commit when it could not start now. */
static void pass_on_stop_requests(struct step *step, const char *folder)
{
    const struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    struct table_report report = runtime_report(job->table, &step->arena);
    const char *stop_reason = compaction->spark.stop_reason;

    if (stop_reason || !report.managed)
        ask(&step->arena, folder, "stop", stop_reason ? stop_reason : "the table is no longer managed");
    else if (compaction_is_paused(job, &report.wait_reason))
        ask(&step->arena, folder, "hold", wait_reason_explain(&step->arena, &report.wait_reason));
}

/* Spark commits without asking, so the run is stopped as soon as a writer shows that its commit could hurt.
 * A catalog that does not answer is asked again at the next check. */
static void watch_writers(struct step *step, const char *folder)
{
    struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    struct error err;

    if (compaction->writers.gave_way || clock_now_ms() < compaction->spark.writers_check_ms)
        return;
    compaction->spark.writers_check_ms = clock_now_ms() + WRITERS_CHECK_MS;
    if (writer_check_latest(step, &compaction->writers, &err) != STATUS_OK && compaction->writers.gave_way)
        ask(&step->arena, folder, "stop", err.message);
}

static enum status record_commits(struct step *step, struct table **head, struct error *err)
{
    TRY(step_load_head(step, &step->arena, head, err));
    return spark_commits_record(step->job, *head, err);
}

/* A failure costs nothing, since the table is looked at again when the run has ended. */
static void note_progress(struct step *step, const char *folder)
{
    struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    int64_t commits = json_get_int64(spark_run_json(&step->arena, folder, "report.json"), "commits", 0);
    struct table *head;
    struct error err;

    if (commits == compaction->spark.commits_seen)
        return;
    compaction->spark.commits_seen = commits;
    enum status status = record_commits(step, &head, &err);

    job->row.files_rewritten = job->row.tally.files_removed;
    if (status != STATUS_OK || job_save(job, &err) != STATUS_OK)
        log_warning("job %s: %s", job->row.id, err.message);
}

static enum status explain_failure(struct step *step, const char *folder, const struct json *report,
                                   struct error *err)
{
    struct arena *arena = &step->arena;
    const struct json *end = spark_run_json(arena, folder, "end.json");
    const char *why = json_get_text(end, "cut-short"), *words = spark_run_last_words(arena, folder);
    struct json *properties = NULL;

    if (!why)
        why = json_get_text(report, "error");
    if (!why && json_get_text(end, "exit"))
        why = arena_printf(arena, "%s before the rewrite was done%s%s", json_get_text(end, "exit"),
                           words ? ": " : "", words ? words : "");
    if (!why)
        why = "it was lost, as when its machine or container is restarted";
    if (spark_catalog_properties(arena, step->catalog->properties, step->catalog->origin == ORIGIN_EMBEDDED,
                                 &properties, err) == STATUS_OK)
        why = spark_redact(arena, why, properties);
    why = spark_redact(arena, why, step->job->context->spark->config->conf);
    return error_set(err, STATUS_UNAVAILABLE, "the Spark run failed: %.1100s; its log is %s.log", why,
                     folder);
}

/* The catalog decides: a run whose commits are all there has succeeded, however it ended. */
static enum status judge(struct step *step, const char *folder, struct error *err)
{
    struct arena *arena = &step->arena;
    const struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    const struct json *notes = spark_run_json(arena, folder, "run.json"),
                      *report = spark_run_json(arena, folder, "report.json");
    int64_t commits = spark_commits_count(job) - json_get_int64(notes, "commits-before", 0),
            reported = json_get_int64(report, "commits", 0);
    bool is_complete =
        json_is_true(json_get(report, "finished")) || commits >= json_get_int64(notes, "passes", INT64_MAX);

    if (!is_complete) {
        const char *stopped = spark_run_text(arena, folder, "stop");

        if (!stopped && report && !json_get(report, "error"))
            stopped = spark_run_text(arena, folder, "hold");
        if (stopped)
            return error_set(err, STATUS_CANCELLED, "%s", stopped);
        return explain_failure(step, folder, report, err);
    }
    if (commits < reported)
        return error_set(
            err, STATUS_CONFLICT,
            "Spark reports %lld commit%s, and the catalog has %lld; Spark may be reaching another "
            "catalog, or the snapshots have expired",
            (long long)reported, text_plural(reported), (long long)commits);
    /* The next job will pass over the files that this run has found it must skip, so it need not wait. */
    if (commits == 0 && compaction->left_alone.is_news)
        return STATUS_OK;
    /* An automatic run that has not helped fails. Without the back-off that this brings, the same trigger
     * would start one run after another. */
    if (!job->row.request && commits == 0) {
        if (compaction->left_alone.message)
            return error_set(err, STATUS_CONFLICT, "%s", compaction->left_alone.message);
        return error_set(err, STATUS_CONFLICT, "Spark found nothing to rewrite in the planned partitions");
    }
    if (!job->row.request && json_is_true(json_get(notes, "only-merges")) &&
        job->row.tally.files_added >= job->row.tally.files_removed)
        return error_set(
            err, STATUS_CONFLICT,
            "Spark merged %lld undersized files into %lld; the rows may be too large for the target size",
            (long long)job->row.tally.files_removed, (long long)job->row.tally.files_added);
    return STATUS_OK;
}

/* Iceberg's rewrite leaves most of the delete files that it has applied, and would drop them only in a
 * snapshot that does not name the job. */
static enum status drop_applied_deletes(struct step *step, const struct table *head, struct error *err)
{
    struct compaction *compaction = compaction_of(step->job);
    struct configured_table configured = job_configured_table(step, &step->arena, head);
    struct manifest_reader reader = manifest_reader_in(&step->arena, configured.table);
    struct rewritten *groups = NULL;
    struct survey survey;
    size_t count = 0;
    bool has_deletes = head->current && snapshot_counter(head->current, "total-delete-files", 0) != 0;

    if (!has_deletes || configured.block.reason || compaction->spark.stop_reason || !job_may_write(step->job))
        return STATUS_OK;
    TRY(survey_take(&reader, &configured, USE_CACHE, clock_now_ms(), &survey, err));
    for (size_t i = 0; !survey.block.reason && i < survey.partition_count; i++) {
        if (survey.partitions[i]->undersized.debt.dangling_files == 0)
            continue;
        struct group *group = ARENA_NEW(&step->arena, struct group);

        *group = (struct group){.kind = GROUP_DROP_DELETES, .partition = survey.partitions[i]->key};
        ARENA_PUSH(&step->arena, groups, count)->group = group;
    }
    return count > 0 ? rewrite_commit(step, configured.table, groups, count, err) : STATUS_OK;
}

static void give_up_slot(struct job *job)
{
    struct compaction *compaction = compaction_of(job);

    job->context->spark->running -= compaction->spark.runs;
    job->context->spark->waiting -= compaction->spark.waits;
    compaction->spark.runs = compaction->spark.waits = false;
}

static enum status conclude(struct step *step, const char *folder, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    struct table *head;

    if (compaction->spark.supervisor)
        waitpid(compaction->spark.supervisor, NULL, 0);
    compaction->spark.supervisor = 0;
    give_up_slot(job);

    enum status status = record_commits(step, &head, err);
    if (status == STATUS_UNAVAILABLE && !catalog_is_down(step->catalog->client) &&
        ++compaction->spark.failed_loads < MAX_FAILED_LOADS) {
        job->wakes_ms = clock_now_ms() + backoff_wait_ms(load_backoff, compaction->spark.failed_loads);
        *more = true;
        return STATUS_OK;
    }
    TRY_IN(status, "the Spark run has ended, and what it committed is not known");
    TRY(spark_commits_check(job, head, err));
    bad_files_note_spark(job, head, spark_run_json(&step->arena, folder, "report.json"));
    TRY(judge(step, folder, err));
    TRY_IN(drop_applied_deletes(step, head, err), "dropping the delete files that Spark has applied");
    return bad_files_conclude(job, err);
}

enum status spark_job_follow(struct step *step, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct compaction *compaction = compaction_of(job);
    const char *folder = compaction->spark.folder;
    enum spark_phase phase = spark_run_phase(&step->arena, folder);
    /* A run that is still ready after its launch has lost its supervisor. */
    bool is_to_launch = phase == SPARK_READY && !compaction->spark.launched;

    if (phase != SPARK_RUNNING && !is_to_launch)
        return conclude(step, folder, more, err);
    pass_on_stop_requests(step, folder);
    watch_writers(step, folder);
    if (is_to_launch) {
        compaction->spark.launched = true;
        TRY(spark_run_launch(&step->arena, folder, &compaction->spark.supervisor, err));
    }
    note_progress(step, folder);
    spark_job_sleep(job);
    *more = true;
    return STATUS_OK;
}

void spark_job_restore(struct job *job)
{
    struct compaction *compaction = compaction_of(job);

    compaction->spark.runs = spark_job_has_run(job);
    job->context->spark->running += compaction->spark.runs;
}

void spark_job_end(struct job *job)
{
    struct compaction *compaction = compaction_of(job);

    if (compaction->spark.runs || spark_job_has_run(job))
        spark_run_remove(&job->arena, compaction->spark.folder, job->row.state == JOB_FAILED);
    give_up_slot(job);
}
