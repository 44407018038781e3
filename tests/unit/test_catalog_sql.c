/* An SQLite catalog, filled through the catalog server and used through the client. */
#include "support/check.h"

#include "base/blocking.h"
#include "base/database.h"
#include "base/fault.h"
#include "base/files.h"
#include "base/pool.h"
#include "catalog-server/hosting.h"
#include "formats/iceberg/commit.h"

#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static const struct table_name orders = {"sales", "orders"};
static struct catalog *catalog;
static struct hosting hosting;

static void close_catalog(void *opened)
{
    catalog_close(opened);
}

static struct catalog *open_as(const char *name, bool create)
{
    struct json *properties = json_new_object(&test_arena);
    struct catalog *opened;

    json_put_text(properties, "uri", arena_printf(&test_arena, "sqlite:///%s", scratch_path("catalog.db")));
    assert_ok(catalog_open(name, properties, create, &opened, &test_error));
    arena_defer(&test_arena, close_catalog, opened);
    return opened;
}

static enum status create_table(struct table_name name)
{
    const struct json *request = json_of("{'schema':{'type':'struct','fields':["
                                         "{'id':1,'name':'id','type':'long','required':false}]}}");
    struct table *table;

    return hosting_create(&hosting, name, request, false, &table, &test_error);
}

static void begin_with_orders(void)
{
    assert_ok(files_make_folder(scratch_path("warehouse"), &test_error));
    catalog = open_as("lake", true);
    hosting = (struct hosting){.catalog = catalog, .arena = &test_arena};
    strings_add(&test_arena, &hosting.folders,
                arena_printf(&test_arena, "file://%s", scratch_path("warehouse")));
    assert_ok(hosting_create_namespace(&hosting, "sales", NULL, &test_error));
    assert_ok(create_table(orders));
}

static struct table *load(uint64_t known)
{
    struct table *table;

    assert_ok(catalog_load(catalog, &test_arena, orders, known, &table, &test_error));
    return table;
}

static struct json *commit_setting(const struct table *base, const char *key)
{
    struct json *commit = commit_begin(&test_arena, base);

    commit_set_property(commit, key, "set");
    return commit;
}

static const char *listed_after(const struct table_name *after, size_t limit)
{
    struct buffer *names = buffer_in(&test_arena);
    struct catalog_page page;

    assert_ok(catalog_list_tables(catalog, &test_arena, NULL, after, limit, &page, &test_error));
    for (size_t i = 0; i < page.count; i++)
        buffer_printf(names, "%s ", table_name_text(&test_arena, page.entries[i].name));
    return buffer_text(names);
}

TEST(listings_are_ordered_and_paged)
{
    struct strings namespaces;

    begin_with_orders();
    assert_ok(hosting_create_namespace(&hosting, "web\037logs", NULL, &test_error));
    assert_ok(create_table((struct table_name){"web\037logs", "clicks"}));
    assert_ok(create_table((struct table_name){"sales", "items"}));

    assert_string_equal(listed_after(NULL, 2), "sales.items sales.orders ");
    assert_string_equal(listed_after(&orders, 2), "web.logs.clicks ");

    assert_ok(catalog_list_namespaces(catalog, &test_arena, &namespaces, &test_error));
    assert_int_equal(namespaces.count, 3);
    assert_string_equal(namespaces.items[1], "web");
    assert_string_equal(namespaces.items[2], "web\037logs");
}

TEST(a_known_version_is_not_loaded_again)
{
    begin_with_orders();
    const struct table *base = load(NO_VERSION);
    uint64_t version = catalog_version_of(base->metadata_location);

    assert_null(load(version));
    assert_ok(catalog_commit(catalog, orders, base, commit_setting(base, "a"), &test_error));
    assert_string_equal(table_property(load(version), "a", "unset"), "set");
}

TEST(a_stale_commit_is_rebased_unless_a_requirement_fails)
{
    begin_with_orders();
    const struct table *base = load(NO_VERSION);
    struct json *strict = commit_setting(base, "strict");

    commit_assert_version(strict, base);
    assert_ok(catalog_commit(catalog, orders, base, commit_setting(base, "first"), &test_error));
    assert_ok(catalog_commit(catalog, orders, base, commit_setting(base, "second"), &test_error));
    assert_int_equal(catalog_commit(catalog, orders, base, strict, &test_error), STATUS_CONFLICT);

    const struct table *head = load(NO_VERSION);

    assert_string_equal(table_property(head, "first", "unset"), "set");
    assert_string_equal(table_property(head, "second", "unset"), "set");
    assert_string_equal(table_property(head, "strict", "unset"), "unset");
}

TEST(a_lost_answer_leaves_the_outcome_unknown)
{
    begin_with_orders();
    const struct table *base = load(NO_VERSION);

    assert_ok(fault_configure("catalog.committed=fail", &test_error));
    assert_fails(catalog_commit(catalog, orders, base, commit_setting(base, "a"), &test_error),
                 STATUS_OUTCOME_UNKNOWN, "did not answer");
    assert_string_equal(table_property(load(NO_VERSION), "a", "unset"), "set");
}

TEST(a_missing_file_is_not_a_missing_table)
{
    struct table *table;

    begin_with_orders();
    assert_int_equal(unlink(storage_canonical(&test_arena, load(NO_VERSION)->metadata_location)), 0);
    assert_ok(catalog_check(catalog, orders, &test_error));
    assert_int_equal(catalog_load(catalog, &test_arena, orders, NO_VERSION, &table, &test_error),
                     STATUS_CORRUPT);
    assert_fails(hosting_load(&hosting, orders, NO_VERSION, &table, &test_error), STATUS_NOT_FOUND,
                 "does not exist");
    assert_int_equal(test_error.cause, CAUSE_NO_METADATA_FILE);

    assert_ok(hosting_drop(&hosting, orders, &test_error));
    assert_fails(catalog_check(catalog, orders, &test_error), STATUS_NOT_FOUND, "no table sales.orders");
}

TEST(another_catalog_name_is_not_an_empty_catalog)
{
    struct catalog_page page;

    begin_with_orders();
    assert_fails(catalog_list_tables(open_as("typo", false), &test_arena, NULL, NULL, 10, &page, &test_error),
                 STATUS_INVALID, "only under lake");
}

TEST(the_server_gives_the_cause_of_a_refusal)
{
    begin_with_orders();
    assert_fails(create_table(orders), STATUS_CONFLICT, "Table already exists");
    assert_int_equal(test_error.cause, CAUSE_EXISTS);
    assert_fails(create_table((struct table_name){"web", "clicks"}), STATUS_NOT_FOUND,
                 "Namespace does not exist");
    assert_int_equal(test_error.cause, CAUSE_NO_NAMESPACE);
    assert_fails(hosting_drop_namespace(&hosting, "sales", &test_error), STATUS_CONFLICT, "not empty");
    assert_int_equal(test_error.cause, CAUSE_NOT_EMPTY);
    assert_fails(hosting_drop(&hosting, (struct table_name){"sales", "items"}, &test_error), STATUS_NOT_FOUND,
                 "Table does not exist");
    assert_int_equal(test_error.cause, CAUSE_NONE);
}

struct committer {
    struct blocking blocking;
    const struct table *base;
    const struct json *commit;
    atomic_bool has_waited;
    enum status status;
};

static void note_wait(struct blocking *blocking, bool blocked)
{
    if (blocked)
        CONTAINER_OF(blocking, struct committer, blocking)->has_waited = true;
}

static void *run_commit(void *argument)
{
    struct committer *committer = argument;
    struct error err;

    blocking_attach(&committer->blocking);
    committer->status = catalog_commit(catalog, orders, committer->base, committer->commit, &err);
    return NULL;
}

/* A commit that waits for another writer keeps the main connection busy, as a long listing would. */
TEST(a_table_is_looked_up_while_the_main_connection_is_busy)
{
    struct committer committer = {.blocking = BLOCKING_INIT(note_wait)};
    struct database *other_writer;

    begin_with_orders();
    committer.base = load(NO_VERSION);
    committer.commit = commit_setting(committer.base, "a");
    assert_ok(database_open(scratch_path("catalog.db"), false, &other_writer, &test_error));
    assert_ok(database_script(other_writer, "BEGIN IMMEDIATE", &test_error));
    pthread_t thread = thread_start("committer", run_commit, &committer);

    while (!committer.has_waited)
        sched_yield();
    enum status status = catalog_check(catalog, orders, &test_error);

    database_close(other_writer);
    pthread_join(thread, NULL);
    assert_ok(status);
    assert_int_equal(committer.status, STATUS_OK);
    assert_string_equal(table_property(load(NO_VERSION), "a", "unset"), "set");
}

TEST(every_connection_follows_a_replaced_file)
{
    begin_with_orders();
    assert_ok(database_copy(scratch_path("catalog.db"), scratch_path("backup.db"), &test_error));
    assert_ok(hosting_drop(&hosting, orders, &test_error));
    assert_int_equal(catalog_check(catalog, orders, &test_error), STATUS_NOT_FOUND);
    assert_string_equal(listed_after(NULL, 2), "");

    assert_int_equal(unlink(scratch_path("catalog.db")), 0);
    assert_int_equal(catalog_check(catalog, orders, &test_error), STATUS_UNAVAILABLE);

    assert_int_equal(rename(scratch_path("backup.db"), scratch_path("catalog.db")), 0);
    assert_ok(catalog_check(catalog, orders, &test_error));
    assert_string_equal(listed_after(NULL, 2), "sales.orders ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(listings_are_ordered_and_paged),
        CASE(a_known_version_is_not_loaded_again),
        CASE(a_stale_commit_is_rebased_unless_a_requirement_fails),
        CASE(a_lost_answer_leaves_the_outcome_unknown),
        CASE(a_missing_file_is_not_a_missing_table),
        CASE(another_catalog_name_is_not_an_empty_catalog),
        CASE(the_server_gives_the_cause_of_a_refusal),
        CASE(a_table_is_looked_up_while_the_main_connection_is_busy),
        CASE(every_connection_follows_a_replaced_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
