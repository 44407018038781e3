#include "service/api/render.h"

#include "base/clock.h"

/* The last instant that RFC 3339 can spell. */
#define END_OF_YEAR_9999_MS INT64_C(253402300799999)

enum {
    PROBLEMS_JSON_DEPTH = 4
};

void render_namespace(struct json *parent, const char *key, const char *namespace)
{
    struct json *levels = json_put_array(parent, key);
    struct arena arena = {0};
    char *rest = arena_strdup(&arena, namespace);

    while (rest)
        json_put_text(levels, NULL, strsep(&rest, (char[]){NAMESPACE_SEPARATOR, '\0'}));
    arena_release(&arena);
}

void render_name(struct json *object, const char *catalog, struct table_name name)
{
    json_put_text(object, "catalog", catalog);
    render_namespace(object, "namespace", name.namespace);
    json_put_text(object, "table", name.table);
}

void render_time(struct json *object, const char *key, int64_t instant_ms)
{
    bool is_instant = instant_ms > 0 && instant_ms <= END_OF_YEAR_9999_MS;

    json_put_text(object, key, is_instant ? clock_format(instant_ms).text : NULL);
}

void render_snapshot_id(struct json *object, const char *key, int64_t id)
{
    if (id == NO_SNAPSHOT)
        json_put_text(object, key, NULL);
    else
        json_put_digits(object, key, id);
}

static void render_pause_details(struct json *details, const struct wait_reason *pause)
{
    render_time(details, "until", pause->until_ms);
    json_put_text(details, "reason", pause->detail);
}

void render_pause(struct json *object, const struct wait_reason *pause)
{
    json_put_bool(object, "paused", pause->kind == WAIT_REASON_PAUSED);
    if (pause->kind == WAIT_REASON_PAUSED)
        render_pause_details(json_put_object(object, "pause"), pause);
}

void render_scoped_pause(struct json *parent, const char *key, enum pause_level level,
                         const struct wait_reason *pause)
{
    static const char *const scopes[PAUSE_LEVEL_COUNT] = {"table", "catalog", "everything"};

    if (pause->kind != WAIT_REASON_PAUSED) {
        json_put_text(parent, key, NULL);
        return;
    }
    struct json *details = json_put_object(parent, key);

    json_put_text(details, "scope", scopes[level]);
    render_pause_details(details, pause);
}

void render_pauses(struct json *object, const struct pauses *pauses)
{
    struct json *list = json_put_array(object, "pauses");

    for (enum pause_level level = 0; level < PAUSE_LEVEL_COUNT; level++) {
        if (pauses->at[level].kind == WAIT_REASON_PAUSED)
            render_scoped_pause(list, NULL, level, &pauses->at[level]);
    }
}

static void render_evaluation(struct json *object, const struct table_record *record)
{
    const struct evaluation *evaluation = &record->evaluation;

    render_snapshot_id(object, "snapshot-id", evaluation->snapshot_id);
    json_put_bool(object, "needed", evaluation->pending_count > 0);
    json_put_int64(object, "pending-partitions", evaluation->pending_count);
    json_put_text(object, "reason-code", reason_code(evaluation->reason));
    json_put_text(object, "reason",
                  evaluation->explanation ? evaluation->explanation : "the table has not been loaded yet");
    render_time(object, "evaluated-at", record->evaluated_ms);
    render_time(object, "next-at", evaluation->due_ms);
}

static void render_housekeeping(struct json *object, const struct table_record *record)
{
    for (enum housekeeping_type type = 0; type < HOUSEKEEPING_TYPE_COUNT; type++) {
        const struct housekeeping_timing *timing = &record->housekeeping[type];
        struct json *item = json_put_object(object, housekeeping_type_names[type]);
        int64_t next_ms = housekeeping_next_ms(type, timing);

        json_put_bool(item, "enabled", timing->interval_s > 0);
        render_time(item, "next-at", MAX(next_ms, record->evaluated_ms));
    }
}

static void render_problems(struct arena *arena, struct json *object, const char *text)
{
    struct json *problems;
    struct error err;

    if (text && json_parse(arena, bytes_of_text(text), PROBLEMS_JSON_DEPTH, &problems, &err) == STATUS_OK)
        json_put_copy(object, "problems", problems);
    else
        json_put_array(object, "problems");
}

void render_backlog(struct json *object, const struct stream_report *report)
{
    json_put_int64(object, "rows", report->rows);
    json_put_int64(object, "bytes", report->bytes);
    if (report->rows > 0)
        render_time(object, "oldest-row-at", report->oldest_ms);
    if (report->hold.code) {
        struct json *held = json_put_object(object, "held");

        json_put_text(held, "reason-code", report->hold.code);
        json_put_text(held, "reason", report->hold.reason);
        if (!report->refuses_rows)
            json_put_int64(held, "rows", report->held_rows);
    }
    if (report->failure && !report->refuses_rows)
        json_put_text(object, "flush-error", report->failure);
}

/* Why no job starts is told only if there is work. A manifest rewrite may wait for a branch or a staged
 * snapshot while no compaction is pending. */
static void render_waiting(struct arena *arena, struct json *object, const struct table_report *report)
{
    const struct wait_reason *reason = &report->wait_reason;
    bool implies_work = reason->kind == WAIT_REASON_BACK_OFF || reason->kind == WAIT_REASON_BRANCH ||
                        reason->kind == WAIT_REASON_STAGED;
    bool has_work = implies_work || report->status == TABLE_PENDING;

    if (reason->kind == WAIT_REASON_NONE || !has_work)
        return;
    struct json *waiting = json_put_object(object, "waiting");

    json_put_text(waiting, "reason-code", wait_reason_code(reason->kind));
    json_put_text(waiting, "reason", wait_reason_explain(arena, reason));
    render_time(waiting, "until", reason->until_ms);
}

void render_table(struct request *request, struct json *object, const struct table_report *report)
{
    struct arena *arena = &request->arena;
    struct stream_report backlog = wal_report(api_of(request)->wal, arena, report->record.uuid);
    const struct evaluation *evaluation = &report->record.evaluation;

    render_name(object, report->catalog, report->name);
    json_put_text(object, "uuid", report->record.uuid);
    json_put_text(object, "location", report->record.location);
    json_put_text(object, "status", table_status_names[report->status]);
    json_put_bool(object, "managed", report->managed);
    render_pause(object, &report->pause);
    render_pauses(object, &report->pauses);
    render_snapshot_id(object, "snapshot-id", evaluation->snapshot_id);
    json_put_int64(object, "data-files", evaluation->data_files);
    json_put_int64(object, "delete-files", evaluation->delete_files);
    json_put_int64(object, "bytes", evaluation->bytes);
    json_put_int64(object, "health", evaluation_health(evaluation));
    render_evaluation(json_put_object(object, "evaluation"), &report->record);
    render_problems(arena, object, evaluation->problems);
    render_waiting(arena, object, report);
    render_housekeeping(json_put_object(object, "housekeeping"), &report->record);
    render_backlog(json_put_object(object, "wal"), &backlog);
    if (report->refresh_error)
        json_put_text(object, "refresh-error", report->refresh_error);
}
