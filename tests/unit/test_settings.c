/* A table's settings: defaults, layers, units and bad values. */
#include "base/clock.h"
#include "evaluator/settings.h"
#include "support/check.h"

static const struct setting_layers no_layers;

static struct settings resolved(const char *properties)
{
    struct settings settings;

    assert_ok(settings_resolve(&no_layers, json_of(properties), &settings, &test_error));
    return settings;
}

TEST(the_defaults)
{
    struct settings settings = resolved("{}");

    assert_true(settings.enabled);
    assert_int_equal(settings.target_bytes, 128 * MIB);
    assert_int_equal(settings_min_bytes(&settings), 96 * MIB);
    assert_int_equal(settings_fragment_bytes(&settings), 16 * MIB);
    assert_int_equal(settings.trigger_file_count, 12);
    assert_int_equal(settings.minor_interval_ms, HOUR_MS);
    assert_int_equal(settings.full_interval_ms, NEVER);
    assert_int_equal(settings.max_file_count, 10000);
    assert_int_equal(settings.min_plan_interval_ms, MINUTE_MS);
    assert_int_equal(settings.mse_tolerance_bytes, 0);
    assert_int_equal(settings.fallback_interval_ms, HOUR_MS);
    assert_int_equal(settings.quiet_period_ms, 0);
    assert_int_equal(settings.max_deferral_ms, 6 * HOUR_MS);
    assert_null(settings.filter);
    assert_null(settings.strategy);
}

TEST(each_layer_beats_those_before_it)
{
    struct setting_layers layers = {0};
    const struct json *properties = json_of("{'write.target-file-size-bytes': '4096'}");
    struct settings settings;

    assert_ok(settings_resolve(&layers, properties, &settings, &test_error));
    assert_int_equal(settings.target_bytes, 4096);
    for (int source = 0; source < SOURCE_COUNT; source++) {
        *(source == SOURCE_TABLE ? &properties : &layers.of[source]) =
            json_of(arena_printf(&test_arena, "{'self-optimizing.target-size': '%dMB'}", source + 1));
        assert_ok(settings_resolve(&layers, properties, &settings, &test_error));
        assert_int_equal(settings.target_bytes, (source + 1) * MIB);
    }
}

TEST(a_bare_number_is_milliseconds_in_amoros_properties_only)
{
    assert_int_equal(resolved("{'self-optimizing.minor.trigger.interval': '1500'}").minor_interval_ms, 1500);
    assert_int_equal(resolved("{'self-optimizing.min-plan-interval': '1500'}").min_plan_interval_ms, 1500);
    assert_int_equal(resolved("{'snapshot.keep.flink.checkpoint-retention': '1500'}").marker_keep_ms, 1500);
    assert_int_equal(resolved("{'self-optimizing.minor.trigger.interval': '-1'}").minor_interval_ms, NEVER);
    assert_int_equal(resolved("{'sinter.compaction.quiet-period': '2 MIN'}").quiet_period_ms, 2 * MINUTE_MS);
    assert_fails(settings_check("sinter.compaction.quiet-period", "1500", &test_error), STATUS_INVALID,
                 "not a duration");
}

TEST(edge_values_stay_usable)
{
    struct settings settings = resolved("{'self-optimizing.minor.trigger.file-count': '1', "
                                        "'self-optimizing.min-target-size-ratio': '0', "
                                        "'self-optimizing.filter': '  '}");

    assert_int_equal(settings.trigger_file_count, 2);
    assert_int_equal(settings_min_bytes(&settings), 1);
    assert_null(settings.filter);
}

TEST(a_bad_value_is_named_and_leaves_the_rest_filled_in)
{
    static const char *const bad[][2] = {
        {"self-optimizing.enabled", "1"},
        {"self-optimizing.target-size", "1023"},
        {"self-optimizing.target-size", "2TB"},
        {"write.target-file-size-bytes", "-1"},
        {"self-optimizing.fragment-ratio", "0"},
        {"self-optimizing.min-target-size-ratio", "nan"},
        {"self-optimizing.min-target-size-ratio", ""},
        {"self-optimizing.major.trigger.duplicate-ratio", "0.1x"},
        {"sinter.compaction.strategy", "hilbert"},
    };

    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct json *properties = json_of("{'self-optimizing.max-file-count': '7'}");
        struct settings settings;

        json_put_text(properties, bad[i][0], bad[i][1]);
        assert_fails(settings_resolve(&no_layers, properties, &settings, &test_error), STATUS_INVALID,
                     bad[i][0]);
        assert_int_equal(settings.max_file_count, 7);
        assert_int_equal(settings_min_bytes(&settings), 96 * MIB);
        assert_int_equal(settings_fragment_bytes(&settings), 16 * MIB);
    }
}

TEST(the_hash_follows_the_settings_and_nothing_else)
{
    uint64_t usual = resolved("{}").hash;

    assert_int_equal(resolved("{'comment': 'x', 'self-optimizing.group': 'g'}").hash, usual);
    assert_int_not_equal(resolved("{'write.target-file-size-bytes': '4096'}").hash, usual);
    assert_int_not_equal(resolved("{'self-optimizing.filter': 'a = 1'}").hash, usual);
    assert_int_not_equal(
        resolved("{'self-optimizing.fragment-ratio': '12', 'self-optimizing.minor.trigger.file-count': '8'}")
            .hash,
        usual);
}

TEST(an_operators_setting_is_checked_by_name_and_value)
{
    assert_ok(settings_check("self-optimizing.target-size", "1.5 GiB", &test_error));
    assert_fails(settings_check("self-optimizing.target-size", NULL, &test_error), STATUS_INVALID,
                 "single value");
    assert_fails(settings_check("self-optimizing.target-sise", "1GB", &test_error), STATUS_INVALID,
                 "self-optimizing.target-size");
}

TEST(amoros_other_properties_are_listed_as_ignored)
{
    struct json *out = json_new_object(&test_arena);

    settings_describe(
        &no_layers,
        json_of("{'self-optimizing.quota': '1', 'self-optimizing.enabled': 'true', 'owner': 'me', "
                "'data-expire.enabled': 'true'}"),
        out);
    assert_json_equal(json_get(out, "ignored"), "['self-optimizing.quota','data-expire.enabled']");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_defaults),
        CASE(each_layer_beats_those_before_it),
        CASE(a_bare_number_is_milliseconds_in_amoros_properties_only),
        CASE(edge_values_stay_usable),
        CASE(a_bad_value_is_named_and_leaves_the_rest_filled_in),
        CASE(the_hash_follows_the_settings_and_nothing_else),
        CASE(an_operators_setting_is_checked_by_name_and_value),
        CASE(amoros_other_properties_are_listed_as_ignored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
