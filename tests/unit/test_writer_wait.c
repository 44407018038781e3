/* When automatic jobs wait for other writers, on histories of any length in time. */
#include "base/clock.h"
#include "evaluator/writer_wait.h"
#include "support/tables.h"

#define START_MS (1000 * DAY_MS)

#define APPEND "'operation':'append'"
#define INSERT APPEND ",'spark.app.id':'a'"
#define MERGE "'operation':'overwrite','deleted-data-files':'1'"
#define DELETE "'operation':'delete','added-dvs':'1'"
#define UPSERT "'operation':'overwrite','added-equality-delete-files':'1','added-position-delete-files':'1'"
#define FLUSH APPEND ",'sinter.job-id':'j'"
#define STREAMED APPEND ",'flink.job-id':'f'"
#define COMPACTION "'operation':'replace','sinter.job-id':'j'"

/* A table that always has a pending partition. */
static struct {
    const char *properties;
    struct buffer *snapshots;
    const char *other_snapshots, *refs;
    int count;
    int64_t now_ms;
    bool paused;
    int64_t small_files;
    struct evaluation evaluation;
    struct writer_wait wait;
} model;

static void begin(const char *properties)
{
    memset(&model, 0, sizeof model);
    model.properties = properties;
    model.other_snapshots = model.refs = "";
    model.snapshots = buffer_in(&test_arena);
    model.now_ms = START_MS;
}

static void commit(int64_t after_ms, const char *summary)
{
    model.now_ms += after_ms;
    model.count++;
    buffer_printf(model.snapshots,
                  "%s{'snapshot-id':%d,'parent-snapshot-id':%d,'sequence-number':%d,'timestamp-ms':%lld,"
                  "'summary':{%s}}",
                  model.snapshots->size > 0 ? "," : "", model.count, model.count > 1 ? model.count - 1 : -1,
                  model.count, (long long)model.now_ms, summary);
}

static void commit_to_branch(void)
{
    model.other_snapshots = arena_printf(&test_arena,
                                         ",{'snapshot-id':9999,'parent-snapshot-id':%d,'sequence-number':%d,'"
                                         "timestamp-ms':%lld,'summary':{%s}}",
                                         model.count, model.count + 1, (long long)model.now_ms, APPEND);
    model.refs = "'audit':{'type':'branch','snapshot-id':9999}";
}

/* Lets that time pass, and refreshes. */
static enum writer_wait_kind wait_after(int64_t elapsed_ms)
{
    const char *changes = arena_printf(
        &test_arena,
        "{'last-sequence-number':%d,'current-snapshot-id':%d,'properties':{%s},'snapshots':[%s%s],"
        "'refs':{%s}}",
        model.count + 1, model.count, model.properties, buffer_text(model.snapshots), model.other_snapshots,
        model.refs);
    const struct table *table =
        table_of(metadata_with(metadata_of(2, "{'id':1,'name':'x','type':'int'}", ""), changes));
    struct configured_table configured = configured_table_of(&test_arena, table, &(struct setting_layers){0});
    struct evaluation next = {.snapshot_id = model.count,
                              .settings_hash = configured.settings.hash,
                              .max_undersized_files = model.small_files,
                              .pending_count = 1,
                              .pending = BYTES("\1\0\0\0p")};

    model.now_ms += elapsed_ms;
    model.wait = writer_wait_assess(&test_arena, &configured, &model.evaluation, &next, &model.wait,
                                    model.paused, model.now_ms);
    model.evaluation = next;
    if (model.wait.kind == WAIT_SUSPENDED)
        return model.wait.kind;
    assert_int_equal(
        writer_wait_judge(&test_arena, &configured, WORK_COMPACTION, model.wait.memory, model.now_ms).kind,
        model.wait.kind);
    assert_true(model.wait.kind == WAIT_NONE || model.wait.until_ms > model.now_ms);
    return model.wait.kind;
}

static void assert_waits_for(int64_t duration_ms)
{
    assert_int_equal(wait_after(0), WAIT_STATEMENTS);
    assert_int_equal(model.wait.until_ms - model.now_ms, duration_ms);
    assert_int_equal(wait_after(duration_ms), WAIT_NONE);
}

TEST(only_commits_that_a_rewrite_can_fail_start_a_wait)
{
    const char *const harmless[] = {APPEND,    UPSERT, FLUSH, STREAMED, DELETE ",'flink.job-id':'f'",
                                    COMPACTION};
    const char *const statements[] = {MERGE, DELETE, UPSERT ",'deleted-data-files':'1'"};

    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        begin("");
        commit(0, harmless[i]);
        assert_int_equal(wait_after(0), WAIT_NONE);
    }
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        begin("");
        commit(0, statements[i]);
        assert_waits_for(2 * MINUTE_MS);
    }
}

TEST(the_quiet_period_grows_with_slow_statements_unless_it_is_set)
{
    const char *const settings[] = {"", "'sinter.compaction.quiet-period':'30s'"};
    const int64_t waits_ms[] = {30 * MINUTE_MS, 30 * SECOND_MS};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        begin(settings[i]);
        commit(0, APPEND);
        commit(10 * MINUTE_MS, MERGE);
        assert_waits_for(waits_ms[i]);
    }
    begin("'sinter.compaction.quiet-period':'0s'");
    commit(0, MERGE);
    assert_int_equal(wait_after(0), WAIT_NONE);
}

TEST(appends_may_lead_up_to_a_statement_until_they_prove_a_stream)
{
    begin("");
    commit(0, MERGE);
    commit(DAY_MS, FLUSH);
    commit(0, STREAMED);
    assert_int_equal(wait_after(0), WAIT_NONE);
    for (int i = 0; i < 99; i++)
        commit(SECOND_MS, APPEND);
    assert_waits_for(2 * MINUTE_MS);
    commit(SECOND_MS, APPEND);
    assert_int_equal(wait_after(0), WAIT_NONE);

    begin("");
    commit(0, MERGE);
    commit(8 * DAY_MS, APPEND);
    assert_int_equal(wait_after(0), WAIT_NONE);
}

TEST(a_new_table_is_given_time_for_its_first_statement)
{
    begin("");
    commit(0, INSERT);
    assert_waits_for(30 * SECOND_MS);
    for (int i = 0; i < 99; i++)
        commit(SECOND_MS, INSERT);
    assert_int_equal(wait_after(0), WAIT_NONE);

    begin("'write.merge.mode':'merge-on-read'");
    commit(0, APPEND);
    assert_waits_for(2 * MINUTE_MS);
    commit(0, APPEND);
    commit(0, UPSERT);
    assert_int_equal(wait_after(0), WAIT_NONE);
}

TEST(an_old_table_is_given_time_for_its_first_statement_too)
{
    for (int expired = 0; expired < 2; expired++) {
        begin("'write.merge.mode':'copy-on-write'");
        commit(0, APPEND);
        if (expired) {
            model.snapshots = buffer_in(&test_arena);
            model.count = 5;
        }
        commit(8 * DAY_MS, APPEND);
        assert_waits_for(2 * MINUTE_MS);
    }
}

TEST(inserts_that_never_rest_are_not_waited_for_long)
{
    begin("");
    do {
        assert_true(model.now_ms < START_MS + 5 * MINUTE_MS);
        commit(20 * SECOND_MS, INSERT);
    } while (wait_after(0) != WAIT_NONE);
}

TEST(a_reported_statement_is_waited_for_until_it_commits_or_for_an_hour)
{
    for (int commits = 0; commits < 2; commits++) {
        begin("");
        commit(0, APPEND);
        model.wait.memory.statement_began_ms = model.now_ms;
        assert_int_equal(wait_after(0), WAIT_STATEMENTS);
        commit(40 * MINUTE_MS, commits ? MERGE : APPEND);
        assert_waits_for(commits ? 2 * MINUTE_MS : 20 * MINUTE_MS);
    }
}

TEST(the_safe_time_is_just_after_a_periodic_statement)
{
    static const struct {
        int64_t interval_ms, safe_for_ms, kept_for_ms;
    } cases[] = {{HOUR_MS, 16 * MINUTE_MS + 30 * SECOND_MS, 58 * MINUTE_MS + 30 * SECOND_MS},
                 {DAY_MS, 21 * HOUR_MS, 4 * HOUR_MS}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin("");
        commit(0, MERGE);
        commit(cases[i].interval_ms, MERGE);
        commit(cases[i].safe_for_ms - 1, STREAMED);
        assert_int_equal(wait_after(0), WAIT_NONE);
        commit(1, STREAMED);
        assert_waits_for(cases[i].kept_for_ms);
    }
}

TEST(appends_that_never_stop_do_not_hide_that_safe_time)
{
    begin("");
    for (int minute = 0; minute < 5 * 60; minute++) {
        commit(MINUTE_MS, minute % 60 == 0 ? MERGE : APPEND);
        if (minute < 2 * 60)
            continue;
        bool is_safe = minute % 60 >= 2 && minute % 60 <= 16;

        assert_int_equal(wait_after(0), is_safe ? WAIT_NONE : WAIT_STATEMENTS);
    }
}

TEST(statements_that_follow_one_another_have_no_safe_time)
{
    begin("");
    for (int i = 0; i < 4; i++)
        commit(10 * MINUTE_MS, MERGE);
    assert_int_equal(wait_after(3 * MINUTE_MS), WAIT_STATEMENTS);
}

/* The insert that follows the DELETE cannot fail. Returns the commit after which a job
 * may start, or NULL. */
static const char *play_round(void)
{
    static const char *const round[] = {APPEND, MERGE, DELETE};

    for (size_t i = 0; i < COUNT_OF(round); i++) {
        commit(20 * SECOND_MS, round[i]);
        if (wait_after(0) == WAIT_NONE)
            return round[i];
    }
    return NULL;
}

TEST(a_writer_that_never_rests_is_overtaken_at_its_safest_commit_within_max_deferral)
{
    begin("'sinter.compaction.max-deferral':'20min'");
    commit(0, DELETE);
    for (int compactions = 0; compactions < 2; compactions++) {
        int64_t began_ms = model.now_ms;
        const char *released_after;

        while (!(released_after = play_round()))
            assert_true(model.now_ms < began_ms + 20 * MINUTE_MS);
        assert_string_equal(released_after, DELETE);
        assert_in_range(model.now_ms - began_ms, 15 * MINUTE_MS, 17 * MINUTE_MS);
        assert_int_equal(wait_after(19 * SECOND_MS), WAIT_SAFEST_MOMENT);
        commit(0, COMPACTION);
    }
}

TEST(the_last_insert_before_a_statement_is_no_safe_moment)
{
    begin("'sinter.compaction.max-deferral':'20min'");
    for (int step = 0; model.now_ms < START_MS + 18 * MINUTE_MS; step = (step + 1) % 8) {
        commit(10 * SECOND_MS, step < 6 ? APPEND : MERGE);
        if (model.now_ms < START_MS + MINUTE_MS + 10 * SECOND_MS)
            continue;
        enum writer_wait_kind kind = wait_after(0);

        if (model.now_ms > START_MS + 16 * MINUTE_MS + 10 * SECOND_MS)
            assert_int_equal(kind, step < 3 || step == 7 ? WAIT_NONE : WAIT_SAFEST_MOMENT);
    }
}

TEST(any_commit_will_do_if_the_safest_step_does_not_come_again)
{
    begin("'sinter.compaction.max-deferral':'20min'");
    commit(0, APPEND);
    commit(30 * SECOND_MS, APPEND);
    do {
        assert_true(model.now_ms < START_MS + 19 * MINUTE_MS);
        commit(20 * SECOND_MS, DELETE);
    } while (wait_after(0) != WAIT_NONE);
    assert_true(model.now_ms > START_MS + 17 * MINUTE_MS);
}

TEST(max_deferral_ends_the_search_for_a_moment)
{
    begin("'sinter.compaction.max-deferral':'100s'");
    commit(0, APPEND);
    commit(SECOND_MS, MERGE);
    assert_int_equal(wait_after(0), WAIT_STATEMENTS);
    assert_int_equal(wait_after(99 * SECOND_MS), WAIT_SAFEST_MOMENT);
    assert_int_equal(wait_after(SECOND_MS), WAIT_NONE);
}

TEST(a_backlog_beyond_one_job_is_not_deferred_again)
{
    for (int beyond = 0; beyond < 2; beyond++) {
        begin("'sinter.compaction.max-deferral':'1min'");
        model.small_files = 10000 + beyond;
        commit(0, MERGE);
        assert_waits_for(45 * SECOND_MS);
        commit(20 * SECOND_MS, COMPACTION);
        assert_int_equal(wait_after(0), beyond ? WAIT_NONE : WAIT_STATEMENTS);
    }
}

TEST(time_in_which_no_job_could_run_does_not_count)
{
    begin("'sinter.compaction.max-deferral':'20min','sinter.compaction.quiet-period':'1d'");
    commit(0, MERGE);
    for (int night = 0; night < 2; night++) {
        assert_int_equal(wait_after(0), WAIT_STATEMENTS);
        model.paused = true;
        assert_int_equal(wait_after(4 * MINUTE_MS), WAIT_SUSPENDED);
        commit(7 * HOUR_MS, MERGE);
        assert_int_equal(wait_after(0), WAIT_SUSPENDED);
        model.paused = false;
        model.now_ms += HOUR_MS;
    }
    assert_int_equal(wait_after(0), WAIT_STATEMENTS);
    assert_int_equal(model.wait.until_ms - model.now_ms, 7 * MINUTE_MS);
    assert_int_equal(wait_after(7 * MINUTE_MS), WAIT_SAFEST_MOMENT);
}

TEST(nor_does_time_in_which_sinter_was_down)
{
    begin("");
    commit(0, MERGE);
    assert_int_equal(wait_after(0), WAIT_STATEMENTS);
    commit(7 * HOUR_MS, MERGE);
    assert_waits_for(2 * MINUTE_MS);
}

TEST(a_quiet_spell_does_not_start_max_deferral_anew)
{
    begin("");
    commit(0, MERGE);
    assert_waits_for(2 * MINUTE_MS);
    commit(7 * HOUR_MS, MERGE);
    assert_int_equal(wait_after(0), WAIT_NONE);
}

TEST(a_branch_has_its_own_wait_after_statements_have_used_up_max_deferral)
{
    begin("'sinter.compaction.quiet-period':'1d'");
    commit(0, MERGE);
    assert_waits_for(5 * HOUR_MS + 30 * MINUTE_MS);
    model.now_ms += 30 * MINUTE_MS;
    for (int hour = 0; hour < 3; hour++) {
        commit_to_branch();
        assert_int_equal(wait_after(0), WAIT_BRANCH);
        model.now_ms += HOUR_MS;
    }
    assert_int_equal(wait_after(0), WAIT_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(only_commits_that_a_rewrite_can_fail_start_a_wait),
        CASE(the_quiet_period_grows_with_slow_statements_unless_it_is_set),
        CASE(appends_may_lead_up_to_a_statement_until_they_prove_a_stream),
        CASE(a_new_table_is_given_time_for_its_first_statement),
        CASE(an_old_table_is_given_time_for_its_first_statement_too),
        CASE(inserts_that_never_rest_are_not_waited_for_long),
        CASE(a_reported_statement_is_waited_for_until_it_commits_or_for_an_hour),
        CASE(the_safe_time_is_just_after_a_periodic_statement),
        CASE(appends_that_never_stop_do_not_hide_that_safe_time),
        CASE(statements_that_follow_one_another_have_no_safe_time),
        CASE(a_writer_that_never_rests_is_overtaken_at_its_safest_commit_within_max_deferral),
        CASE(the_last_insert_before_a_statement_is_no_safe_moment),
        CASE(any_commit_will_do_if_the_safest_step_does_not_come_again),
        CASE(max_deferral_ends_the_search_for_a_moment),
        CASE(a_backlog_beyond_one_job_is_not_deferred_again),
        CASE(time_in_which_no_job_could_run_does_not_count),
        CASE(nor_does_time_in_which_sinter_was_down),
        CASE(a_quiet_spell_does_not_start_max_deferral_anew),
        CASE(a_branch_has_its_own_wait_after_statements_have_used_up_max_deferral),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
