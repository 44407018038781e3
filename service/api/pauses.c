/* Pausing and resuming a table, a catalog or everything, by how much of a name the path has. */
#include "service/api/handlers.h"

#include "base/clock.h"
#include "base/json_fields.h"
#include "base/units.h"
#include "service/api/render.h"
#include "service/api/target.h"
#include "tables/refresh.h"

enum {
    MAX_REASON_BYTES = 1000
};

static enum status find_scope(struct request *request, struct pause_scope *scope, struct error *err)
{
    struct target *target = request->state;

    *scope = (struct pause_scope){target ? target->catalog.view->name : NULL, NULL, NULL};
    if (!target || !target->name.table)
        return STATUS_OK;
    TRY(target_adopt(request, target, err));
    scope->table = target->table;
    return STATUS_OK;
}

/* A scope's pause as it is to be, and as it was. */
struct change {
    int64_t until_ms;
    const char *reason;
    struct wait_reason before;
};

static enum status apply(struct request *request, struct pause_scope scope, struct change *change,
                         struct error *err)
{
    const struct api *api = request->context;

    change->before = pauses_get(api->registry, &request->arena, scope).at[pause_level_of(scope)];
    return pause_set(api->registry, scope, change->until_ms, change->reason, err);
}

/* A table's pause goes by its UUID, so a table that has never been loaded is loaded first. It is evaluated
 * only afterwards, or a job could start ahead of the pause. */
static enum status change_pause(struct request *request, struct pause_scope scope, struct change *change,
                                struct error *err)
{
    if (!scope.table ||
        runtime_report(scope.table, &request->arena).record.evaluation.reason != REASON_NOT_EVALUATED)
        return apply(request, scope, change, err);
    const struct target *target = request->state;
    struct table *table;

    enum status status =
        catalog_load(target->catalog.view->client, &request->arena, target->name, NO_VERSION, &table, err);

    if (status == STATUS_NOT_FOUND)
        return target_checked(request, status, err);
    scope.uuid = status == STATUS_OK ? table->uuid : NULL;
    TRY(apply(request, scope, change, err));
    if (status == STATUS_UNAVAILABLE)
        return STATUS_OK;
    return target_checked(request, runtime_refresh(scope.table, REFRESH_IF_CHANGED, err), err);
}

static struct json *describe_scope(struct request *request, struct pause_scope scope)
{
    const struct api *api = request->context;
    struct json *body = json_new_object(&request->arena);

    if (scope.table) {
        struct table_report report = runtime_report(scope.table, &request->arena);
        render_table(request, body, &report);
    } else {
        struct pauses pauses = pauses_get(api->registry, &request->arena, scope);

        render_pause(body, &pauses.at[pause_level_of(scope)]);
        render_pauses(body, &pauses);
    }
    return body;
}

static enum status pause_scope(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    const char *duration = NULL, *reason = NULL;
    int64_t duration_ms = NEVER;
    bool cancel_running = false;
    struct pause_scope scope;
    struct json *body;

    TRY(request_json(request, true, &body, err));
    TRY(json_check_fields(body, (const char *const[]){"for", "reason", "cancel-running", NULL}, err));
    TRY(json_read_text(body, "for", &duration, err));
    TRY(json_read_text(body, "reason", &reason, err));
    TRY(json_read_bool(body, "cancel-running", &cancel_running, err));
    if (duration)
        TRY_IN(units_parse_duration(duration, 0, &duration_ms, err), "for");
    if (reason && strlen(reason) > MAX_REASON_BYTES)
        return error_set(err, STATUS_INVALID, "reason can have at most %d bytes", MAX_REASON_BYTES);
    TRY(find_scope(request, &scope, err));
    TRY(change_pause(request, scope,
                     &(struct change){.until_ms = clock_after(clock_now_ms(), duration_ms), .reason = reason},
                     err));
    if (cancel_running)
        scheduler_cancel_scope(api->scheduler, scope);
    return reply_json(request, 200, describe_scope(request, scope));
}

static enum status resume_scope(struct request *request, struct error *err)
{
    struct change change = {0};
    struct pause_scope scope;

    TRY(check_empty_body(request, err));
    TRY(find_scope(request, &scope, err));
    TRY(change_pause(request, scope, &change, err));
    struct json *reply = describe_scope(request, scope);

    render_scoped_pause(reply, "lifted", pause_level_of(scope), &change.before);
    return reply_json(request, 200, reply);
}

/* A pause must work while the catalog hangs, so only an unknown table waits for the catalog's threads. */
static enum status dispatch(struct request *request, request_handler *next, struct error *err)
{
    struct pool *pool = api_of(request)->local;
    struct target *target;

    if (request->parameters[0]) {
        TRY(target_find(request, &target, err));
        if (target->name.table && !target->table)
            pool = target->catalog.pool;
    }
    return request_continue_in(request, pool, next);
}

enum status pause_post(struct request *request, struct error *err)
{
    return dispatch(request, pause_scope, err);
}

enum status resume_post(struct request *request, struct error *err)
{
    return dispatch(request, resume_scope, err);
}
