/* Following a job's Spark run to its end. */
#include "jobs/job.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/spark/catalog.h"
#include "engine/spark/run.h"
#include "evaluator/survey.h"
#include "jobs/compaction/bad_files.h"
#include "jobs/compaction/rewrite_commit.h"
#include "jobs/compaction/spark_commits.h"
#include "jobs/writer_check.h"
#include "tables/reports.h"

#include <dirent.h>
#include <sys/wait.h>

enum {
    LOOK_MS = 250,
    WRITERS_CHECK_MS = 1000,
    MAX_FAILED_LOOKS = 10, /* at the table, after the run; they take about half a minute */
    FIRST_WAIT_MS = 50,
};

bool spark_job_has_run(const struct job *job)
{
    return text_equal(job->row.engine, SPARK_ENGINE_NAME) && !job->request.dry_run;
}

const char *spark_job_folder(const struct job *job, struct arena *arena)
{
    return arena_printf(arena, "%s/%s", job->context->spark->folder, job->id ? job->id : job->row.id);
}

void spark_job_sleep(struct job *job)
{
    job->wakes_ms = clock_now_ms() + LOOK_MS;
}

/* The first reason stays. */
static void ask(struct arena *arena, const char *folder, const char *name, const char *reason)
{
    struct error err;

    if (!spark_run_text(arena, folder, name) &&
        spark_run_write(arena, folder, name, reason, &err) != STATUS_OK && err.status != STATUS_NOT_FOUND)
        log_warning("cannot stop a Spark run: %s", err.message);
}

void spark_job_stop(struct job *job, const char *reason)
{
    struct arena arena = {0};

    job->spark.stop_reason = reason;
    ask(&arena, spark_job_folder(job, &arena), "stop", reason);
    arena_release(&arena);
}

/* As with a local engine, an automatic job stops after its next commit when it could not start now. */
static void pass_on_orders(struct step *step, const char *folder)
{
    const struct job *job = step->job;
    struct table_report report = runtime_report(job->table, &step->arena);
    const char *stop_reason = job->spark.stop_reason;

    if (stop_reason || !report.managed)
        ask(&step->arena, folder, "stop", stop_reason ? stop_reason : "the table is no longer managed");
    else if (!job->row.request &&
             (report.wait_reason.kind == WAIT_REASON_PAUSED || report.wait_reason.kind == WAIT_REASON_WINDOW))
        ask(&step->arena, folder, "hold", wait_reason_explain(&step->arena, &report.wait_reason));
}

/* Spark commits without asking, so the run is stopped as soon as a writer shows that its commit could hurt.
 * A catalog that does not answer is asked again at the next look. */
static void watch_writers(struct step *step, const char *folder)
{
    struct job *job = step->job;
    struct error err;

    if (job->writers.gave_way || clock_now_ms() < job->spark.writers_check_ms)
        return;
    job->spark.writers_check_ms = clock_now_ms() + WRITERS_CHECK_MS;
    if (writer_check_latest(step, &err) != STATUS_OK && job->writers.gave_way)
        ask(&step->arena, folder, "stop", err.message);
}

static enum status look_at_table(struct step *step, struct table **head, struct error *err)
{
    TRY(step_load_head(step, &step->arena, head, err));
    return spark_commits_record(step->job, *head, err);
}

/* A failure costs nothing, since the table is looked at again when the run has ended. */
static void note_progress(struct step *step, const char *folder)
{
    struct job *job = step->job;
    int64_t commits = json_get_int64(spark_run_json(&step->arena, folder, "report.json"), "commits", 0);
    struct table *head;
    struct error err;

    if (commits == job->spark.commits_seen)
        return;
    job->spark.commits_seen = commits;
    enum status status = look_at_table(step, &head, &err);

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
    const struct json *notes = spark_run_json(arena, folder, "run.json"),
                      *report = spark_run_json(arena, folder, "report.json");
    int64_t commits = spark_commits_count(job) - json_get_int64(notes, "commits-before", 0),
            claimed = json_get_int64(report, "commits", 0);

    if (!json_is_true(json_get(report, "finished")) && commits < json_get_int64(notes, "passes", INT64_MAX)) {
        const char *stopped = spark_run_text(arena, folder, "stop");

        if (!stopped && report && !json_get(report, "error"))
            stopped = spark_run_text(arena, folder, "hold");
        return stopped ? error_set(err, STATUS_CANCELLED, "%s", stopped)
                       : explain_failure(step, folder, report, err);
    }
    if (commits < claimed)
        return error_set(
            err, STATUS_CONFLICT,
            "Spark reports %lld commit%s, and the catalog has %lld; Spark may be reaching another "
            "catalog, or the snapshots have expired",
            (long long)claimed, text_plural(claimed), (long long)commits);
    /* Without the back-off that a failure brings, the same trigger would start one run after another. */
    if (commits == 0 && job->lossy.is_news)
        return STATUS_OK;
    if (!job->row.request && commits == 0)
        return error_set(err, STATUS_CONFLICT, "%s",
                         job->lossy.message ? job->lossy.message
                                            : "Spark found nothing to rewrite in the planned partitions");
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
static enum status sweep_deletes(struct step *step, const struct table *head, struct error *err)
{
    struct configured_table configured = job_configured_table(step, &step->arena, head);
    struct manifest_reader reader = manifest_reader_in(&step->arena, configured.table);
    struct rewritten *sweeps = NULL;
    struct survey survey;
    size_t count = 0;

    if (configured.block.reason || !head->current ||
        snapshot_counter(head->current, "total-delete-files", 0) == 0 || step->job->spark.stop_reason ||
        !job_may_write(step->job))
        return STATUS_OK;
    TRY(survey_take(&reader, &configured, USE_CACHE, clock_now_ms(), &survey, err));
    for (size_t i = 0; !survey.block.reason && i < survey.partition_count; i++) {
        if (survey.partitions[i]->undersized.debt.dangling_files == 0)
            continue;
        struct group *group = ARENA_NEW(&step->arena, struct group);

        *group = (struct group){.kind = GROUP_SWEEP, .partition = survey.partitions[i]->key};
        ARENA_PUSH(&step->arena, sweeps, count)->group = group;
    }
    return count > 0 ? rewrite_commit(step, configured.table, sweeps, count, err) : STATUS_OK;
}

static void give_up_place(struct job *job)
{
    job->context->spark->running -= job->spark.runs;
    job->context->spark->waiting -= job->spark.waits;
    job->spark.runs = job->spark.waits = false;
}

static enum status conclude(struct step *step, const char *folder, bool *more, struct error *err)
{
    struct job *job = step->job;
    struct table *head;

    if (job->spark.supervisor)
        waitpid(job->spark.supervisor, NULL, 0);
    job->spark.supervisor = 0;
    give_up_place(job);

    enum status status = look_at_table(step, &head, err);
    if (status == STATUS_UNAVAILABLE && !catalog_is_down(step->catalog->client) &&
        ++job->spark.failed_looks < MAX_FAILED_LOOKS) {
        job->wakes_ms = clock_now_ms() + ((int64_t)FIRST_WAIT_MS << job->spark.failed_looks);
        *more = true;
        return STATUS_OK;
    }
    TRY_IN(status, "the Spark run has ended, and what it committed is not known");
    TRY(spark_commits_check(job, head, err));
    bad_files_note_spark(job, head, spark_run_json(&step->arena, folder, "report.json"));
    TRY(judge(step, folder, err));
    TRY_IN(sweep_deletes(step, head, err), "dropping the delete files that Spark has applied");
    return bad_files_conclude(job, err);
}

enum status spark_job_follow(struct step *step, bool *more, struct error *err)
{
    struct job *job = step->job;
    const char *folder = spark_job_folder(job, &step->arena);
    enum spark_phase phase = spark_run_phase(&step->arena, folder);

    if (phase != SPARK_RUNNING && (phase != SPARK_READY || job->spark.launched))
        return conclude(step, folder, more, err);
    pass_on_orders(step, folder);
    watch_writers(step, folder);
    if (phase == SPARK_READY) {
        job->spark.launched = true;
        TRY(spark_run_launch(&step->arena, folder, &job->spark.supervisor, err));
    }
    note_progress(step, folder);
    spark_job_sleep(job);
    *more = true;
    return STATUS_OK;
}

void spark_job_restore(struct job *job)
{
    job->spark.runs = spark_job_has_run(job);
    job->context->spark->running += job->spark.runs;
}

void spark_job_end(struct job *job)
{
    if (job->spark.runs || spark_job_has_run(job))
        spark_run_remove(&job->arena, spark_job_folder(job, &job->arena), job->row.state == JOB_FAILED);
    give_up_place(job);
}

static enum status tidy(const struct spark_runs *site, struct database *state, struct arena *arena, DIR *runs,
                        struct error *err)
{
    for (const struct dirent *entry; (entry = readdir(runs));) {
        struct job_list jobs;

        /* The folder may have been there before Sinter, with someone else's files. */
        if (!text_is_uuid(entry->d_name))
            continue;
        TRY(job_rows_find(state, arena, &(struct job_query){.id = entry->d_name, .unfinished = true}, &jobs,
                          err));
        const char *folder = arena_printf(arena, "%s/%s", site->folder, entry->d_name);

        /* One that was prepared and never recorded holds secrets, and is made again if need be. */
        if (jobs.count == 0 || (!text_equal(jobs.rows[0].engine, SPARK_ENGINE_NAME) &&
                                spark_run_phase(arena, folder) < SPARK_RUNNING))
            spark_run_remove(arena, folder, true);
    }
    return STATUS_OK;
}

enum status spark_runs_remove_stale(const struct spark_runs *site, struct database *state, struct error *err)
{
    DIR *runs = opendir(site->folder);
    struct arena arena = {0};
    enum status status = runs ? tidy(site, state, &arena, runs, err) : STATUS_OK;

    if (runs)
        closedir(runs);
    arena_release(&arena);
    return status;
}
