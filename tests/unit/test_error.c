#include "support/check.h"

#include "base/budget.h"
#include "base/database.h"
#include "base/files.h"
#include "base/reservation.h"

static enum status read_one_byte(const char *path, struct error *err)
{
    struct bytes content;

    TRY_IN(files_read(&test_arena, path, 1, &content, err), "reading");
    return STATUS_OK;
}

TEST(context_keeps_the_cause_and_a_new_error_clears_it)
{
    write_file(scratch_path("two"), BYTES("ab"));
    assert_fails(read_one_byte(scratch_path("two"), &test_error), STATUS_UNSUPPORTED, "reading: ");
    test_error.denied = true;
    assert_fails(error_recast(&test_error, STATUS_CORRUPT, "loading"), STATUS_CORRUPT, "loading: reading: ");
    assert_int_equal(test_error.cause, CAUSE_TOO_LARGE);
    assert_true(test_error.denied);

    error_set(&test_error, STATUS_INVALID, "%s", test_error.message);
    assert_int_equal(test_error.cause, CAUSE_NONE);
    assert_false(test_error.denied);
}

TEST(words_in_a_message_make_no_cause)
{
    struct reservation reservation = {0};
    struct error quoting;

    assert_fails(reservation_grow(&reservation, budget_limit(), &test_error), STATUS_UNAVAILABLE,
                 "memory-limit");
    assert_true(reservation_was_refused(&test_error));
    error_set(&quoting, STATUS_NOT_FOUND, "no table is named \"%s\"", test_error.message);
    assert_false(reservation_was_refused(&quoting));
}

TEST(a_locked_database_is_told_from_other_failures)
{
    struct database *holder, *other;

    write_file(scratch_path("a.db"), BYTES(""));
    assert_ok(database_open(scratch_path("a.db"), true, &holder, &test_error));
    assert_ok(database_open(scratch_path("a.db"), true, &other, &test_error));
    assert_ok(database_script(other, "PRAGMA busy_timeout = 0", &test_error));
    assert_fails(database_script(other, "SELECT * FROM \"database is locked\"", &test_error),
                 STATUS_UNAVAILABLE, "database is locked");
    assert_int_equal(test_error.cause, CAUSE_NONE);

    assert_ok(database_script(holder, "BEGIN IMMEDIATE", &test_error));
    assert_fails(database_script(other, "BEGIN IMMEDIATE", &test_error), STATUS_UNAVAILABLE, "locked");
    assert_int_equal(test_error.cause, CAUSE_DATABASE_LOCKED);
    database_close(other);
    database_close(holder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(context_keeps_the_cause_and_a_new_error_clears_it),
        CASE(words_in_a_message_make_no_cause),
        CASE(a_locked_database_is_told_from_other_failures),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
