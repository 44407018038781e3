#include "jobs/job.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "tables/pins.h"
#include "tables/reports.h"

#include <stdlib.h>

enum {
    MAX_REQUEST_DEPTH = 4
};

struct job *job_new(const struct job_context *context, const struct job_kind *kind, const char *catalog,
                    struct table_name name)
{
    struct job *job = memory_zeroed(sizeof *job);
    struct arena *arena = &job->arena;

    job->context = context;
    job->kind = kind;
    job->kind_state = arena_alloc(arena, kind->state_size);
    job->cancel = CANCEL_INIT;
    job->row = (struct job_row){
        .id = arena_strdup(arena, random_uuid().text),
        .type = kind->type,
        .catalog = arena_strdup(arena, catalog),
        .name = {arena_strdup(arena, name.namespace), arena_strdup(arena, name.table)},
        .created_ms = clock_now_ms(),
        .anchor_id = NO_SNAPSHOT,
    };
    return job;
}

void job_free(struct job *job)
{
    if (job->kind->free_state)
        job->kind->free_state(job);
    arena_release(&job->arena);
    free(job->intent);
    free(job);
}

void job_set_table(struct job *job, struct runtime *table)
{
    runtime_retain(table, &job->arena);
    job->table = table;
    job->table_key = arena_printf(&job->arena, "%p", (void *)table);
}

struct job *job_new_on(const struct job_context *context, const struct job_kind *kind, struct runtime *table)
{
    struct arena arena = {0};
    struct table_report report = runtime_report(table, &arena);
    struct job *job = job_new(context, kind, report.catalog, report.name);

    job_set_table(job, table);
    arena_release(&arena);
    return job;
}

enum status job_find_table(struct job *job, struct runtime **table, struct error *err)
{
    *table = registry_adopt(job->context->registry, &job->arena, job->row.catalog, job->row.name);
    if (!*table)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s is no longer configured", job->row.catalog);
    return STATUS_OK;
}

struct job_profile job_table_profile(const struct job *job, struct arena *arena)
{
    struct table_report report = runtime_report(job->table, arena);

    return (struct job_profile){.location = table_record_data_location(&report.record),
                                .table_has_failed = report.record.backoff.count > 0};
}

enum status job_parse_request(struct job *job, struct json **body, struct error *err)
{
    return json_parse(&job->arena, bytes_of_text(job->row.request), MAX_REQUEST_DEPTH, body, err);
}

static enum status record_loose(void *context, const char *uri, struct error *err)
{
    const struct job *job = context;

    return loose_file_add(job->context->state, job->row.number, uri, err);
}

enum status step_begin(struct step *step, struct job *job, struct error *err)
{
    struct catalog_report catalog;

    *step = (struct step){.job = job, .recorder = {record_loose, job}};
    TRY(catalogs_get(job->context->registry, &step->arena, job->row.catalog, &catalog, err));
    step->catalog = catalog.view;
    return STATUS_OK;
}

const char *step_file_name(struct step *step)
{
    return arena_printf(&step->arena, "%s-%.8s", step->job->row.id, random_uuid().text);
}

const char *step_scratch_folder(struct step *step)
{
    return arena_printf(&step->arena, "%s/%s", step->job->context->scratch_dir, step->job->row.id);
}

enum status job_save(struct job *job, struct error *err)
{
    return job_row_save(job->context->state, &job->row, NULL, SURVIVES_KILL, err);
}

void job_set_intent(struct job *job, const char *text)
{
    memory_replace_text(&job->intent, text);
    job->row.intent = job->intent;
}

/* Only an unbroken history can show whether a commit has landed. */
void job_pin_history(struct job *job, int64_t snapshot_id)
{
    if (!job->pins_history && !job->kind->deletes && job->row.uuid) {
        pins_add(job->context->registry, &job->arena, job->row.uuid, snapshot_id, PIN_ONWARD);
        job->pins_history = true;
    }
}

enum status step_load_head(struct step *step, struct arena *arena, struct table **head, struct error *err)
{
    struct job_row *row = &step->job->row;
    struct storage *storage = ARENA_NEW(arena, struct storage);

    TRY(catalog_load(step->catalog->client, arena, row->name, NO_VERSION, head, err));
    *storage = storage_with_cancel((*head)->storage, &step->job->cancel);
    (*head)->storage = storage;
    if (row->uuid && !text_equal(row->uuid, (*head)->uuid))
        return error_set(err, STATUS_NOT_FOUND,
                         "the table has been dropped or renamed, and %s is now another one",
                         table_name_text(arena, row->name));
    if (!row->uuid && (*head)->uuid)
        row->uuid = arena_strdup(&step->job->arena, (*head)->uuid);
    job_pin_history(step->job, table_current_id(*head));
    return STATUS_OK;
}

/* A history that expiry has broken is no obstacle, since a commit is validated against the head's own files.
 */
enum status job_check_ancestry(const struct job *job, const struct table *head, struct error *err)
{
    int64_t anchor_id = job->row.anchor_id;

    if (anchor_id != NO_SNAPSHOT && head->format_version <= NEWEST_PARSED_VERSION &&
        table_ancestry(head, anchor_id) == ANCESTRY_ABSENT)
        return error_set(err, STATUS_CONFLICT,
                         "the table has been rolled back or replaced, past snapshot %lld",
                         (long long)anchor_id);
    return STATUS_OK;
}

struct configured_table job_configured_table(const struct step *step, struct arena *arena,
                                             const struct table *table)
{
    const struct job *job = step->job;
    struct setting_layers layers = step->catalog->layers;

    if (job->kind->amend_settings)
        layers = job->kind->amend_settings(job, arena, layers);
    return configured_table_of(arena, table, &layers);
}

bool job_runs_elsewhere(const struct job *job)
{
    return job->kind->runs_elsewhere && job->kind->runs_elsewhere(job);
}

bool job_may_write(struct job *job)
{
    struct catalog_report catalog;
    struct arena arena = {0};
    struct error err;
    bool managed =
        catalogs_get(job->context->registry, &arena, job->row.catalog, &catalog, &err) == STATUS_OK &&
        catalog_view_manages(catalog.view, job->row.name);

    arena_release(&arena);
    return managed;
}

/* Credentials may come with the table. Where it cannot be loaded, the catalog's own are tried. */
static const struct storage *storage_of_files(struct job *job, struct arena *arena,
                                              const struct strings *uris)
{
    struct catalog_report catalog;
    struct table *table;
    struct error err;
    bool remote = false;

    for (size_t i = 0; i < uris->count; i++)
        remote |= storage_is_remote(uris->items[i]);
    if (!remote || catalogs_get(job->context->registry, arena, job->row.catalog, &catalog, &err) != STATUS_OK)
        return storage_default();
    if (catalog_load(catalog.view->client, arena, job->row.name, NO_VERSION, &table, &err) != STATUS_OK)
        return catalog_storage(catalog.view->client);
    return table->storage;
}

static enum status remove_loose(struct job *job, struct arena *arena, struct error *err)
{
    struct strings uris;

    TRY(loose_files_read(job->context->state, arena, job->row.number, &uris, err));
    if (uris.count == 0)
        return STATUS_OK;
    const char **problems = ARENA_ARRAY(arena, const char *, uris.count);
    const struct storage *storage = storage_of_files(job, arena, &uris);
    bool removed = storage_remove_many(storage, arena, uris.items, uris.count, problems, err) == STATUS_OK;

    /* Files that a shutdown has kept it from removing stay on the list, for the next start. */
    if (!removed)
        TRY(cutoff_check(err));
    for (size_t i = 0; !removed && i < uris.count; i++) {
        if (problems[i])
            log_warning("job %s leaves an unused file behind: %s", job->row.id, problems[i]);
    }
    return job_row_save(job->context->state, &job->row, &(struct job_change){.settled = &uris}, SURVIVES_KILL,
                        err);
}

void job_remove_loose_files(struct job *job)
{
    struct arena arena = {0};
    struct error err;

    if (!job->row.intent && !job->interrupted && remove_loose(job, &arena, &err) != STATUS_OK)
        log_warning("job %s may leave unused files behind: %s", job->row.id, err.message);
    arena_release(&arena);
}
