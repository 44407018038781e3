/* Which of a partition's files merge and when, and what that costs over a long run of commits. */
#include "base/clock.h"
#include "evaluator/tiers.h"
#include "support/check.h"

#include <math.h>

#define START_MS (1000 * DAY_MS)

enum {
    MAX_FILES = 1000
};

/* A partition's undersized files, under a simulated clock. */
static struct model {
    struct settings settings;
    struct small_file files[MAX_FILES];
    size_t count;
    int64_t now_ms;
    int64_t last_commit_ms;
    int64_t rewritten_bytes;
} model;

static void begin(const char *properties)
{
    model = (struct model){.now_ms = START_MS};
    assert_ok(
        settings_resolve(&(struct setting_layers){0}, json_of(properties), &model.settings, &test_error));
}

static void add_file(int64_t size_bytes)
{
    assert_true(model.count < MAX_FILES);
    if (size_bytes < settings_min_bytes(&model.settings))
        model.files[model.count++] = (struct small_file){size_bytes, model.now_ms, 0};
}

static void commit(size_t count, int64_t size_bytes)
{
    while (count-- > 0)
        add_file(size_bytes);
    model.last_commit_ms = model.now_ms;
}

static struct choice choose(void)
{
    struct partition_files partition = {
        .files = model.files, .count = model.count, .last_commit_ms = model.last_commit_ms};

    for (size_t i = 0; i < model.count; i++)
        partition.squared_error +=
            pow((double)(settings_min_bytes(&model.settings) - model.files[i].size_bytes), 2);
    return tiers_choose(&model.settings, &partition, model.now_ms);
}

/* Merges while a trigger is met. Every merge must lower the count, so this ends. */
static void settle(void)
{
    for (struct choice choice; reason_triggers((choice = choose()).reason);) {
        size_t before = model.count;

        assert_in_range(choice.count, 2, before);
        model.count -= choice.count;
        memmove(model.files, model.files + choice.count, model.count * sizeof *model.files);
        if (choice.bytes % model.settings.target_bytes > 0)
            add_file(choice.bytes % model.settings.target_bytes);
        model.rewritten_bytes += choice.bytes;
        assert_true(model.count < before);
    }
}

#define assert_choice(wanted_reason, wanted_count)                                                           \
    do {                                                                                                     \
        assert_string_equal(reason_code(choose().reason), reason_code(wanted_reason));                       \
        assert_int_equal(choose().count, wanted_count);                                                      \
    } while (0)

TEST(an_empty_partition_has_nothing_due)
{
    begin("{}");
    assert_choice(REASON_BELOW_FILE_COUNT, 0);
    assert_int_equal(choose().due_ms, NEVER);
}

TEST(a_full_tier_takes_smaller_files_along_and_leaves_larger_ones)
{
    begin("{}");
    commit(3, 10 * KIB);
    commit(11, MIB);
    commit(2, 15 * MIB);
    assert_choice(REASON_BELOW_FILE_COUNT, 0);
    assert_int_equal(choose().fullest_tier, 11);
    commit(1, MIB);
    assert_choice(REASON_FILE_COUNT, 15);
    assert_int_equal(choose().bytes, 30 * KIB + 12 * MIB);
}

TEST(a_tier_has_no_fixed_borders)
{
    for (int64_t size = 5 * KIB; size < 4 * MIB; size += size / 3) {
        begin("{}");
        commit(6, size);
        commit(6, 2 * size);
        assert_choice(REASON_FILE_COUNT, 12);
    }
}

TEST(undersized_files_merge_once_they_fill_a_target)
{
    begin("{}");
    commit(2, 63 * MIB);
    assert_choice(REASON_BELOW_FILE_COUNT, 0);
    commit(1, 2 * MIB);
    assert_choice(REASON_UNDERSIZED, 3);
}

TEST(the_interval_merges_only_files_that_balance)
{
    begin("{}");
    commit(1, 10 * MIB);
    commit(1, MIB);
    assert_int_equal(choose().due_ms, NEVER);
    model.now_ms += MINUTE_MS;
    commit(1, MIB);
    assert_int_equal(choose().due_ms, START_MS + HOUR_MS);
    model.now_ms = START_MS + HOUR_MS - 1;
    assert_choice(REASON_BELOW_FILE_COUNT, 0);
    model.now_ms++;
    assert_choice(REASON_INTERVAL, 2);
}

TEST(the_tolerance_holds_back_all_but_a_full_rewrite)
{
    begin("{'self-optimizing.evaluation.file-size.mse-tolerance': '10MB', "
          "'self-optimizing.full.trigger.interval': '1d'}");
    commit(2, 90 * MIB);
    assert_choice(REASON_WITHIN_TOLERANCE, 2);
    model.now_ms += DAY_MS;
    assert_choice(REASON_FULL_INTERVAL, 2);
}

TEST(a_busy_partition_waits_no_longer_than_max_deferral_from_its_trigger)
{
    begin("{'sinter.compaction.quiet-period': '10min', 'sinter.compaction.max-deferral': '30min'}");
    commit(11, MIB);
    model.now_ms += 5 * MINUTE_MS;
    for (; model.now_ms < START_MS + 35 * MINUTE_MS; model.now_ms += 5 * MINUTE_MS) {
        commit(1, MIB);
        assert_choice(REASON_QUIET_PERIOD, model.count);
        assert_int_equal(choose().due_ms, MIN(model.now_ms + 10 * MINUTE_MS, START_MS + 35 * MINUTE_MS));
    }
    commit(1, MIB);
    assert_choice(REASON_FILE_COUNT, model.count);
}

TEST(more_files_for_fewer_bytes_rank_higher)
{
    const struct delete_debt none = {0};

    begin("{}");
    assert_true(tiers_benefit(&model.settings, 12, MIB, &none) >
                tiers_benefit(&model.settings, 12, 2 * MIB, &none));
    assert_true(tiers_benefit(&model.settings, 13, MIB, &none) >
                tiers_benefit(&model.settings, 12, MIB, &none));
}

static void begin_at_random(void)
{
    begin("{}");
    model.settings.target_bytes = MIB << seeded_below(10);
    model.settings.fragment_ratio = 1 + (int64_t)seeded_below(16);
    model.settings.min_target_ratio = 0.25 * (double)(1 + seeded_below(4));
    model.settings.trigger_file_count = 2 + (int64_t)seeded_below(20);
    model.settings.full_interval_ms = seeded_below(4) ? NEVER : 5 * HOUR_MS;
    model.settings.quiet_period_ms = seeded_below(4) ? 0 : 20 * MINUTE_MS;
    model.settings.mse_tolerance_bytes = seeded_below(4) ? 0 : model.settings.target_bytes / 8;
}

TEST(every_merge_lowers_the_count_and_none_comes_before_it_is_due)
{
    for (int round = 0; round < 200; round++) {
        begin_at_random();
        for (int step = 0; step < 100; step++) {
            commit(1 + seeded_below(3),
                   1 + (int64_t)seeded_below((size_t)model.settings.target_bytes >> seeded_below(14)));
            settle();

            struct choice idle = choose();
            model.now_ms += (int64_t)seeded_below(HOUR_MS);
            if (model.now_ms < idle.due_ms)
                assert_false(reason_triggers(choose().reason));
            settle();
        }
    }
}

/* Bytes rewritten for each byte committed, with sizes from `min_bytes` up to `spread` times that. */
static double amplification(int commits, int64_t min_bytes, int64_t spread, int64_t gap_ms)
{
    int64_t committed_bytes = 0;

    begin("{}");
    for (int i = 0; i < commits; i++) {
        int64_t size_bytes = min_bytes + (int64_t)seeded_below((size_t)(min_bytes * (spread - 1) + 1));

        commit(1, size_bytes);
        committed_bytes += size_bytes;
        settle();
        model.now_ms += gap_ms;
        settle();
    }
    return (double)model.rewritten_bytes / (double)committed_bytes;
}

TEST(a_byte_is_rewritten_a_logarithmic_number_of_times)
{
    assert_true(amplification(2000, 100 * KIB, 1, SECOND_MS) <= 3.5);
    assert_true(amplification(2000, 100 * KIB, 1, HOUR_MS) <= 12);
    for (int commits = 100; commits <= 10000; commits *= 10) {
        for (int64_t spread = 1; spread <= 100; spread *= 10) {
            assert_true(amplification(commits, 10 * KIB, spread, 0) <= 1 + log2(commits) / 2);
            assert_true(amplification(commits, 10 * KIB, spread, HOUR_MS) <= 1 + log2(commits));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_empty_partition_has_nothing_due),
        CASE(a_full_tier_takes_smaller_files_along_and_leaves_larger_ones),
        CASE(a_tier_has_no_fixed_borders),
        CASE(undersized_files_merge_once_they_fill_a_target),
        CASE(the_interval_merges_only_files_that_balance),
        CASE(the_tolerance_holds_back_all_but_a_full_rewrite),
        CASE(a_busy_partition_waits_no_longer_than_max_deferral_from_its_trigger),
        CASE(more_files_for_fewer_bytes_rank_higher),
        CASE(every_merge_lowers_the_count_and_none_comes_before_it_is_due),
        CASE(a_byte_is_rewritten_a_logarithmic_number_of_times),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
