/* Retention, deletion candidates and pins. */
#include "base/clock.h"
#include "jobs/housekeeping/deletion_candidates.h"
#include "support/tables.h"
#include "tables/pins.h"
#include "tables/runtime.h"

/* Snapshots 1 to 5 follow each other, and are taken at 100 to 500. Snapshot 6, at 600, is staged. */
static const struct table *history(const char *refs, const char *second, const char *third)
{
    const char *changes = arena_printf(
        &test_arena,
        "{'last-sequence-number':6,'current-snapshot-id':5,'refs':{%s},'snapshots':["
        "{'snapshot-id':1,'sequence-number':1,'timestamp-ms':100},"
        "{'snapshot-id':2,'sequence-number':2,'timestamp-ms':200,'parent-snapshot-id':1,'summary':{%s}},"
        "{'snapshot-id':3,'sequence-number':3,'timestamp-ms':300,'parent-snapshot-id':2,'summary':{%s}},"
        "{'snapshot-id':4,'sequence-number':4,'timestamp-ms':400,'parent-snapshot-id':3},"
        "{'snapshot-id':5,'sequence-number':5,'timestamp-ms':500,'parent-snapshot-id':4},"
        "{'snapshot-id':6,'sequence-number':6,'timestamp-ms':600,'parent-snapshot-id':5}]}",
        refs, second, third);

    return table_of(metadata_with(metadata_of(2, "{'id':1,'name':'x','type':'int'}", ""), changes));
}

/* The ids of the snapshots that are kept at 1000. */
static const char *kept(const struct table *table, struct retention_policy policy)
{
    struct buffer *ids = buffer_in(&test_arena);
    struct retention retention;

    assert_ok(retention_compute(&test_arena, table, &policy, 1000, &retention, &test_error));
    for (size_t i = 0; i < table->snapshot_count; i++) {
        if (retention.until_ms[i] >= 1000)
            buffer_printf(ids, "%zu", i + 1);
    }
    return buffer_text(ids);
}

TEST(ages_counts_and_refs_decide_what_is_kept)
{
    static const struct {
        const char *refs;
        struct retention_policy policy;
        const char *kept;
    } cases[] = {
        {"", {0, 1, 0, 0, 0, NULL}, "5"},
        {"", {400, 1, 0, 0, 0, NULL}, "56"},
        {"", {700, 1, 0, 0, 0, NULL}, "3456"},
        {"", {0, 1, 600, 0, 0, NULL}, "456"},
        {"", {0, 3, 0, 0, 0, NULL}, "345"},
        {"", {0, 1, 0, 0, 600, NULL}, "345"},
        {"'b':{'snapshot-id':6,'type':'branch'}", {0, 1, 0, 0, 400, NULL}, "56"},
        {"", {INT64_MAX - 1, 1, 0, 0, 0, NULL}, "123456"},
        {"'main':{'snapshot-id':5,'type':'branch','min-snapshots-to-keep':2,'max-ref-age-ms':1}",
         {0, 4, 0, 0, 0, NULL},
         "45"},
        {"'main':{'snapshot-id':5,'type':'branch','max-snapshot-age-ms':1}", {900, 1, 0, 0, 0, NULL}, "56"},
        {"'t':{'snapshot-id':2,'type':'tag'}", {0, 2, 0, 0, 0, NULL}, "245"},
        {"'t':{'snapshot-id':2,'type':'tag','max-ref-age-ms':799}", {0, 1, 0, 0, 0, NULL}, "5"},
        {"'b':{'snapshot-id':2,'type':'branch','max-ref-age-ms':800}", {0, 2, 0, 0, 0, NULL}, "1245"},
        {"'t':{'snapshot-id':6,'type':'tag','max-ref-age-ms':1}", {400, 1, 0, 0, 0, NULL}, "56"},
    };
    static const char *const malformed[] = {"'t':{'snapshot-id':9,'type':'tag'}", "'t':{'snapshot-id':1}",
                                            "'t':{'snapshot-id':1,'type':'tag','max-ref-age-ms':'1'}"};
    struct retention retention;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(kept(history(cases[i].refs, "", ""), cases[i].policy), cases[i].kept);
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(retention_compute(&test_arena, history(malformed[i], "", ""), &cases[0].policy, 0,
                                       &retention, &test_error),
                     STATUS_CORRUPT, "ref t");
    assert_ok(
        retention_compute(&test_arena, history("", "", ""), &cases[2].policy, 0, &retention, &test_error));
    assert_int_equal(retention.next_ms, 801);
}

TEST(a_head_that_was_rolled_back_has_its_grace)
{
    const struct table *table = table_of(metadata_with(
        history("", "", "")->json,
        "{'snapshot-log':[{'snapshot-id':6,'timestamp-ms':600},{'snapshot-id':5,'timestamp-ms':900}]}"));

    assert_string_equal(kept(table, (struct retention_policy){0, 1, 0, 0, 100, NULL}), "56");
    assert_string_equal(kept(table, (struct retention_policy){0, 1, 0, 0, 99, NULL}), "5");
}

TEST(each_streaming_writer_keeps_its_own_newest_commit)
{
    static const char *const writers[][2] = {
        {"'flink.max-committed-checkpoint-id':'1','flink.job-id':'j','flink.operator-id':'a'",
         "'flink.max-committed-checkpoint-id':'1','flink.job-id':'j','flink.operator-id':'b'"},
        {"'kafka.connect.offsets.control.a':'{}'", "'kafka.connect.offsets.control.b':'{}'"},
        {"'spark.sql.streaming.epochId':'1','spark.sql.streaming.queryId':'a'",
         "'spark.sql.streaming.epochId':'1','spark.sql.streaming.queryId':'b'"},
        {"'kafka.connect.control.offsets':'{}'", "'kafka.connect.control.offsets.b':'{}'"},
        {"'redpanda.commit-metadata':'{\\'offset\\':1,\\'cluster\\':\\'a\\'}'",
         "'redpanda.commit-metadata':'{\\'offset\\':1,\\'cluster\\':\\'b\\'}'"},
        {"'mz-frontier':'[1]','mz-sink-id':'u1'", "'mz-frontier':'[1]','mz-sink-id':'u2'"},
        {"'beam.cdc.committed-through-ms.a':'1'", "'beam.cdc.committed-through-ms.b':'1'"},
        {"'beam.add-files-commit-id':'1'", "'daft.idempotence-key':'1'"},
        {"'risingwave.commit.epoch':'1'", "'fluss-offsets':'[]'"},
        {"'equality-convert-staging-snapshot':'1'", "'redpanda.commit-metadata':'damaged'"},
    };

    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        const struct table *two = history("", writers[i][0], writers[i][1]);

        assert_string_equal(
            kept(history("", writers[i][0], writers[i][0]), (struct retention_policy){0, 1, 0, 900, 0, NULL}),
            "345");
        assert_string_equal(kept(two, (struct retention_policy){0, 1, 0, 900, 0, NULL}), "2345");
        assert_string_equal(kept(two, (struct retention_policy){0, 1, 0, 700, 0, NULL}), "345");
    }
}

TEST(a_users_marker_keys_match_whole_or_by_their_start)
{
    static const char *const cases[][2] = {
        {"my.offset", "2345"},
        {" other ,, my.offset ", "2345"},
        {"my.*", "2345"},
        {"my.offset*", "2345"},
        {"my.o", "5"},
        {"my.offset.x", "5"},
        {",", "5"},
        {"my.copy", "5"},
    };
    const struct table *table =
        history("", "'my.offset':'1'", "'my.offset':'1','my.copy':'1','sinter.job-id':'j'");

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(kept(table, (struct retention_policy){0, 1, 0, 900, 0, cases[i][0]}),
                            cases[i][1]);
}

TEST(a_tables_own_retention_beats_a_default_but_not_an_override)
{
    const struct json *properties = json_of("{'history.expire.max-snapshot-age-ms':'9223372036854775807'}");
    struct setting_layers layers = {.of[SOURCE_CATALOG_DEFAULTS] =
                                        json_of("{'snapshot.keep.duration':'720'}")};
    struct settings settings;

    assert_ok(settings_resolve(&layers, NULL, &settings, &test_error));
    assert_int_equal(settings.keep_ms, 12 * HOUR_MS);
    assert_ok(settings_resolve(&layers, properties, &settings, &test_error));
    assert_int_equal(settings.keep_ms, NEVER);
    layers.of[SOURCE_OVERRIDES] = json_of("{'snapshot.keep.duration':'2d'}");
    assert_ok(settings_resolve(&layers, properties, &settings, &test_error));
    assert_int_equal(settings.keep_ms, 2 * DAY_MS);
}

static const char *pinned(struct registry *registry, const struct table *table)
{
    bool doomed[] = {true, true, true, true, true, true};
    struct buffer *ids = buffer_in(&test_arena);

    pins_spare(registry, table, doomed);
    for (size_t i = 0; i < COUNT_OF(doomed); i++) {
        if (!doomed[i])
            buffer_printf(ids, "%zu", i + 1);
    }
    return buffer_text(ids);
}

TEST(pins_last_as_long_as_their_arena_or_time)
{
    const struct table *table = history("", "", "");
    struct registry *registry = ARENA_NEW(&test_arena, struct registry);
    struct arena reader = {0};

    registry->pins = pins_new();
    pins_add(registry, &reader, table->uuid, 5, PIN_ONWARD);
    pins_add(registry, &reader, table->uuid, 3, PIN_ONE);
    pins_add(registry, &reader, "another", 4, PIN_ONE);
    pins_add_until(registry, table->uuid, 1, clock_now_ms() + DAY_MS);
    pins_add_until(registry, table->uuid, 1, 0);
    pins_add_until(registry, table->uuid, 2, clock_now_ms() - 1);
    assert_string_equal(pinned(registry, table), "1356");
    arena_release(&reader);
    assert_string_equal(pinned(registry, table), "1");
    pins_free(registry->pins);
}

enum {
    FILE_COUNT = 6000
};

struct filtered {
    int passes;
    int missing;
    int seen[FILE_COUNT];
};

/* Of every four files one is in use, one under another path, and one has a namesake of another size. */
static enum status keep_some(void *context, struct deletion_candidates *candidates, struct error *err)
{
    struct filtered *filtered = context;

    (void)err;
    filtered->passes++;
    for (int i = 0; i < FILE_COUNT; i += 4) {
        filtered->missing += !candidates_keep(candidates, arena_printf(&test_arena, "s3a://b/t/%d", i), 0);
        filtered->missing +=
            !candidates_keep(candidates, arena_printf(&test_arena, "s3://alias/t/%d", i + 1), i + 1);
        filtered->missing +=
            !candidates_keep(candidates, arena_printf(&test_arena, "s3://b/other/%d", i + 2), 1);
    }
    return STATUS_OK;
}

static enum status note_left(void *context, const struct listed_file *file, struct error *err)
{
    (void)err;
    assert_string_equal(file->uri, arena_printf(&test_arena, "s3://b/t/%d", (int)file->size));
    ((struct filtered *)context)->seen[file->size]++;
    return STATUS_OK;
}

TEST(deletion_candidates_give_the_same_files_in_any_memory)
{
    for (int64_t memory_bytes = 20 * KIB; memory_bytes < GIB; memory_bytes *= 1000) {
        struct deletion_candidates *candidates =
            candidates_in(&test_arena, FROM_METADATA, scratch_path("spill"), memory_bytes);
        struct filtered *filtered = ARENA_NEW(&test_arena, struct filtered);

        for (int i = 0; i < 2 * FILE_COUNT; i++) {
            const char *uri = arena_printf(&test_arena, "s3://b/t/%d", i % FILE_COUNT);

            assert_ok(candidates_add(candidates, &(struct listed_file){uri, i % FILE_COUNT, 0}, &test_error));
        }
        assert_ok(candidates_filter(candidates, keep_some, note_left, filtered, &test_error));
        assert_int_equal(filtered->passes > 1, memory_bytes < MIB);
        assert_int_equal(filtered->missing, FILE_COUNT / 2);
        for (int i = 0; i < FILE_COUNT; i++)
            assert_int_equal(filtered->seen[i], i % 4 >= 2);
    }
}

static enum status keep_two(void *context, struct deletion_candidates *candidates, struct error *err)
{
    (void)context, (void)err;
    assert_true(candidates_keep(candidates, "file:/t/x", 1));
    assert_false(candidates_keep(candidates, "/link/y", 0));
    return STATUS_OK;
}

static enum status note_path(void *paths, const struct listed_file *file, struct error *err)
{
    (void)err;
    buffer_printf(paths, "%s ", file->uri);
    return STATUS_OK;
}

TEST(the_source_of_a_list_decides_which_files_of_one_name_are_kept)
{
    static const struct listed_file files[] = {
        {"/t/x", 1, 0}, {"/u/x", 1, 0}, {"/v/x", 2, 0}, {"/t/y", 3, 0}};
    static const char *const left[] = {[FROM_LISTING] = "/u/x /v/x ", [FROM_METADATA] = "/v/x /t/y "};

    for (enum candidates_source source = FROM_LISTING; source <= FROM_METADATA; source++) {
        struct deletion_candidates *candidates =
            candidates_in(&test_arena, source, scratch_path("spill"), MIB);
        struct buffer *paths = buffer_in(&test_arena);

        for (size_t i = 0; i < COUNT_OF(files); i++)
            assert_ok(candidates_add(candidates, &files[i], &test_error));
        assert_ok(candidates_filter(candidates, keep_two, note_path, paths, &test_error));
        assert_string_equal(buffer_text(paths), left[source]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(ages_counts_and_refs_decide_what_is_kept),
        CASE(a_head_that_was_rolled_back_has_its_grace),
        CASE(each_streaming_writer_keeps_its_own_newest_commit),
        CASE(a_users_marker_keys_match_whole_or_by_their_start),
        CASE(a_tables_own_retention_beats_a_default_but_not_an_override),
        CASE(pins_last_as_long_as_their_arena_or_time),
        CASE(deletion_candidates_give_the_same_files_in_any_memory),
        CASE(the_source_of_a_list_decides_which_files_of_one_name_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
