/* GET /api/v1/summary: the whole service in a few figures. */
#include "service/api/handlers.h"

#include "service/api/render.h"

static void render_tables(struct json *object, const struct registry_totals *totals)
{
    struct json *statuses = json_put_object(object, "by-status"),
                *bands = json_put_array(object, "by-health");
    int64_t count = 0;

    for (size_t i = 0; i < TABLE_STATUS_COUNT; i++) {
        json_put_int64(statuses, table_status_names[i], totals->by_status[i]);
        count += totals->by_status[i];
    }
    for (size_t i = 0; i < HEALTH_BAND_COUNT; i++)
        json_put_int64(bands, NULL, totals->by_health[i]);
    json_put_int64(object, "count", count);
    json_put_int64(object, "data-files", totals->data_files);
    json_put_int64(object, "delete-files", totals->delete_files);
    json_put_int64(object, "bytes", totals->bytes);
}

static void render_wal(struct json *object, struct wal *wal)
{
    struct wal_totals totals = wal_totals(wal);
    struct error stop;

    json_put_int64(object, "rows", totals.rows);
    json_put_int64(object, "bytes", totals.bytes);
    json_put_int64(object, "held-rows", totals.held_rows);
    render_time(object, "oldest-row-at", totals.oldest_ms);
    json_put_text(object, "error", wal_check(wal, &stop) == STATUS_OK ? NULL : stop.message);
}

static enum status summarise(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct registry_totals totals = registry_add_up(api->registry);
    struct json *body = json_new_object(&request->arena);
    int64_t unfinished, on_workers;

    (void)err;
    scheduler_count(api->scheduler, &unfinished, &on_workers);
    json_put_text(body, "version", api->version);
    render_tables(json_put_object(body, "tables"), &totals);
    json_put_int64(body, "unfinished-jobs", unfinished);
    json_put_int64(body, "busy-workers", on_workers);
    render_wal(json_put_object(body, "wal"), api->wal);
    return reply_json(request, 200, body);
}

LOCAL_HANDLER(service_summary, summarise)
