#include "support/check.h"

#include "base/backoff.h"

TEST(the_wait_doubles_up_to_the_cap)
{
    static const int64_t waits_ms[] = {100, 200, 400, 701, 701};

    for (size_t retry = 0; retry < COUNT_OF(waits_ms); retry++)
        assert_int_equal(backoff_wait_ms((struct backoff_policy){100, 701, JITTER_NONE}, (int64_t)retry),
                         waits_ms[retry]);
    assert_int_equal(backoff_wait_ms((struct backoff_policy){350, 701, JITTER_NONE}, 1), 700);
    assert_int_equal(backoff_wait_ms((struct backoff_policy){100, 30, JITTER_NONE}, 0), 30);
}

TEST(no_count_overflows)
{
    assert_int_equal(backoff_wait_ms((struct backoff_policy){3, BACKOFF_NO_CAP, JITTER_NONE}, INT64_MAX),
                     BACKOFF_NO_CAP);
    assert_int_equal(backoff_wait_ms((struct backoff_policy){0, 1000, JITTER_NONE}, INT64_MAX), 0);
}

/* The ranges are so narrow that a thousand draws reach both ends. */
static void assert_range(struct backoff_policy policy, int64_t retry, int64_t min_ms, int64_t max_ms)
{
    int64_t shortest_ms = INT64_MAX, longest_ms = 0;

    for (int draw = 0; draw < 1000; draw++) {
        int64_t wait_ms = backoff_wait_ms(policy, retry);

        shortest_ms = MIN(shortest_ms, wait_ms);
        longest_ms = MAX(longest_ms, wait_ms);
    }
    assert_int_equal(shortest_ms, min_ms);
    assert_int_equal(longest_ms, max_ms);
}

TEST(jitter_covers_its_range_and_no_more)
{
    assert_range((struct backoff_policy){2, 100, JITTER_UPPER_HALF}, 2, 4, 8);
    assert_range((struct backoff_policy){2, 100, JITTER_FULL}, 2, 2, 8);
    assert_range((struct backoff_policy){9, 4, JITTER_FULL}, 2, 9, 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_wait_doubles_up_to_the_cap),
        CASE(no_count_overflows),
        CASE(jitter_covers_its_range_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
