/* The marks that say how far a table's rows are flushed. */
#include "support/check.h"

#include "base/clock.h"
#include "wal/marks.h"

/* As a flush does, through the property's text. */
static void commit(struct marks *marks, struct mark batch, int64_t now_ms)
{
    struct marks before = *marks;

    marks_advance(marks, &batch);
    assert_ok(marks_parse(marks_text(&test_arena, marks, &before, now_ms), marks, &test_error));
}

TEST(each_epoch_has_its_own_mark)
{
    struct marks marks = {0};

    commit(&marks, (struct mark){1, 10, 100}, 100);
    assert_int_equal(marks_judge(&marks, &(struct mark){1, 10, 100}), FLUSHED);
    assert_int_equal(marks_judge(&marks, &(struct mark){1, 11, 100}), NOT_FLUSHED);
    assert_int_equal(marks_judge(&marks, &(struct mark){2, 5, 100}), NOT_FLUSHED);
}

TEST(a_dropped_mark_never_makes_its_rows_unflushed)
{
    struct marks marks = {0};

    for (int64_t epoch = 1; epoch <= 100; epoch++)
        commit(&marks, (struct mark){(uint64_t)epoch, epoch, epoch}, epoch);
    assert_int_equal(marks.count, MAX_MARKS);
    for (int64_t epoch = 1; epoch <= 100; epoch++)
        assert_int_equal(marks_judge(&marks, &(struct mark){(uint64_t)epoch, epoch, epoch}),
                         epoch > 100 - MAX_MARKS ? FLUSHED : TOO_OLD_TO_TELL);

    commit(&marks, (struct mark){101, 101, 101}, 31 * DAY_MS);
    assert_int_equal(marks.count, 1);
    assert_int_equal(marks_judge(&marks, &(struct mark){100, 100, 100}), TOO_OLD_TO_TELL);
    assert_int_equal(marks_judge(&marks, &(struct mark){101, 101, 101}), FLUSHED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_epoch_has_its_own_mark),
        CASE(a_dropped_mark_never_makes_its_rows_unflushed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
