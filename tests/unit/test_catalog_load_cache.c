#include "support/check.h"

#include "catalog-client/rest/load_cache.h"

static void free_cache(void *cache)
{
    load_cache_free(cache);
}

static struct load_cache *new_cache(void)
{
    struct load_cache *cache = load_cache_new();

    arena_defer(&test_arena, free_cache, cache);
    return cache;
}

TEST(a_load_replaces_all_that_the_last_one_said)
{
    struct load_cache *cache = new_cache();

    load_cache_put(cache, "orders", (struct load_cache_entry){1, "etag-1", "token"});
    struct load_cache_entry first = load_cache_get(cache, &test_arena, "orders");

    load_cache_put(cache, "orders", (struct load_cache_entry){2, "etag-2", NULL});
    struct load_cache_entry second = load_cache_get(cache, &test_arena, "orders");

    assert_string_equal(first.token, "token");
    assert_int_equal(second.version, 2);
    assert_string_equal(second.etag, "etag-2");
    assert_null(second.token);
    assert_null(load_cache_get(cache, &test_arena, "users").etag);

    load_cache_put(cache, "orders", (struct load_cache_entry){3, NULL, NULL});
    assert_null(load_cache_get(cache, &test_arena, "orders").etag);
}

TEST(a_refusal_to_vend_outlasts_later_loads)
{
    struct load_cache *cache = new_cache();

    load_cache_note_vending_refused(cache, "orders");
    load_cache_put(cache, "orders", (struct load_cache_entry){1, NULL, NULL});
    assert_true(load_cache_vending_was_refused(cache, "orders"));
    assert_false(load_cache_vending_was_refused(cache, "users"));
}

TEST(the_least_recently_used_table_is_forgotten)
{
    struct load_cache *cache = new_cache();
    char *token = arena_alloc(&test_arena, 6 * MIB + 1); /* the cache has room for two */
    struct load_cache_entry entry = {1, "etag", memset(token, 't', 6 * MIB)};

    load_cache_put(cache, "used", entry);
    load_cache_put(cache, "unused", entry);
    assert_non_null(load_cache_get(cache, &test_arena, "used").etag);
    load_cache_put(cache, "new", entry);

    assert_null(load_cache_get(cache, &test_arena, "unused").etag);
    assert_non_null(load_cache_get(cache, &test_arena, "used").etag);
    assert_non_null(load_cache_get(cache, &test_arena, "new").etag);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_load_replaces_all_that_the_last_one_said),
        CASE(a_refusal_to_vend_outlasts_later_loads),
        CASE(the_least_recently_used_table_is_forgotten),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
