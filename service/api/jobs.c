/* Starting, listing and cancelling jobs. */
#include "service/api/handlers.h"

#include "base/calendar.h"
#include "base/clock.h"
#include "base/json_fields.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/engine.h"
#include "service/api/paging.h"
#include "service/api/render.h"
#include "service/api/target.h"

enum {
    MAX_KEY_BYTES = 255
};

static void render_housekeeping(struct json *result, enum housekeeping_type housekeeping,
                                const struct job_row *row)
{
    if (housekeeping == HOUSEKEEPING_MANIFESTS) {
        json_put_int64(result, "manifests-removed", row->tally.manifests_removed);
        json_put_int64(result, "manifests-added", row->tally.manifests_added);
        return;
    }
    if (housekeeping == HOUSEKEEPING_EXPIRY) {
        json_put_int64(result, "snapshots-expired", row->tally.snapshots_expired);
        json_put_int64(result, "refs-removed", row->tally.refs_removed);
    }
    json_put_int64(result, "files-removed", row->tally.files_deleted);
    json_put_int64(result, "bytes-removed", row->tally.bytes_deleted);
    if (row->note)
        json_put_text(result, "warning", row->note);
}

static void render_rewrite(struct json *result, const struct job_row *row)
{
    if (row->engine || text_equal(row->type, FLUSH_TYPE))
        json_put_text(result, "engine", row->engine ? row->engine : DUCKDB_ENGINE_NAME);
    if (row->engine_reason)
        json_put_text(result, "engine-reason", row->engine_reason);
    json_put_int64(result, "partitions", row->tally.partitions);
    json_put_int64(result, "files-removed", row->tally.files_removed);
    json_put_int64(result, "files-added", row->tally.files_added);
    json_put_int64(result, "delete-files-removed", row->tally.delete_files_removed);
    json_put_int64(result, "delete-files-added", row->tally.delete_files_added);
    json_put_int64(result, "rows", row->tally.rows);
    json_put_int64(result, "bytes-removed", row->tally.bytes_removed);
    json_put_int64(result, "bytes-written", row->tally.bytes_written);
}

static void render_result(struct arena *arena, struct json *result, const struct job_row *row)
{
    char *rest = arena_strdup(arena, row->snapshot_ids ? row->snapshot_ids : "");

    if (housekeeping_type_of(row->type) == HOUSEKEEPING_TYPE_COUNT)
        render_rewrite(result, row);
    else
        render_housekeeping(result, housekeeping_type_of(row->type), row);

    struct json *ids = json_put_array(result, "snapshot-ids");
    for (const char *id; (id = strsep(&rest, " ")) && *id;)
        json_put_text(ids, NULL, id);
}

/* Why an automatic job began, or why a requested one found nothing to do. */
static const char *reason_of(const struct job_row *row)
{
    bool is_empty_flush =
        text_equal(row->type, FLUSH_TYPE) && row->state == JOB_SUCCEEDED && row->tally.rows == 0;

    return is_empty_flush && !row->reason ? "nothing to flush: no rows were waiting for it" : row->reason;
}

static enum status render_job(struct arena *arena, struct json *object, const struct job_row *row,
                              struct error *err)
{
    struct json *request = NULL;
    /* The last commit is still to come when the last file has been rewritten. */
    double progress = row->state == JOB_SUCCEEDED
                          ? 1
                          : MIN((double)row->files_rewritten / (double)MAX(row->files_planned, 1), 0.99);

    if (row->request)
        TRY(json_parse(arena, bytes_of_text(row->request), 4, &request, err));
    json_put_text(object, "id", row->id);
    json_put_text(object, "type", row->type);
    render_name(object, row->catalog, row->name);
    json_put_text(object, "trigger", row->request ? "request" : "automatic");
    json_put_text(object, "reason", reason_of(row));
    json_put_copy(object, "request", request);
    json_put_text(object, "state", job_state_names[row->state]);
    json_put_text(object, "error", row->error);
    if (row->stall)
        json_put_text(object, "stalled", row->stall);
    json_put_double(object, "progress", progress);
    json_put_int64(object, "attempts", row->attempts);
    render_time(object, "created-at", row->created_ms);
    render_time(object, "started-at", row->started_ms);
    render_time(object, "ended-at", row->ended_ms);
    render_result(arena, json_put_object(object, "result"), row);
    return STATUS_OK;
}

static enum status find_job(struct request *request, const char *id, struct job_row **row, struct error *err)
{
    const struct api *api = request->context;
    struct job_list list;

    TRY(scheduler_find(api->scheduler, &request->arena, &(struct job_query){.id = id}, &list, err));
    *row = list.rows;
    if (list.count > 0)
        return STATUS_OK;
    error_set(err, STATUS_NOT_FOUND,
              "there is no job %.100s; only the newest are kept, by the job-history setting", id);
    request_refuse(request, 404, "NoSuchJob", err);
    return STATUS_NOT_FOUND;
}

static enum status reply_job(struct request *request, int code, const char *id, struct error *err)
{
    struct json *body = json_new_object(&request->arena);
    struct job_row *row;

    TRY(find_job(request, id, &row, err));
    TRY(render_job(&request->arena, body, row, err));
    return reply_json(request, code, body);
}

/* Ties the job to the table that has the name now, and refuses a condition on which it would only fail. Where
 * the metadata cannot be read, the job says so. */
static enum status check_table(struct request *request, const struct target *target,
                               struct compact_request *compact, struct error *err)
{
    const struct filter *filter;
    struct table *table;
    enum status status =
        catalog_load(target->catalog.view->client, &request->arena, target->name, NO_VERSION, &table, err);

    if (status != STATUS_OK)
        return status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED
                   ? STATUS_OK
                   : target_checked(request, status, err);
    compact->table_uuid = table->uuid;
    struct setting_layers layers =
        compact_request_layers(&request->arena, compact, target->catalog.view->layers);
    struct configured_table configured = configured_table_of(&request->arena, table, &layers);

    if (compact->strategy && configured.block.reason && !configured.write_block.reason)
        return error_set(err, STATUS_INVALID, "%s", configured.block.message);
    if (compact->where && configured.readable)
        TRY_IN(filter_parse(&request->arena, table, compact->where, &filter, err), "where");
    return STATUS_OK;
}

static enum status read_key(struct request *request, const char **key, struct error *err)
{
    *key = request_header(request, "Idempotency-Key");
    if (*key && (!**key || strlen(*key) > MAX_KEY_BYTES))
        return error_set(err, STATUS_INVALID, "an Idempotency-Key is 1 to %d bytes", MAX_KEY_BYTES);
    return STATUS_OK;
}

static enum status refuse_observed(struct request *request, struct error *err)
{
    error_set(err, STATUS_CONFLICT, "%s; only a dry run is possible",
              wait_reason_explain(&request->arena, &(struct wait_reason){.kind = WAIT_REASON_OBSERVED}));
    return request_refuse(request, 409, "NotManaged", err);
}

static enum status reply_submitted(struct request *request, enum status status, const char *id,
                                   struct error *err)
{
    TRY(status == STATUS_CONFLICT ? request_refuse(request, 422, "IdempotencyKeyReused", err) : status);
    reply_header(request, "Location", arena_printf(&request->arena, "/api/v1/jobs/%s", id));
    return reply_job(request, 202, id, err);
}

static enum status submit_flush(struct request *request, const struct json *body, struct error *err)
{
    const struct api *api = request->context;
    const struct target *target = request->state;
    const char *key, *id = NULL, *type = NULL;
    const struct cached_metadata *head;

    TRY(json_check_fields(body, (const char *const[]){"type", NULL}, err));
    TRY(json_read_choice(body, "type", (const char *const[]){FLUSH_TYPE, NULL}, &type, err));
    TRY(read_key(request, &key, err));
    enum status status = metadata_cache_check(api->metadata_cache, &request->arena, target->catalog.view,
                                              target->name, &head, err);

    if (!head)
        return target_checked(request, status, err);
    if (!catalog_view_manages(target->catalog.view, target->name))
        return refuse_observed(request, err);
    struct stream_name table = {head->configured.table->uuid, target->catalog.view->name, target->name};

    if (!table.uuid)
        return error_set(err, STATUS_CONFLICT, "%s", head->refusal);
    status = scheduler_flush(api->scheduler, &request->arena, &table, key, &id, err);
    return reply_submitted(request, status, id, err);
}

static enum status flush_one(struct request *request, struct error *err)
{
    struct json *body;

    TRY(request_json(request, true, &body, err));
    return submit_flush(request, body, err);
}

static enum status print_job(struct request *request, struct arena *arena, const char *id, struct buffer *out,
                             struct error *err)
{
    const struct api *api = request->context;
    struct json *object = json_new_object(arena);
    struct job_list list;

    TRY(scheduler_find(api->scheduler, arena, &(struct job_query){.id = id}, &list, err));
    if (list.count == 0)
        return error_set(err, STATUS_UNAVAILABLE, "job %s has left the history already", id);
    TRY(render_job(arena, object, list.rows, err));
    buffer_add_text(out, json_print(object));
    return STATUS_OK;
}

/* The reply is put together as text, which takes a tenth of the memory that a tree of all the jobs would. */
static enum status flush_all(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct buffer *out = buffer_in(&request->arena);
    struct strings ids;
    struct json *body;

    TRY(request_json(request, true, &body, err));
    TRY(json_check_fields(body, (const char *const[]){NULL}, err));
    TRY(scheduler_flush_all(api->scheduler, &request->arena, &ids, err));
    buffer_add_text(out, "{\"jobs\":[");
    for (size_t i = 0; i < ids.count; i++) {
        struct arena arena = {0};

        buffer_add_text(out, i > 0 ? "," : "");
        enum status status = print_job(request, &arena, ids.items[i], out, err);

        arena_release(&arena);
        TRY(status);
    }
    buffer_add_text(out, "]}");
    return reply_text(request, 202, "application/json", buffer_text(out));
}

/* As with check_table(), what cannot be read is left to the job. */
static enum status check_housekeeping(struct request *request, const struct target *target,
                                      const struct housekeeping_request *housekeeping, const char **uuid,
                                      struct error *err)
{
    const struct api *api = request->context;
    const struct cached_metadata *head;
    enum status status = metadata_cache_check(api->metadata_cache, &request->arena, target->catalog.view,
                                              target->name, &head, err);

    if (status != STATUS_OK)
        return status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED
                   ? STATUS_OK
                   : target_checked(request, status, err);
    *uuid = head->configured.table->uuid;
    if (housekeeping_block(&head->configured, housekeeping->type).reason)
        return STATUS_OK;
    return housekeeping_request_check(housekeeping, &head->configured.settings, err);
}

static enum status submit_housekeeping(struct request *request, const struct json *body, struct error *err)
{
    const struct api *api = request->context;
    struct target *target = request->state;
    const char *key, *uuid = NULL, *id = NULL;
    struct housekeeping_request housekeeping;

    TRY(housekeeping_request_parse(body, &housekeeping, err));
    TRY(read_key(request, &key, err));
    TRY(check_housekeeping(request, target, &housekeeping, &uuid, err));
    TRY(target_adopt(request, target, err));
    if (!housekeeping.dry_run && !catalog_view_manages(target->catalog.view, target->name))
        return refuse_observed(request, err);

    enum status status = scheduler_housekeeping(api->scheduler, &request->arena, target->table, uuid,
                                                &housekeeping, key, &id, err);
    return reply_submitted(request, status, id, err);
}

static enum status submit(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct target *target = request->state;
    const char *key, *id = NULL;
    struct compact_request compact;
    struct json *body;

    TRY(request_json(request, false, &body, err));
    if (text_equal(json_get_text(body, "type"), FLUSH_TYPE))
        return submit_flush(request, body, err);
    if (housekeeping_type_of(json_get_text(body, "type")) != HOUSEKEEPING_TYPE_COUNT)
        return submit_housekeeping(request, body, err);
    TRY(compact_request_parse(body, &compact, err));
    if (text_equal(compact.engine, SPARK_ENGINE_NAME) && !target->catalog.view->layers.has_spark)
        return error_set(err, STATUS_INVALID, "the engine spark needs a cluster; configure spark.master");
    TRY(read_key(request, &key, err));
    TRY(check_table(request, target, &compact, err));
    TRY(target_adopt(request, target, err));
    if (!compact.dry_run && !catalog_view_manages(target->catalog.view, target->name))
        return refuse_observed(request, err);

    enum status status =
        scheduler_submit(api->scheduler, &request->arena, target->table, &compact, key, &id, err);
    return reply_submitted(request, status, id, err);
}

static enum status read_since(const char *text, int64_t *since_ms, struct error *err)
{
    int64_t amount;

    if (calendar_parse_timestamp(text, &amount))
        *since_ms = amount / 1000;
    else if (units_parse_duration(text, 0, &amount, err) == STATUS_OK)
        *since_ms = clock_now_ms() - amount;
    else
        return error_set(
            err, STATUS_INVALID,
            "since: \"%.100s\" is neither a time such as 2026-03-04T22:00:00Z nor a duration such as 12h",
            text);
    return STATUS_OK;
}

static enum status list(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "jobs");
    struct job_query query = {.catalog = request_query(request, "catalog"),
                              .table = request_query(request, "table"),
                              .type = request_query(request, "type"),
                              .state = request_query(request, "state")};
    struct job_list jobs;
    struct page page;

    TRY(page_read(request, &page, err));
    TRY(page_number(&page, &query.before_number, err));
    if (query.type)
        TRY(text_check_word("type", query.type, job_types, err));
    if (query.state)
        TRY(text_check_word("state", query.state, job_state_names, err));
    if (request_query(request, "since"))
        TRY(read_since(request_query(request, "since"), &query.since_ms, err));
    query.limit = (int64_t)page.limit + 1;
    TRY(scheduler_find(api->scheduler, &request->arena, &query, &jobs, err));
    for (size_t i = 0; i < MIN(jobs.count, page.limit); i++)
        TRY(render_job(&request->arena, json_put_object(items, NULL), &jobs.rows[i], err));
    return page_reply_number(request, body, jobs.count > page.limit,
                             jobs.count > page.limit ? jobs.rows[page.limit - 1].number : 0);
}

static enum status list_files(struct request *request, struct error *err)
{
    static const char *const changes[] = {
        [FILE_REMOVED] = "removed",         [FILE_ADDED] = "added",
        [FILE_TO_DELETE] = "to-delete",     [FILE_DELETED] = "deleted",
        [FILE_WOULD_DELETE] = "to-delete",  [FILE_KEPT_IMPORTED] = "kept-imported",
        [FILE_KEPT_SHARED] = "kept-shared", [FILE_KEPT_BY_STORAGE] = "kept-by-storage"};
    const struct api *api = request->context;
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "files");
    struct job_file *files;
    struct job_row *row;
    struct page page;
    int64_t last;
    size_t count;

    TRY(page_read(request, &page, err));
    TRY(page_number(&page, &last, err));
    TRY(find_job(request, request->parameters[0], &row, err));
    TRY(job_files_find(api->state, &request->arena, row->number, last, (int64_t)page.limit + 1, &files,
                       &count, err));
    bool counts_rows = text_equal(row->type, COMPACT_TYPE) || text_equal(row->type, FLUSH_TYPE);

    for (size_t i = 0; i < MIN(count, page.limit); i++) {
        struct json *item = json_put_object(items, NULL);

        json_put_text(item, "path", files[i].uri);
        json_put_text(item, "change", changes[MIN((size_t)files[i].change, COUNT_OF(changes) - 1)]);
        json_put_int64(item, "bytes", files[i].size_bytes);
        if (counts_rows)
            json_put_int64(item, "records", files[i].record_count);
        else
            json_put_text(item, "records", NULL);
        render_snapshot_id(item, "snapshot-id",
                           job_row_committed(row, files[i].snapshot_id) ? files[i].snapshot_id : NO_SNAPSHOT);
        last = files[i].number;
    }
    return page_reply_number(request, body, count > page.limit, last);
}

static enum status get(struct request *request, struct error *err)
{
    return reply_job(request, 200, request->parameters[0], err);
}

static enum status cancel(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct job_row *row;
    struct json *body;

    TRY(request_json(request, true, &body, err));
    TRY(json_check_fields(body, (const char *const[]){NULL}, err));
    TRY(find_job(request, request->parameters[0], &row, err));
    if (row->ended_ms && row->state != JOB_CANCELLED)
        return error_set(err, STATUS_CONFLICT, "job %s has already %s", row->id, job_state_names[row->state]);
    scheduler_cancel(api->scheduler, row->id);
    return reply_job(request, 202, row->id, err);
}

enum status jobs_post(struct request *request, struct error *err)
{
    return target_continue(request, submit, err);
}

enum status table_flush(struct request *request, struct error *err)
{
    return target_continue(request, flush_one, err);
}

LOCAL_HANDLER(flush_post, flush_all)
LOCAL_HANDLER(jobs_index, list)
LOCAL_HANDLER(job_get, get)
LOCAL_HANDLER(job_files_index, list_files)
LOCAL_HANDLER(job_cancel, cancel)
