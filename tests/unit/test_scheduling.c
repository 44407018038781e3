/* Timers, the pool, rates, the memory budget, cancellation and fault points. */
#include "base/budget.h"
#include "base/clock.h"
#include "base/fault.h"
#include "base/pool.h"
#include "base/rate.h"
#include "base/timers.h"
#include "support/check.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

TEST(timers_agree_with_a_plain_array)
{
    struct timer items[100] = {0};
    int64_t due[COUNT_OF(items)];
    struct timers timers = {0};

    for (size_t i = 0; i < COUNT_OF(due); i++)
        due[i] = NEVER;
    for (int round = 0; round < 20000; round++) {
        size_t chosen = seeded_below(COUNT_OF(items));
        int64_t earliest = NEVER, now_ms = (int64_t)seeded_below(200);

        due[chosen] = seeded_below(8) ? (int64_t)seeded_below(1000) : NEVER;
        timers_set(&timers, &items[chosen], due[chosen]);
        for (size_t i = 0; i < COUNT_OF(due); i++)
            earliest = MIN(earliest, due[i]);
        assert_int_equal(timers_next_ms(&timers), earliest);

        struct timer *taken = timers_take_due(&timers, now_ms);
        assert_int_equal(taken != NULL, earliest <= now_ms);
        if (taken) {
            assert_int_equal(due[taken - items], earliest);
            due[taken - items] = NEVER;
        }
    }
    timers_free(&timers);
}

struct probe {
    struct task task;
    bool blocks;
    int turn; /* from 1, in the order in which tasks start */
};

static _Atomic int turns;
static sem_t started, released;

static void run_probe(struct task *task)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);

    probe->turn = ++turns;
    sem_post(&started);
    if (probe->blocks)
        sem_wait(&released);
}

static struct pool *new_pool(size_t max_threads)
{
    turns = 0;
    sem_init(&started, 0, 0);
    sem_init(&released, 0, 0);
    return pool_create("test", max_threads);
}

static struct probe *submit(struct pool *pool, enum urgency urgency, bool blocks)
{
    struct probe *probe = ARENA_NEW(&test_arena, struct probe);

    *probe = (struct probe){.task.run = run_probe, .blocks = blocks};
    pool_submit(pool, &probe->task, urgency);
    return probe;
}

TEST(a_pool_runs_every_task_before_it_ends)
{
    struct pool *pool = new_pool(4);

    for (int i = 0; i < 2000; i++)
        submit(pool, seeded_below(2) ? URGENT : BACKGROUND, false);
    pool_destroy(pool);
    assert_int_equal(turns, 2000);
}

TEST(urgent_tasks_go_first_but_starve_none)
{
    struct pool *pool = new_pool(1);

    submit(pool, URGENT, true);
    sem_wait(&started);
    struct probe *waiting = submit(pool, BACKGROUND, false);
    struct probe *promoted = submit(pool, BACKGROUND, false);
    pool_promote(pool, &promoted->task);
    for (int i = 0; i < 100; i++)
        submit(pool, URGENT, false);
    assert_int_equal(pool_backlog(pool, URGENT), 101);
    sem_post(&released);
    pool_destroy(pool);
    assert_int_equal(promoted->turn, 2);
    assert_in_range(waiting->turn, 3, 20);
}

TEST(background_tasks_leave_a_thread_free)
{
    struct pool *pool = new_pool(2);

    submit(pool, BACKGROUND, true);
    sem_wait(&started);
    struct probe *second = submit(pool, BACKGROUND, false);
    struct probe *urgent = submit(pool, URGENT, false);
    sem_wait(&started);
    assert_int_equal(pool_backlog(pool, BACKGROUND), 1);
    sem_post(&released);
    pool_destroy(pool);
    assert_int_equal(urgent->turn, 2);
    assert_int_equal(second->turn, 3);
}

TEST(a_rate_allows_its_burst_and_then_its_pace)
{
    struct rate rate = {.per_second = 10, .burst = 5};
    int granted = 0;

    for (int64_t now_ms = 0; now_ms <= 10050; now_ms += rate_wait_ms(&rate, now_ms)) {
        assert_int_equal(rate_wait_ms(&rate, now_ms), 0);
        assert_int_equal(now_ms == 0, granted < 5);
        rate_spend(&rate);
        granted++;
    }
    assert_int_equal(granted, 105);
    assert_in_range(rate_wait_ms(&rate, 0), 1, 101); /* a clock that steps back earns nothing */
}

static void *release_jobs(void *argument)
{
    budget_release(BUDGET_JOBS, 1200);
    return argument;
}

TEST(each_use_has_its_own_share_of_memory)
{
    struct cancel cancel = CANCEL_INIT;

    budget_set_limit(2400);
    assert_true(budget_try_reserve(BUDGET_JOBS, 1200));
    assert_false(budget_try_reserve(BUDGET_JOBS, 1));
    assert_true(budget_try_reserve(BUDGET_CACHE, 200));
    assert_true(budget_try_reserve(BUDGET_QUERIES, 600));
    assert_false(budget_try_reserve(BUDGET_FLUSHES, 1));
    assert_fails(budget_reserve(BUDGET_JOBS, 1201, NULL, &test_error), STATUS_OVERLOADED, "memory-limit");
    cancel_request(&cancel);
    assert_fails(budget_reserve(BUDGET_JOBS, 1, &cancel, &test_error), STATUS_CANCELLED, "cancelled");

    pthread_t thread = thread_start("test", release_jobs, NULL);
    assert_ok(budget_reserve(BUDGET_JOBS, 7, NULL, &test_error));
    pthread_join(thread, NULL);
    assert_int_equal(budget_reserved(BUDGET_JOBS), 7);
}

static void *reserve_all_for_jobs(void *status)
{
    struct error err;

    *(enum status *)status = budget_reserve(BUDGET_JOBS, budget_share(BUDGET_JOBS), NULL, &err);
    return NULL;
}

TEST(a_small_reservation_does_not_pass_a_large_one_that_waits)
{
    struct cancel cancel = CANCEL_INIT;
    enum status status = STATUS_UNAVAILABLE;

    budget_set_limit(2400);
    for (enum budget_use use = 0; use < BUDGET_USE_COUNT; use++)
        budget_release(use, budget_reserved(use));
    cancel_request(&cancel);
    assert_ok(budget_reserve(BUDGET_JOBS, 1, NULL, &test_error));

    pthread_t thread = thread_start("test", reserve_all_for_jobs, &status);
    for (; budget_reserve(BUDGET_JOBS, 1, &cancel, &test_error) == STATUS_OK; usleep(1000))
        budget_release(BUDGET_JOBS, 1);
    budget_release(BUDGET_JOBS, 1);
    pthread_join(thread, NULL);
    assert_int_equal(status, STATUS_OK);
    budget_release(BUDGET_JOBS, budget_share(BUDGET_JOBS));
}

static void *request_stop(void *cancel)
{
    cancel_request(cancel);
    return NULL;
}

static void note_interrupt(void *flag)
{
    *(bool *)flag = true;
}

TEST(cancelling_ends_a_sleep)
{
    struct cancel cancel = CANCEL_INIT;
    bool interrupted = false;

    assert_ok(cancel_check(&cancel, &test_error));
    cancel_set_interrupt(&cancel, note_interrupt, &interrupted);
    pthread_t thread = thread_start("test", request_stop, &cancel);
    assert_fails(cancel_sleep(&cancel, NEVER, &test_error), STATUS_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    assert_true(interrupted);
}

TEST(fault_rules_choose_their_hits)
{
    static const char *const bad[] = {"a",        "a=explode", "a=wait",   "a=fail,",
                                      "a=fail:x", "a=fail@x",  "a=fail@-1"};

    assert_ok(fault_configure("a=fail@2,b=fail", &test_error));
    for (int hit = 1; hit <= 3; hit++) {
        assert_int_equal(fault_point("a", &test_error), hit == 2 ? STATUS_UNAVAILABLE : STATUS_OK);
        assert_fails(fault_point("b", &test_error), STATUS_UNAVAILABLE, "at b");
        assert_ok(fault_point("c", &test_error));
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(fault_configure(bad[i], &test_error), STATUS_INVALID, bad[i]);
    assert_ok(fault_point("b", &test_error));
}

TEST(a_gate_may_have_an_at_sign_in_its_name)
{
    const char *gate = scratch_path("gate@2nd");

    write_file(gate, BYTES(""));
    assert_ok(fault_configure(arena_printf(&test_arena, "*=wait:%s", gate), &test_error));
    assert_ok(fault_point("a", &test_error));
    assert_int_equal(access(scratch_path("gate@2nd.reached"), F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(timers_agree_with_a_plain_array),
        CASE(a_pool_runs_every_task_before_it_ends),
        CASE(urgent_tasks_go_first_but_starve_none),
        CASE(background_tasks_leave_a_thread_free),
        CASE(a_rate_allows_its_burst_and_then_its_pace),
        CASE(each_use_has_its_own_share_of_memory),
        CASE(a_small_reservation_does_not_pass_a_large_one_that_waits),
        CASE(cancelling_ends_a_sleep),
        CASE(fault_rules_choose_their_hits),
        CASE(a_gate_may_have_an_at_sign_in_its_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
