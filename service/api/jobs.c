/* Listing and cancelling jobs. */
#include "service/api/handlers.h"

#include "base/calendar.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "service/api/job_replies.h"
#include "service/api/paging.h"
#include "service/api/render.h"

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
    if (jobs.count <= page.limit)
        return page_reply_last(request, body);
    return page_reply_number(request, body, true, jobs.rows[page.limit - 1].number);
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

    TRY(check_empty_body(request, err));
    TRY(find_job(request, request->parameters[0], &row, err));
    if (row->ended_ms && row->state != JOB_CANCELLED)
        return error_set(err, STATUS_CONFLICT, "job %s has already %s", row->id, job_state_names[row->state]);
    scheduler_cancel(api->scheduler, row->id);
    return reply_job(request, 202, row->id, err);
}

LOCAL_HANDLER(jobs_index, list)
LOCAL_HANDLER(job_get, get)
LOCAL_HANDLER(job_files_index, list_files)
LOCAL_HANDLER(job_cancel, cancel)
