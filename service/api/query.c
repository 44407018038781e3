/* POST /api/v1/query. A small result is an ordinary reply; a larger one is sent as it is made. */
#include "service/api/handlers.h"

#include "base/clock.h"
#include "base/json_fields.h"
#include "base/metrics.h"
#include "service/api/target.h"
#include "service/http/accept.h"

static const char *const content_types[] = {
    [RESULT_JSON] = "application/json",
    [RESULT_CSV] = "text/csv; charset=utf-8",
    [RESULT_PARQUET] = "application/vnd.apache.parquet",
};

struct query_call {
    struct request *request;
    struct query_request query;
    const char *content_type;
    int64_t start_us;
    bool begun;
};

static enum status choose_format(struct query_call *call, bool for_spreadsheet, struct error *err)
{
    struct request *request = call->request;
    int chosen = accept_choose(request_header(request, "Accept"), content_types, COUNT_OF(content_types));

    if (for_spreadsheet && chosen != RESULT_CSV)
        return error_set(err, STATUS_INVALID, "for-spreadsheet needs Accept: text/csv");
    if (chosen >= 0) {
        call->content_type = content_types[chosen];
        call->query.format = for_spreadsheet ? RESULT_SPREADSHEET_CSV : (enum result_format)chosen;
        return STATUS_OK;
    }
    error_set(err, STATUS_INVALID,
              "Accept must allow application/json, text/csv or application/vnd.apache.parquet");
    return request_refuse(request, 406, "NotAcceptable", err);
}

/* The counts alone, since a table's name need not be fit for a header. */
static const char *stats_header(struct arena *arena, const struct json *stats)
{
    struct json *counts = json_copy(arena, stats);

    json_remove(counts, "tables");
    return json_print(counts);
}

static enum status write_result(void *context, struct bytes bytes, struct error *err)
{
    struct query_call *call = context;
    struct request *request = call->request;
    enum result_format format = call->query.format;

    if (!call->begun) {
        call->begun = true;
        reply_text(request, 200, call->content_type, NULL);
        if (format == RESULT_JSON)
            TRY(reply_write(request, bytes_of_text("{"), err));
        else
            reply_header(request, "Sinter-Stats", stats_header(&request->arena, call->query.stats));
    }
    return reply_write(request, bytes, err);
}

static enum status refuse(struct request *request, const struct query_request *query, enum status status,
                          const struct error *err)
{
    if (query->failure == QUERY_TIMED_OUT)
        return request_refuse(request, 504, "QueryTimedOut", err);
    if (query->failure == QUERY_TOO_LARGE)
        return request_refuse(request, 422, "QueryTooLarge", err);
    if (is_unreadable_metadata(status) || status == STATUS_CONFLICT)
        return request_refuse(request, 409, "TableBlocked", err);
    if (query->failure == QUERY_NO_SUCH_TABLE)
        return request_refuse(request, 404, "NoSuchTable", err);
    return status;
}

static enum status run(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct query_call *call = request->state;
    struct query_request *query = &call->query;
    enum status status = query_run(api->queries, &request->arena, query, err);
    int64_t elapsed_us = clock_steady_us() - call->start_us;

    metrics_observe(TIME_QUERY, elapsed_us);
    metrics_add(status == STATUS_OK ? COUNT_QUERIES_SUCCEEDED : COUNT_QUERIES_FAILED, 1);
    if (status == STATUS_OK && query->format == RESULT_JSON) {
        json_put_double(query->stats, "seconds", (double)elapsed_us / 1e6);
        reply_write_last(request, bytes_of_text(arena_printf(&request->arena, ",\"stats\":%s}",
                                                             json_print(query->stats))));
    }
    if (status == STATUS_OK || reply_has_begun(request))
        return status;
    return refuse(request, query, status, err);
}

enum status query_post(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct query_call *call = request->state = ARENA_NEW(&request->arena, struct query_call);
    struct query_request *query = &call->query;
    const char *catalog_name = NULL;
    bool for_spreadsheet = false;
    struct catalog_report catalog;
    struct json *body;

    TRY(request_json(request, false, &body, err));
    TRY(json_check_fields(
        body, (const char *const[]){"sql", "catalog", "allow-stale", "for-spreadsheet", NULL}, err));
    TRY(json_read_text(body, "sql", &query->sql, err));
    TRY(json_read_text(body, "catalog", &catalog_name, err));
    TRY(json_read_bool(body, "allow-stale", &query->allow_stale, err));
    TRY(json_read_bool(body, "for-spreadsheet", &for_spreadsheet, err));
    if (!query->sql)
        return error_set(err, STATUS_INVALID,
                         "sql is missing; give {\"sql\": \"SELECT count(*) FROM namespace.table\"}");
    call->request = request;
    TRY(choose_format(call, for_spreadsheet, err));
    TRY(target_catalog(request, catalog_name, &catalog, err));
    call->start_us = clock_steady_us();
    query->catalog = catalog.view;
    query->deadline_ms = clock_after(clock_now_ms(), api->query_timeout_ms);
    query->client = request_socket(request);
    query->sink = (struct result_sink){write_result, call};
    return request_continue_in(request, queries_pool(api->queries), run);
}
