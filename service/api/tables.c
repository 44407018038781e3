/* What Sinter knows of tables, and refreshing one. */
#include "service/api/handlers.h"

#include "base/text.h"
#include "base/units.h"
#include "service/api/paging.h"
#include "service/api/render.h"
#include "service/api/target.h"
#include "tables/refresh.h"

enum {
    MAX_SEARCH_BYTES = 255 /* each word is tried on every table */
};

static enum status reply_table(struct request *request, const struct table_report *report)
{
    struct json *body = json_new_object(&request->arena);

    render_table(request, body, report);
    return reply_json(request, 200, body);
}

static enum status refresh_and_reply(struct request *request, enum refresh_depth depth, struct error *err)
{
    struct target *target = request->state;

    TRY(target_adopt(request, target, err));
    TRY(target_checked(request, runtime_refresh(target->table, depth, err), err));

    struct table_report report = runtime_report(target->table, &request->arena);
    return reply_table(request, &report);
}

static enum status load_first(struct request *request, struct error *err)
{
    return refresh_and_reply(request, REFRESH_IF_CHANGED, err);
}

enum status table_get(struct request *request, struct error *err)
{
    struct table_report report = {0};
    struct target *target;

    TRY(target_find(request, &target, err));
    if (target->table)
        report = runtime_report(target->table, &request->arena);
    if (report.record.evaluation.reason == REASON_NOT_EVALUATED)
        return request_continue_in(request, target->catalog.pool, load_first);
    return reply_table(request, &report);
}

static enum status refresh(struct request *request, struct error *err)
{
    const char *text = request_query(request, "rescan");
    bool rescan = false;

    TRY(check_empty_body(request, err));
    if (text)
        TRY_IN(units_parse_bool(text, &rescan, err), "rescan");
    return refresh_and_reply(request, rescan ? REFRESH_RESCAN : REFRESH_LOAD, err);
}

enum status table_refresh(struct request *request, struct error *err)
{
    return target_continue(request, refresh, err);
}

static enum status list(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    const char *sort = request_query(request, "sort");
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "tables");
    struct page page;
    size_t count;

    TRY(page_read(request, &page, err));
    struct table_query query = {
        .catalog = request_query(request, "catalog"),
        .status = request_query(request, "status"),
        .name = request_query(request, "name"),
        .search = request_query(request, "search"),
        .uuid = request_query(request, "uuid"),
        .location = request_query(request, "location"),
        .after = page.after,
        .limit = page.limit + 1,
    };

    if (sort)
        TRY(text_check_word("sort", sort, table_order_names, err));
    while (sort && !text_equal(sort, table_order_names[query.order]))
        query.order++;
    if (query.search && strlen(query.search) > MAX_SEARCH_BYTES)
        return error_set(err, STATUS_INVALID, "search can have at most %d bytes", MAX_SEARCH_BYTES);
    if (query.status)
        TRY(text_check_word("status", query.status, table_status_names, err));

    const struct table_report *reports = registry_list(api->registry, &request->arena, &query, &count);
    for (size_t i = 0; i < MIN(count, page.limit); i++)
        render_table(request, json_put_object(items, NULL), &reports[i]);
    if (count <= page.limit)
        return page_reply_last(request, body);
    return page_reply(request, body, reports[page.limit - 1].position);
}

LOCAL_HANDLER(tables_index, list)
