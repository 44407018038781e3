/* A table's partitions, file sizes, snapshots and settings, from its metadata as the catalog has it now. */
#include "service/api/handlers.h"

#include "base/clock.h"
#include "base/text.h"
#include "evaluator/file_sizes.h"
#include "service/api/paging.h"
#include "service/api/render.h"
#include "service/api/target.h"

#include <stdlib.h>

/* Damaged metadata is the table's fault and not the server's. */
static enum status refuse_if_failed(struct request *request, enum status status, const struct error *err)
{
    if (is_unreadable_metadata(status))
        return request_refuse(request, 409, "TableBlocked", err);
    return target_checked(request, status, err);
}

static enum status load(struct request *request, struct configured_table *configured, struct error *err)
{
    const struct target *target = request->state;
    struct table *table;

    TRY(refuse_if_failed(
        request,
        catalog_load(target->catalog.view->client, &request->arena, target->name, NO_VERSION, &table, err),
        err));
    *configured = configured_table_of(&request->arena, table, &target->catalog.view->layers);
    if (table->format_version > NEWEST_PARSED_VERSION)
        return refuse_if_failed(request, error_set(err, STATUS_UNSUPPORTED, "%s", configured->block.message),
                                err);
    return STATUS_OK;
}

static enum status load_survey(struct request *request, struct configured_table *configured,
                               struct survey *survey, struct error *err)
{
    TRY(load(request, configured, err));
    if (!configured->readable)
        return refuse_if_failed(request, error_set(err, STATUS_UNSUPPORTED, "%s", configured->block.message),
                                err);
    struct manifest_reader reader = manifest_reader_in(&request->arena, configured->table);

    return refuse_if_failed(request, survey_take(&reader, configured, USE_CACHE, clock_now_ms(), survey, err),
                            err);
}

struct listed_partition {
    struct bytes position; /* its rank if the order is by need, its text, a NUL and its key */
    const char *text;
    const struct partition_survey *survey;
};

static int by_position(const void *a, const void *b)
{
    return bytes_compare(((const struct listed_partition *)a)->position,
                         ((const struct listed_partition *)b)->position);
}

static void render_partition(struct arena *arena, struct json *object,
                             const struct configured_table *configured, const struct listed_partition *listed)
{
    const struct partition_survey *partition = listed->survey;
    const struct sums *sums = &partition->sums;

    json_put_text(object, "partition", listed->text);
    json_put_int64(object, "spec-id", partition_key_spec_id(partition->key));
    json_put_int64(object, "data-files", sums->data_files);
    json_put_int64(object, "delete-files", sums->delete_files);
    json_put_int64(object, "bytes", sums->bytes);
    json_put_int64(object, "records", sums->records);
    json_put_int64(object, "undersized-files", sums->undersized_files);
    json_put_double(object, "mean-squared-error",
                    (double)sums->squared_error / (double)MAX(sums->undersized_files, 1));
    json_put_bool(object, "needed", reason_triggers(partition->choice.reason));
    json_put_text(object, "reason-code", reason_code(partition->choice.reason));
    json_put_text(
        object, "reason",
        tiers_explain(arena, &configured->settings, &partition->undersized, &partition->choice, ""));
    render_time(object, "next-at", partition->choice.due_ms);
}

static enum status list_partitions(struct request *request, struct error *err)
{
    struct arena *arena = &request->arena;
    struct json *body = json_new_object(arena);
    const char *sort = request_query(request, "sort");
    struct configured_table configured;
    struct survey survey = {0};
    struct page page;
    size_t count = 0;

    TRY(page_read(request, &page, err));
    if (sort)
        TRY(text_check_word("sort", sort, (const char *const[]){"name", "need", NULL}, err));
    TRY(load_survey(request, &configured, &survey, err));

    struct listed_partition *listed = ARENA_ARRAY(arena, struct listed_partition, survey.partition_count);
    for (size_t i = 0; i < survey.partition_count; i++) {
        const struct partition_survey *partition = survey.partitions[i];
        const char *text = partition_text(arena, configured.table, partition->key);
        struct buffer *position = buffer_in(arena);

        /* Those that need compaction come first, and then those with more files. */
        if (text_equal(sort, "need"))
            buffer_printf(position, "%d%016llx", !reason_triggers(partition->choice.reason),
                          ~(unsigned long long)(partition->sums.data_files + partition->sums.delete_files));
        buffer_add_text(position, text);
        buffer_add_byte(position, 0);
        buffer_add(position, partition->key.data, partition->key.size);
        if (bytes_compare(buffer_bytes(position), page.after) > 0)
            listed[count++] = (struct listed_partition){buffer_bytes(position), text, partition};
    }
    qsort(listed, count, sizeof *listed, by_position);

    render_snapshot_id(body, "snapshot-id", table_current_id(configured.table));
    json_put_int64(body, "count", (int64_t)survey.partition_count);
    struct json *items = json_put_array(body, "partitions");
    for (size_t i = 0; i < MIN(count, page.limit); i++)
        render_partition(arena, json_put_object(items, NULL), &configured, &listed[i]);
    if (count <= page.limit)
        return page_reply_last(request, body);
    return page_reply(request, body, listed[page.limit - 1].position);
}

static void render_bucket(struct json *object, const struct size_bucket *bucket)
{
    static const char *const classes[] = {
        [SIZE_FRAGMENT] = "fragment", [SIZE_UNDERSIZED] = "undersized", [SIZE_FULL] = "full"};

    json_put_int64(object, "min-bytes", bucket->min_bytes);
    if (bucket->size_class == SIZE_FULL)
        json_put_text(object, "max-bytes", NULL);
    else
        json_put_int64(object, "max-bytes", bucket->max_bytes);
    json_put_text(object, "class", classes[bucket->size_class]);
    json_put_int64(object, "files", bucket->files);
    json_put_int64(object, "bytes", bucket->bytes);
}

static enum status list_file_sizes(struct request *request, struct error *err)
{
    struct json *body = json_new_object(&request->arena);
    struct configured_table configured;
    struct survey survey;
    size_t count;

    TRY(load_survey(request, &configured, &survey, err));
    const struct size_bucket *buckets = file_sizes(&request->arena, &configured.settings, &survey, &count);

    render_snapshot_id(body, "snapshot-id", table_current_id(configured.table));
    json_put_int64(body, "target-bytes", configured.settings.target_bytes);
    struct json *items = json_put_array(body, "buckets");
    for (size_t i = 0; i < count; i++)
        render_bucket(json_put_object(items, NULL), &buckets[i]);
    return reply_json(request, 200, body);
}

static void render_snapshot(struct json *object, const struct table *table, const struct snapshot *snapshot)
{
    render_snapshot_id(object, "snapshot-id", snapshot->id);
    render_snapshot_id(object, "parent-snapshot-id", snapshot->parent_id);
    json_put_int64(object, "sequence-number", snapshot->sequence_number);
    render_time(object, "committed-at", snapshot->timestamp_ms);
    json_put_text(object, "operation", snapshot_summary(snapshot, "operation"));
    json_put_bool(object, "current", snapshot == table->current);

    struct json *summary = json_put_object(object, "summary");
    for (struct json_member member = {0}; json_next(json_get(snapshot->json, "summary"), &member);)
        json_put_text(summary, member.key, json_scalar_text(member.value));
}

static enum status list_snapshots(struct request *request, struct error *err)
{
    struct json *body = json_new_object(&request->arena), *items = json_put_array(body, "snapshots");
    struct configured_table configured;
    struct page page;
    int64_t last_id;

    TRY(page_read(request, &page, err));
    TRY(page_number(&page, &last_id, err));
    TRY(load(request, &configured, err));

    const struct table *table = configured.table;
    const struct snapshot *last = table_snapshot(table, last_id);
    if (page.after.data && !last)
        return error_set(err, STATUS_INVALID,
                         "page-token names a snapshot that has expired; start the list again");
    size_t left = page.after.data ? (size_t)(last - table->snapshots) : table->snapshot_count;

    for (size_t i = 0; i < page.limit && left > 0; i++) {
        last_id = table->snapshots[--left].id;
        render_snapshot(json_put_object(items, NULL), table, &table->snapshots[left]);
    }
    return page_reply_number(request, body, left > 0, last_id);
}

static enum status list_settings(struct request *request, struct error *err)
{
    const struct target *target = request->state;
    struct json *body = json_new_object(&request->arena);
    struct configured_table configured;

    TRY(load(request, &configured, err));
    settings_describe(&target->catalog.view->layers, configured.table->properties, body);
    return reply_json(request, 200, body);
}

enum status table_partitions(struct request *request, struct error *err)
{
    return target_continue(request, list_partitions, err);
}

enum status table_file_sizes(struct request *request, struct error *err)
{
    return target_continue(request, list_file_sizes, err);
}

enum status table_snapshots(struct request *request, struct error *err)
{
    return target_continue(request, list_snapshots, err);
}

enum status table_settings(struct request *request, struct error *err)
{
    return target_continue(request, list_settings, err);
}
