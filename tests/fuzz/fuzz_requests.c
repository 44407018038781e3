/* What people and programs send or set: requests, events, SQL, the configuration and the command line. */
#include "base/aws/providers.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json_fields.h"
#include "base/units.h"
#include "base/url.h"
#include "cli/client/names.h"
#include "cli/commands.h"
#include "cli/config.h"
#include "cli/screen.h"
#include "engine/spark/catalog.h"
#include "events/event.h"
#include "formats/iceberg/locations.h"
#include "jobs/compaction/compact_request.h"
#include "jobs/housekeeping/housekeeping_request.h"
#include "jobs/housekeeping/unreferenced_files.h"
#include "query/guard.h"
#include "query/pushdown.h"
#include "service/api/api.h"
#include "service/api/paging.h"
#include "service/http/accept.h"
#include "support/columns.h"
#include "support/stand_ins.h"
#include "support/target.h"

#include <stdlib.h>

#define NOW_MS INT64_C(1800000000000)

static const char *event_header(void *context, const char *name)
{
    (void)context;
    return stand_in_header(name);
}

/* Headers, and the body. */
static void read_events(struct bytes input)
{
    struct event_list events;

    stand_in_headers(take_text(&input));
    struct event_request request = {input.data ? input : bytes_of("", 0), event_header, NULL};

    if (!ACCEPTS(events_decode(&fuzz_arena, &request, &events, &fuzz_error)))
        return;
    for (size_t i = 0; i < events.count; i++) {
        const struct event *event = &events.items[i];
        bool named = (event->namespace && event->table) || event->qualified_name ||
                     event->metadata_location || event->uuid;

        REQUIRE(event->outcome != EVENT_HINT || named);
        REQUIRE(event->outcome != EVENT_REJECTED || *event->problem);
    }
}

/* The method, the path, a parameter with its value, and headers. */
static void read_head(struct bytes input)
{
    static const char *const types[] = {"application/json", "text/csv; charset=utf-8"};
    struct grant grant = {"a-token-of-some-length", 1U << ROLE_READ};
    struct request request = {.method = take_text(&input)};
    struct access *access = access_new();
    const struct route *route;
    struct page page;

    request.path = take_text(&input);
    for (int i = 0; i < 2; i++)
        strings_add(&fuzz_arena, &request.query,
                    text_percent_decode(&fuzz_arena, bytes_of_text(take_text(&input)), true));
    stand_in_headers(take_text(&input));
    ACCEPTS(router_find(api_routes, &request, &route, &fuzz_error));
    if (ACCEPTS(page_read(&request, &page, &fuzz_error)))
        ACCEPTS(page_number(&page, &(int64_t){0}, &fuzz_error));
    for (size_t grants = 0; grants < 2; grants++) {
        access_set(access, &(struct access_rules){.grants = &grant, .grant_count = grants});
        if (!ACCEPTS(access_check(access, &request, ROLE_READ, &fuzz_error)))
            reply_error(&request, &fuzz_error);
    }
    REQUIRE(accept_choose(stand_in_header("Accept"), types, COUNT_OF(types)) < (int)COUNT_OF(types));
    access_free(access);
    arena_release(&request.arena);
}

static const char *job_text(const struct json *body)
{
    struct compact_request compaction;
    struct housekeeping_request housekeeping;

    if (housekeeping_type_of(json_get_text(body, "type")) != HOUSEKEEPING_TYPE_COUNT)
        return ACCEPTS(housekeeping_request_parse(body, &housekeeping, &fuzz_error))
                   ? housekeeping_request_text(&fuzz_arena, &housekeeping)
                   : NULL;
    return ACCEPTS(compact_request_parse(body, &compaction, &fuzz_error))
               ? compact_request_text(&fuzz_arena, &compaction)
               : NULL;
}

/* A job's request is stored as text, and must mean the same after a restart. */
static void read_job(struct bytes input)
{
    struct bytes rest = input;
    const struct json *body = take_json(&rest);

    if (!body || rest.data || !ACCEPTS(json_check_no_repeats(input, body, &fuzz_error)))
        return;
    const char *text = job_text(body);

    if (text)
        REQUIRE(text_equal(text, job_text(take_json(&(struct bytes){(const uint8_t *)text, strlen(text)}))));
}

static struct duck *own_duck(void)
{
    static struct duck *duck;
    static const struct strings no_folders;
    struct duck_options options = {.folder = arena_strdup(&fuzz_arena, fuzz_path("spill")),
                                   .memory_bytes = 256 * MIB,
                                   .spill_bytes = MIB,
                                   .threads = 1,
                                   .confined_to = &no_folders};

    if (duck)
        return duck;
    REQUIRE(ACCEPTS(duck_open(&options, &duck, &fuzz_error)));
    REQUIRE(ACCEPTS(
        duck_run(duck,
                 "CREATE SCHEMA db; CREATE TABLE db.t (id BIGINT, s VARCHAR, b BOOLEAN, i INT, f FLOAT, "
                 "d DOUBLE, n DECIMAL(9,2), w DECIMAL(38,10), day DATE, t TIME, ts TIMESTAMP, "
                 "tz TIMESTAMPTZ, ns TIMESTAMP_NS, u UUID, x BLOB, bin BLOB);"
                 "SET disabled_optimizers = 'statistics_propagation'",
                 NULL, 0, &fuzz_error)));
    return duck;
}

static struct column_range any_range(const void *context, int column_id)
{
    (void)context, (void)column_id;
    return UNKNOWN_RANGE;
}

/* DuckDB parses and plans, and runs nothing. Sinter reads its trees, and rewrites names in the text. */
static void read_sql(struct bytes input)
{
    struct buffer *call = buffer_in(&fuzz_arena);
    const char *sql = take_text(&input), *text;
    struct guarded guarded;
    struct json *plan;

    if (!utf8_is_valid(bytes_of_text(sql)) ||
        !ACCEPTS(guard_check(own_duck(), &fuzz_arena, sql, &guarded, &fuzz_error)) || !guarded.has_condition)
        return;
    buffer_add_text(call, "SELECT json_serialize_plan(");
    sql_add_text(call, guarded.sql);
    buffer_add_text(call, ", optimize := true, skip_null := true)");
    if (!ACCEPTS(duck_run_for_text(own_duck(), &fuzz_arena, buffer_text(call), &text, &fuzz_error)) ||
        !ACCEPTS(json_parse(&fuzz_arena, bytes_of_text(text), TREE_JSON_DEPTH, &plan, &fuzz_error)))
        return;
    const struct filter *filter = pushdown_filter(&fuzz_arena, plan, "db", "t", own_schema());

    if (filter)
        filter_matches_ranges(filter, any_range, NULL);
}

static void use_catalog(const char *name, const struct json *properties)
{
    struct catalog_view *view;
    struct json *java;

    if (!ACCEPTS(
            catalog_view_new(name, ORIGIN_API, properties, &(struct service_rules){0}, &view, &fuzz_error)))
        return;
    catalog_view_describe(view, json_new_object(&fuzz_arena));
    catalog_view_manages(view, (struct table_name){"sales\x1f"
                                                   "eu",
                                                   "orders"});
    if (ACCEPTS(spark_catalog_properties(&fuzz_arena, view->properties, false, &java, &fuzz_error)))
        spark_redact(&fuzz_arena, json_print(java), java);
    catalog_view_release(view);
}

static void read_catalog(struct bytes input)
{
    const struct json *properties = take_json(&input);

    if (json_kind(properties) == JSON_OBJECT)
        use_catalog("lake", properties);
}

static void read_configuration(struct bytes input)
{
    struct json *flags = json_new_object(&fuzz_arena);
    struct config config;

    setenv("V", "2", true);
    json_put_text(flags, "config", fuzz_file("sinter.yaml", input));
    if (!ACCEPTS(config_load(&fuzz_arena, flags, &config, &fuzz_error)))
        return;
    REQUIRE(!config_needs_restart(&config, &config));
    REQUIRE(windows_next_open_ms(&config.registry.windows, NOW_MS) >= NOW_MS);
    if (config.spark.master)
        spark_command(&fuzz_arena, &config.spark, "driver.py");
}

static void read_aws_profile(struct bytes input)
{
    setenv("AWS_CONFIG_FILE", fuzz_file("aws", input), true);
    aws_profile_setting(&fuzz_arena, "p", "region");
    aws_profile_setting(&fuzz_arena, NULL, "region");
    unsetenv("AWS_CONFIG_FILE");
}

static void read_arguments(struct bytes input)
{
    struct invocation invocation = {.flags = json_new_object(&fuzz_arena)};
    struct strings arguments = {0};
    const char *path;

    while (input.data)
        strings_add(&fuzz_arena, &arguments, take_text(&input));
    strings_add(&fuzz_arena, &arguments, NULL);
    if (ACCEPTS(command_parse(&compact_command, (char **)arguments.items, &invocation, &fuzz_error)) &&
        operand_at(&invocation, 0)) {
        ACCEPTS(table_path_in(&invocation, "default", operand_at(&invocation, 0), &path, &fuzz_error));
        table_unquoted(&fuzz_arena, operand_at(&invocation, 0));
    }
    arena_release(&invocation.arena);
}

/* A size, a duration, a window or a time. */
static void read_quantity(struct bytes input)
{
    const char *text = take_text(&input);
    struct windows windows = {0};
    int64_t value;

    if (ACCEPTS(units_parse_size(text, &value, &fuzz_error)))
        REQUIRE(value >= 0 && *units_size(value).text);
    if (ACCEPTS(units_parse_duration(text, SECOND_MS, &value, &fuzz_error)))
        REQUIRE(value >= 0 && *units_duration(value).text);
    ACCEPTS(units_parse_interval(text, 0, &value, &fuzz_error));
    ACCEPTS(units_parse_count(text, 1, 100, &value, &fuzz_error));
    ACCEPTS(units_parse_bool(text, &(bool){0}, &fuzz_error));
    if (ACCEPTS(windows_add(&windows, text, &fuzz_error)))
        REQUIRE(windows_next_open_ms(&windows, NOW_MS) - NOW_MS <= 7 * DAY_MS);
    calendar_parse_timestamp(text, &value);
    calendar_parse_timestamp_ns(text, &value);
}

static void read_uri(struct bytes input)
{
    const char *text = take_text(&input);
    struct aws_keys keys = {.id = "id", .secret = "secret"};
    struct url url;

    if (ACCEPTS(url_parse(&fuzz_arena, text, &url, &fuzz_error))) {
        url_host_is_loopback(&url);
        ACCEPTS(sigv4_sign(&fuzz_arena, &(struct http_call){.url = text}, &keys,
                           (struct sigv4_scope){"region", input.data ? "s3" : "glue"}, NOW_MS, &fuzz_error));
    }
    REQUIRE(text_equal(
        text_percent_decode(&fuzz_arena, bytes_of_text(url_encode(&fuzz_arena, text, "")), true), text));
    REQUIRE(!location_is_inside(text, "/lake") || !strstr(text, "/../"));
    storage_canonical(&fuzz_arena, text);
    unreferenced_is_flink_manifest(text);
}

/* Any bytes must come out as UTF-8 that JSON can hold, and that cannot steer a terminal. */
static void read_text(struct bytes input)
{
    struct buffer *repaired = buffer_in(&fuzz_arena), *quoted = buffer_in(&fuzz_arena),
                  *shown = buffer_in(&fuzz_arena);
    struct json *json;

    utf8_append_repaired(repaired, input);
    REQUIRE(utf8_is_valid(buffer_bytes(repaired)));
    REQUIRE(utf8_is_valid(input) == bytes_equal(input, buffer_bytes(repaired)));
    text_add_json(quoted, buffer_bytes(repaired));
    REQUIRE(ACCEPTS(json_parse(&fuzz_arena, buffer_bytes(quoted), 1, &json, &fuzz_error)));
    REQUIRE(bytes_equal(json_bytes(json), buffer_bytes(repaired)));
    screen_escape(shown, input);
    REQUIRE(utf8_is_valid(buffer_bytes(shown)) && !strpbrk(buffer_text(shown), "\x1b\r\n\b"));
}

static void read_json(struct bytes input)
{
    struct json *json, *again;

    if (!ACCEPTS(json_parse(&fuzz_arena, input, 16, &json, &fuzz_error)))
        return;
    const char *text = json_print(json_copy(&fuzz_arena, json));

    REQUIRE(ACCEPTS(json_parse(&fuzz_arena, bytes_of_text(text), 16, &again, &fuzz_error)));
    REQUIRE(json_equal(json, again) && strcmp(json_print(again), text) == 0);
}

/* The first byte chooses the codec. */
static void read_compressed(struct bytes input)
{
    struct buffer *plain = buffer_in(&fuzz_arena);

    if (input.size > 0 &&
        ACCEPTS(codec_decompress((enum codec)(input.data[0] % (CODEC_ZSTD + 1)),
                                 bytes_of(input.data + 1, input.size - 1), KIB, plain, &fuzz_error)))
        REQUIRE(plain->size <= KIB);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'e', read_events},        {'h', read_head},    {'j', read_job},         {'s', read_sql},
        {'y', read_configuration}, {'c', read_catalog}, {'p', read_aws_profile}, {'a', read_arguments},
        {'q', read_quantity},      {'u', read_uri},     {'t', read_text},        {'z', read_compressed},
        {'o', read_json},
    };

    return fuzz_run(parsers, COUNT_OF(parsers), data, size);
}
