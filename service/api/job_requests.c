/* Starting jobs: compactions, housekeeping and flushes. */
#include "service/api/handlers.h"

#include "base/text.h"
#include "engine/engine.h"
#include "service/api/job_replies.h"
#include "service/api/target.h"

enum {
    MAX_KEY_BYTES = 255
};

/* Ties the job to the table that has the name now, and refuses a condition on which it would only fail. Where
 * the metadata cannot be read, the job says so. */
static enum status check_table(struct request *request, const struct target *target,
                               struct compact_request *compact, struct error *err)
{
    const struct filter *filter;
    struct table *table;
    enum status status =
        catalog_load(target->catalog.view->client, &request->arena, target->name, NO_VERSION, &table, err);

    if (is_unreadable_metadata(status))
        return STATUS_OK;
    TRY(target_checked(request, status, err));
    compact->table_uuid = table->uuid;
    struct setting_layers layers =
        compact_request_layers(&request->arena, compact, target->catalog.view->layers);
    struct configured_table configured = configured_table_of(&request->arena, table, &layers);

    /* A block on rewrites alone may come from the strategy that the request names. */
    bool blocks_only_rewrites = configured.block.reason && !configured.write_block.reason;

    if (compact->strategy && blocks_only_rewrites)
        return error_set(err, STATUS_INVALID, "%s", configured.block.message);
    if (compact->where && configured.readable)
        TRY_IN(filter_parse(&request->arena, table, compact->where, &filter, err), "where");
    return STATUS_OK;
}

static enum status read_key(struct request *request, const char **key, struct error *err)
{
    *key = request_header(request, "Idempotency-Key");
    if (!*key)
        return STATUS_OK;
    size_t size = strlen(*key);

    if (size == 0 || size > MAX_KEY_BYTES)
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
    if (status == STATUS_CONFLICT)
        return request_refuse(request, 422, "IdempotencyKeyReused", err);
    TRY(status);
    reply_header(request, "Location", arena_printf(&request->arena, "/api/v1/jobs/%s", id));
    return reply_job(request, 202, id, err);
}

static enum status submit_flush(struct request *request, const struct json *body, struct error *err)
{
    const struct api *api = request->context;
    const struct target *target = request->state;
    const char *key, *id = NULL, *type = NULL;
    const struct cached_metadata *metadata;

    TRY(json_check_fields(body, (const char *const[]){"type", NULL}, err));
    TRY(json_read_choice(body, "type", (const char *const[]){FLUSH_TYPE, NULL}, &type, err));
    TRY(read_key(request, &key, err));
    enum status status = metadata_cache_check(api->metadata_cache, &request->arena, target->catalog.view,
                                              target->name, &metadata, err);

    if (!metadata)
        return target_checked(request, status, err);
    if (!catalog_view_manages(target->catalog.view, target->name))
        return refuse_observed(request, err);
    struct stream_name table = {metadata->configured.table->uuid, target->catalog.view->name, target->name};

    if (!table.uuid)
        return error_set(err, STATUS_CONFLICT, "%s", metadata->refusal);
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

    TRY(check_empty_body(request, err));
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
    const struct cached_metadata *metadata;
    enum status status = metadata_cache_check(api->metadata_cache, &request->arena, target->catalog.view,
                                              target->name, &metadata, err);

    if (is_unreadable_metadata(status))
        return STATUS_OK;
    TRY(target_checked(request, status, err));
    *uuid = metadata->configured.table->uuid;
    if (housekeeping_block(&metadata->configured, housekeeping->type).reason)
        return STATUS_OK;
    return housekeeping_request_check(housekeeping, &metadata->configured.settings, err);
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

enum status jobs_post(struct request *request, struct error *err)
{
    return target_continue(request, submit, err);
}

enum status table_flush(struct request *request, struct error *err)
{
    return target_continue(request, flush_one, err);
}

LOCAL_HANDLER(flush_post, flush_all)
