/* The times of the week at which automatic jobs may start. */
#include "base/clock.h"
#include "support/check.h"
#include "tables/windows.h"

enum day {
    MON,
    TUE,
    WED,
    THU,
    FRI,
    SAT,
    SUN,
    WEEK
};

/* In the week of Monday, 2 March 2026. */
static int64_t at(int64_t day, int64_t hours, int64_t minutes)
{
    return INT64_C(1772409600000) + day * DAY_MS + hours * HOUR_MS + minutes * MINUTE_MS;
}

static int64_t next_open(const char *text, int64_t now_ms)
{
    struct windows windows = {0};

    assert_ok(windows_add(&windows, text, &test_error));
    return windows_next_open_ms(&windows, now_ms);
}

TEST(no_window_is_always_open)
{
    assert_int_equal(windows_next_open_ms(&(struct windows){0}, at(WED, 3, 0)), at(WED, 3, 0));
}

TEST(a_window_has_its_start_and_not_its_end)
{
    assert_int_equal(next_open("01:30-05:00", at(TUE, 1, 30) - 1), at(TUE, 1, 30));
    assert_int_equal(next_open("01:30-05:00", at(TUE, 1, 30)), at(TUE, 1, 30));
    assert_int_equal(next_open("01:30-05:00", at(TUE, 5, 0) - 1), at(TUE, 5, 0) - 1);
    assert_int_equal(next_open("01:30-05:00", at(TUE, 5, 0)), at(WED, 1, 30));
}

TEST(a_window_over_midnight_belongs_to_the_day_that_it_opens)
{
    assert_int_equal(next_open("Fri 22:00-06:00", at(FRI, 3, 0)), at(FRI, 22, 0));
    assert_int_equal(next_open("Fri 22:00-06:00", at(SAT, 3, 0)), at(SAT, 3, 0));
    assert_int_equal(next_open("Fri 22:00-06:00", at(SAT, 6, 0)), at(WEEK + FRI, 22, 0));
}

TEST(days_come_as_lists_and_ranges)
{
    assert_int_equal(next_open("Sat,Sun 00:00-24:00", at(MON, 0, 0)), at(SAT, 0, 0));
    assert_int_equal(next_open("Sat,Sun 00:00-24:00", at(SUN, 23, 59)), at(SUN, 23, 59));
    assert_int_equal(next_open("mon-FRI 01:00-05:00", at(FRI, 5, 0)), at(WEEK + MON, 1, 0));
    assert_int_equal(next_open("Sat-Mon,Wed 01:00-02:00", at(MON, 0, 0)), at(MON, 1, 0));
    assert_int_equal(next_open("Sat-Mon,Wed 01:00-02:00", at(MON, 2, 0)), at(WED, 1, 0));
    assert_int_equal(next_open("Sat-Mon,Wed 01:00-02:00", at(WED, 2, 0)), at(SAT, 1, 0));
    assert_int_equal(next_open("Mon 01:00-02:00", at(MON, 2, 0)), at(WEEK + MON, 1, 0));
}

TEST(the_nearest_of_several_windows_counts)
{
    struct windows windows = {0};

    assert_ok(windows_add(&windows, "Thu 10:00-11:00", &test_error));
    assert_ok(windows_add(&windows, "Tue 10:00-11:00", &test_error));
    assert_int_equal(windows_next_open_ms(&windows, at(MON, 0, 0)), at(TUE, 10, 0));
    assert_int_equal(windows_next_open_ms(&windows, at(TUE, 11, 0)), at(THU, 10, 0));
    assert_int_equal(windows_next_open_ms(&windows, at(THU, 10, 5)), at(THU, 10, 5));
}

TEST(what_is_no_window_is_refused)
{
    static const char *const texts[] = {
        "",
        "Mon",
        "Mon ",
        "Monday 01:00-02:00",
        "Mon- 01:00-02:00",
        "Mon, 01:00-02:00",
        "1:00-2:00",
        "01:00",
        "01:00-",
        "01:00-01:00",
        "01:60-03:00",
        "01:00-24:01",
        "24:00-01:00",
        "25:00-01:00",
        "01:00-02:00 ",
    };
    struct windows windows = {0};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_fails(windows_add(&windows, texts[i], &test_error), STATUS_INVALID, "is not a window");
    assert_int_equal(windows.count, 0);
    for (size_t i = 0; i < MAX_WINDOWS; i++)
        assert_ok(windows_add(&windows, "01:00-02:00", &test_error));
    assert_fails(windows_add(&windows, "01:00-02:00", &test_error), STATUS_INVALID, "at most");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(no_window_is_always_open),
        CASE(a_window_has_its_start_and_not_its_end),
        CASE(a_window_over_midnight_belongs_to_the_day_that_it_opens),
        CASE(days_come_as_lists_and_ranges),
        CASE(the_nearest_of_several_windows_counts),
        CASE(what_is_no_window_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
