#include "support/check.h"

#include "base/calendar.h"
#include "catalog-client/outage.h"

enum {
    ORDERS = 1,
    USERS = 2,
};

static void end(struct outage *outage, struct outage_call *call, enum contact contact)
{
    struct error failure;

    error_set(&failure, STATUS_UNAVAILABLE, "no reply came in time");
    outage_leave(outage, call, contact, &failure);
}

static void call_once(struct outage *outage, enum contact contact)
{
    struct outage_call call;

    assert_ok(outage_enter(outage, &call, ORDERS, &test_error));
    end(outage, &call, contact);
}

TEST(the_last_call_decides_whether_the_catalog_is_down)
{
    struct outage outage = OUTAGE_INIT;

    assert_false(outage_is_on(&outage));
    call_once(&outage, CONTACT_FAILED);
    assert_true(outage_is_on(&outage));
    call_once(&outage, CONTACT_ANSWERED);
    assert_false(outage_is_on(&outage));
}

TEST(after_a_time_out_only_probes_wait)
{
    struct outage outage = OUTAGE_INIT;
    struct outage_call probe, other;

    call_once(&outage, CONTACT_TIMED_OUT);
    assert_ok(outage_enter(&outage, &probe, ORDERS, &test_error));
    probe.start_us += HOUR_US; /* so that it counts as just begun, however slowly the test runs */
    assert_fails(outage_enter(&outage, &other, USERS, &test_error), STATUS_UNAVAILABLE,
                 "no reply came in time");

    /* An old probe holds back only the calls with its own key. */
    probe.start_us -= 2 * HOUR_US;
    assert_fails(outage_enter(&outage, &other, ORDERS, &test_error), STATUS_UNAVAILABLE,
                 "no reply came in time");
    assert_ok(outage_enter(&outage, &other, USERS, &test_error));
    end(&outage, &other, CONTACT_ANSWERED);
    assert_false(outage_is_on(&outage));
}

TEST(one_table_that_hangs_shuts_no_other_out)
{
    struct outage outage = OUTAGE_INIT;
    struct outage_call hanging, first, second;

    assert_ok(outage_enter(&outage, &hanging, USERS, &test_error));
    hanging.start_us -= SECOND_US;
    call_once(&outage, CONTACT_ANSWERED);
    end(&outage, &hanging, CONTACT_TIMED_OUT);

    assert_ok(outage_enter(&outage, &first, ORDERS, &test_error));
    assert_ok(outage_enter(&outage, &second, ORDERS, &test_error));
}

TEST(the_time_out_is_a_bounded_duration)
{
    int64_t timeout_ms;

    assert_ok(outage_read_timeout(json_of("{}"), &timeout_ms, &test_error));
    assert_int_equal(timeout_ms, 30000);
    assert_fails(outage_read_timeout(json_of("{'timeout':'0s'}"), &timeout_ms, &test_error), STATUS_INVALID,
                 "above 0");
    assert_fails(outage_read_timeout(json_of("{'timeout':'61min'}"), &timeout_ms, &test_error),
                 STATUS_INVALID, "at most 1h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_last_call_decides_whether_the_catalog_is_down),
        CASE(after_a_time_out_only_probes_wait),
        CASE(one_table_that_hangs_shuts_no_other_out),
        CASE(the_time_out_is_a_bounded_duration),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
