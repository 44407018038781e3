#include "support/check.h"

#include "base/clock.h"
#include "tables/catalogs.h"
#include "tables/runtime.h"

#include <sched.h>

enum {
    TABLE_COUNT = 2 * TABLES_PER_SLICE + 500
};

static struct table_name name_of(int index)
{
    return (struct table_name){"db", arena_printf(&test_arena, "t%04d", index)};
}

/* It is not started, so nothing refreshes its tables. They are added against the order of their names. */
static struct registry *open_registry(void)
{
    struct registry_config config = {
        .data_dir = scratch_path("."), .discovery_interval_ms = NEVER, .sweep_rate = 1};
    struct database *state;
    struct registry *registry;
    struct arena arena = {0};

    assert_ok(state_open(scratch_path("state.db"), &state, &test_error));
    assert_ok(registry_open(state, &config, &registry, &test_error));
    for (int i = TABLE_COUNT; i-- > 0;)
        assert_non_null(registry_adopt(registry, &arena, EMBEDDED_NAME, name_of(i)));
    arena_release(&arena);
    return registry;
}

static void close_registry(struct registry *registry)
{
    struct database *state = registry->state;

    registry_close(registry);
    database_close(state);
}

TEST(a_scan_goes_on_after_the_table_that_it_would_visit_next_is_dropped)
{
    struct registry *registry = open_registry();
    struct runtime_scan scan;
    int expected = TABLE_COUNT - 1;

    registry_lock(registry);
    runtime_scan_begin(&scan, registry);
    for (struct runtime *runtime; (runtime = runtime_scan_next(&scan)); expected -= 2) {
        assert_string_equal(runtime_name(runtime).table, name_of(expected).table);
        runtime_drop(runtime_lookup(registry, &test_arena, EMBEDDED_NAME, name_of(expected - 1)));
    }
    runtime_scan_end(&scan);
    registry_unlock(registry);
    assert_int_equal(expected, -1);
    close_registry(registry);
}

struct waiter {
    struct registry *registry;
    bool had_lock;
};

static void *take_lock(void *argument)
{
    struct waiter *waiter = argument;

    registry_lock(waiter->registry);
    waiter->had_lock = true;
    registry_unlock(waiter->registry);
    return NULL;
}

TEST(a_waiting_thread_gets_the_lock_after_one_slice_of_a_scan)
{
    struct waiter waiter = {.registry = open_registry()};
    struct runtime_scan scan;

    registry_lock(waiter.registry);
    pthread_t thread = thread_start("waiter", take_lock, &waiter);

    while (waiter.registry->lock_waiters == 0)
        sched_yield();
    runtime_scan_begin(&scan, waiter.registry);
    while (!waiter.had_lock && runtime_scan_next(&scan))
        continue;
    runtime_scan_end(&scan);
    registry_unlock(waiter.registry);
    pthread_join(thread, NULL);
    assert_int_equal(scan.visited, TABLES_PER_SLICE + 1);
    close_registry(waiter.registry);
}

TEST(pages_have_each_matching_table_once_and_in_order)
{
    struct registry *registry = open_registry();
    struct table_query query = {.name = "db.t*0", .limit = 60};
    size_t count;
    int expected = 0;

    do {
        const struct table_report *reports = registry_list(registry, &test_arena, &query, &count);

        for (size_t i = 0; i < count; i++, expected += 10) {
            assert_string_equal(reports[i].name.table, name_of(expected).table);
            query.after = reports[i].position;
        }
    } while (count == query.limit);
    assert_int_equal(expected, TABLE_COUNT);
    assert_int_equal(registry_add_up(registry).by_status[TABLE_IDLE], TABLE_COUNT);
    close_registry(registry);
}

static void *drop_first_half(void *argument)
{
    struct registry *registry = argument;
    struct arena arena = {0};

    for (int i = 0; i < TABLE_COUNT / 2; i++) {
        struct table_name name = {"db", arena_printf(&arena, "t%04d", i)};

        registry_lock(registry);
        runtime_drop(runtime_lookup(registry, &arena, EMBEDDED_NAME, name));
        registry_unlock(registry);
        sched_yield();
    }
    arena_release(&arena);
    return NULL;
}

/* A short page would tell the caller that it is the last. */
TEST(a_page_is_full_although_its_tables_are_dropped_meanwhile)
{
    struct registry *registry = open_registry();
    struct table_query query = {.limit = 20};
    pthread_t thread = thread_start("dropper", drop_first_half, registry);
    bool all_dropped = false;

    while (!all_dropped) {
        size_t count;
        const struct table_report *reports = registry_list(registry, &test_arena, &query, &count);

        assert_int_equal(count, query.limit);
        for (size_t i = 1; i < count; i++)
            assert_true(strcmp(reports[i - 1].name.table, reports[i].name.table) < 0);
        all_dropped = text_equal(reports[0].name.table, name_of(TABLE_COUNT / 2).table);
    }
    pthread_join(thread, NULL);
    close_registry(registry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_scan_goes_on_after_the_table_that_it_would_visit_next_is_dropped),
        CASE(a_waiting_thread_gets_the_lock_after_one_slice_of_a_scan),
        CASE(pages_have_each_matching_table_once_and_in_order),
        CASE(a_page_is_full_although_its_tables_are_dropped_meanwhile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
