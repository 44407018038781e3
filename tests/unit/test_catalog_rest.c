/* What the REST client makes of a catalog's replies. A server on the loopback address gives scripted ones. */
#include "support/tables.h"

#include "base/files.h"
#include "base/pool.h"
#include "catalog-client/rest/errors.h"
#include "catalog-client/rest/nessie.h"
#include "formats/iceberg/commit.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#define LOST_CONNECTION ""
#define PLAIN_CONFIG "{'defaults':{},'overrides':{}}"

static const struct table_name orders = {"sales", "orders"};

/* Each connection takes one request, and gets the next reply. After the last, connections are just closed. */
static struct {
    int listener;
    pthread_t thread;
    struct strings replies;
    struct buffer requests[8];
    _Atomic size_t request_count;
} server;

static bool is_whole(const struct buffer *request)
{
    static const char length_header[] = "Content-Length: ";
    const char *text = buffer_text(request);
    const char *end = strstr(text, "\r\n\r\n"), *length = strstr(text, length_header);
    size_t body_size = length ? strtoul(length + strlen(length_header), NULL, 10) : 0;

    return end && strlen(end) >= strlen("\r\n\r\n") + body_size;
}

static void *serve(void *unused)
{
    for (int client; (client = accept(server.listener, NULL, NULL)) >= 0; close(client)) {
        size_t index = server.request_count;
        char chunk[4096];
        ssize_t size;

        if (index == COUNT_OF(server.requests))
            continue;
        while (!is_whole(&server.requests[index]) && (size = read(client, chunk, sizeof chunk)) > 0)
            buffer_add(&server.requests[index], chunk, (size_t)size);
        server.request_count++;
        if (index < server.replies.count)
            files_write_all(client, bytes_of_text(server.replies.items[index]));
    }
    return unused;
}

static void stop(void *catalog)
{
    catalog_close(catalog);
    shutdown(server.listener, SHUT_RDWR);
    pthread_join(server.thread, NULL);
    close(server.listener);
    for (size_t i = 0; i < COUNT_OF(server.requests); i++)
        buffer_free(&server.requests[i]);
    server.replies = (struct strings){0};
    server.request_count = 0;
}

static const char *reply(int code, const char *body)
{
    return arena_printf(&test_arena,
                        "HTTP/1.1 %d X\r\nConnection: close\r\nETag: v1\r\n"
                        "Content-Length: %zu\r\n\r\n%s",
                        code, strlen(body), double_quoted(body));
}

static const char *refusal(int code, const char *type)
{
    return reply(code, arena_printf(&test_arena, "{'error':{'type':'%s','message':'no'}}", type));
}

/* The first request is for the configuration, and `replies` answer those after it. */
static struct catalog *open_with_replies(const char *const *replies)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    struct catalog *catalog;

    server.listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(server.listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(server.listener, 1), 0);
    assert_int_equal(getsockname(server.listener, (struct sockaddr *)&address, &size), 0);
    strings_add(&test_arena, &server.replies, reply(200, PLAIN_CONFIG));
    for (; *replies; replies++)
        strings_add(&test_arena, &server.replies, *replies);
    server.thread = thread_start("catalog", serve, NULL);

    const char *properties = arena_printf(&test_arena, "{'uri':'http://127.0.0.1:%d','token':'secret-token'}",
                                          ntohs(address.sin_port));

    assert_ok(catalog_open("lake", json_of(properties), false, &catalog, &test_error));
    arena_defer(&test_arena, stop, catalog);
    return catalog;
}

#define CATALOG_THAT_ANSWERS(...) open_with_replies((const char *const[]){__VA_ARGS__, NULL})

static struct json *empty_metadata(void)
{
    return metadata_of(2, "{'id':1,'name':'id','type':'long','required':false}", "");
}

static const char *first_snapshot(int id)
{
    return arena_printf(&test_arena,
                        "{'snapshot-id':%d,'sequence-number':1,'timestamp-ms':2000,'schema-id':0,"
                        "'manifest-list':'/t/snap-%d.avro','summary':{'operation':'append'}}",
                        id, id);
}

static struct json *metadata_with_snapshot(int id)
{
    return metadata_with(empty_metadata(),
                         arena_printf(&test_arena,
                                      "{'last-sequence-number':1,'current-snapshot-id':%d,'snapshots':[%s]}",
                                      id, first_snapshot(id)));
}

static const char *loaded(const struct json *metadata)
{
    return reply(200, arena_printf(&test_arena, "{'metadata-location':'/t/1.metadata.json','metadata':%s}",
                                   json_print(metadata)));
}

enum {
    OUR_SNAPSHOT = 7,
    THEIR_SNAPSHOT = 8,
};

static struct json *first_commit(const struct table *base)
{
    struct json *commit = commit_begin(&test_arena, base);

    commit_advance_main(commit, base, json_of(first_snapshot(OUR_SNAPSHOT)));
    return commit;
}

static enum status commit_to(struct catalog *catalog)
{
    const struct table *base = table_of(empty_metadata());

    return catalog_commit(catalog, orders, base, first_commit(base), &test_error);
}

static enum status load_from(struct catalog *catalog, uint64_t known, struct table **table)
{
    return catalog_load(catalog, &test_arena, orders, known, table, &test_error);
}

TEST(only_the_catalogs_own_404_means_that_a_table_is_gone)
{
    struct catalog *catalog =
        CATALOG_THAT_ANSWERS(refusal(404, "NoSuchTableException"), refusal(404, "NotFoundException"),
                             refusal(404, "NoSuchCatalogException"), reply(404, "<html>no route</html>"));
    struct table *table;

    assert_fails(load_from(catalog, NO_VERSION, &table), STATUS_NOT_FOUND, "no table sales.orders");
    assert_fails(load_from(catalog, NO_VERSION, &table), STATUS_CORRUPT, "metadata cannot be read");
    assert_fails(load_from(catalog, NO_VERSION, &table), STATUS_UNAVAILABLE,
                 "answered 404 NoSuchCatalogException: no");
    assert_fails(load_from(catalog, NO_VERSION, &table), STATUS_UNAVAILABLE, "answered 404");
    assert_int_equal(rest_what_is_missing("NoSuchNamespaceException"), MISSING_TABLE);
    assert_int_equal(rest_what_is_missing("NoSuchBucketException"), MISSING_OTHER);
}

TEST(only_some_codes_prove_that_a_commit_was_not_applied)
{
    assert_int_equal(rest_commit_status(409, "CommitFailedException"), STATUS_CONFLICT);
    assert_int_equal(rest_commit_status(400, NULL), STATUS_INVALID);
    assert_int_equal(rest_commit_status(429, NULL), STATUS_UNAVAILABLE);
    assert_int_equal(rest_commit_status(400, "CommitStateUnknownException"), STATUS_OUTCOME_UNKNOWN);
    for (int code = 500; code <= 504; code++)
        assert_int_equal(rest_commit_status(code, NULL), STATUS_OUTCOME_UNKNOWN);
}

TEST(a_known_version_is_asked_for_by_its_etag)
{
    struct catalog *catalog = CATALOG_THAT_ANSWERS(loaded(empty_metadata()), reply(304, ""));
    struct table *table;

    assert_ok(load_from(catalog, NO_VERSION, &table));
    assert_ok(load_from(catalog, catalog_version_of(table->metadata_location), &table));
    assert_null(table);
    assert_int_equal(server.request_count, 3);
    assert_non_null(strstr(buffer_text(&server.requests[2]), "If-None-Match: v1"));
}

TEST(a_read_is_sent_again)
{
    struct catalog *catalog = CATALOG_THAT_ANSWERS(reply(503, ""), loaded(empty_metadata()));
    struct table *table;

    assert_ok(load_from(catalog, NO_VERSION, &table));
    assert_non_null(table);
    assert_false(catalog_is_down(catalog));
}

TEST(a_refusal_does_not_show_the_token)
{
    struct catalog *catalog = CATALOG_THAT_ANSWERS(reply(403, "{'message':'secret-token may not'}"));
    struct table *table;

    assert_fails(load_from(catalog, NO_VERSION, &table), STATUS_UNAVAILABLE, ": ************ may not");
    assert_true(test_error.denied);
}

TEST(a_commit_without_a_reply_is_not_sent_again)
{
    struct catalog *catalog = CATALOG_THAT_ANSWERS(LOST_CONNECTION);

    assert_int_equal(commit_to(catalog), STATUS_OUTCOME_UNKNOWN);
    assert_int_equal(server.request_count, 2);
    assert_true(catalog_is_down(catalog));
}

TEST(a_refused_commit_is_judged_by_the_table)
{
    const char *conflict = refusal(409, "CommitFailedException");
    struct catalog *catalog = CATALOG_THAT_ANSWERS(
        conflict, loaded(metadata_with_snapshot(OUR_SNAPSHOT)), conflict, loaded(empty_metadata()),
        refusal(400, "BadRequestException"), loaded(metadata_with_snapshot(THEIR_SNAPSHOT)));

    assert_ok(commit_to(catalog));
    assert_fails(commit_to(catalog), STATUS_OUTCOME_UNKNOWN, "sent twice");
    assert_fails(commit_to(catalog), STATUS_CONFLICT, "answered 400");
}

TEST(an_accepted_commit_must_show_in_the_table)
{
    const char *accepted = loaded(metadata_with_snapshot(OUR_SNAPSHOT));
    struct catalog *catalog = CATALOG_THAT_ANSWERS(accepted, loaded(empty_metadata()), accepted, accepted);

    assert_fails(commit_to(catalog), STATUS_OUTCOME_UNKNOWN, "does not show it");
    assert_ok(commit_to(catalog));
}

TEST(a_listing_joins_and_sorts_its_pages)
{
    struct catalog *catalog =
        CATALOG_THAT_ANSWERS(reply(200, "{'identifiers':[{'name':'c'},{'name':'b'}],'next-page-token':'2'}"),
                             reply(200, "{'identifiers':[{'name':'b'},{'name':'a'}]}"));
    struct catalog_page page;

    assert_ok(catalog_list_tables(catalog, &test_arena, "sales", NULL, 1, &page, &test_error));
    assert_int_equal(page.count, 3);
    assert_string_equal(page.entries[0].name.table, "a");
    assert_string_equal(page.entries[2].name.table, "c");
}

TEST(an_old_nessie_gets_no_first_commit)
{
    struct rest_config config = {.properties = json_of("{'nessie.is-nessie-catalog':'true'}")};

    assert_non_null(nessie_commit_refusal(&config, table_of(empty_metadata())));
    assert_null(nessie_commit_refusal(&config, table_of(metadata_with_snapshot(OUR_SNAPSHOT))));
    config.endpoints = json_of("['HEAD " ENDPOINT_TABLE "']");
    assert_null(nessie_commit_refusal(&config, table_of(empty_metadata())));
}

TEST(only_a_commit_to_nessie_loses_its_schema_id)
{
    const struct table *plain = table_of(empty_metadata());
    const struct table *nessies =
        table_of(metadata_with(empty_metadata(), "{'properties':{'nessie.commit.id':'1'}}"));
    struct json *commit = first_commit(plain);

    nessie_adapt_commit(plain, commit);
    assert_non_null(json_get(commit_snapshot(commit), "schema-id"));
    nessie_adapt_commit(nessies, commit);
    assert_null(json_get(commit_snapshot(commit), "schema-id"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(only_the_catalogs_own_404_means_that_a_table_is_gone),
        CASE(only_some_codes_prove_that_a_commit_was_not_applied),
        CASE(a_known_version_is_asked_for_by_its_etag),
        CASE(a_read_is_sent_again),
        CASE(a_refusal_does_not_show_the_token),
        CASE(a_commit_without_a_reply_is_not_sent_again),
        CASE(a_refused_commit_is_judged_by_the_table),
        CASE(an_accepted_commit_must_show_in_the_table),
        CASE(a_listing_joins_and_sorts_its_pages),
        CASE(an_old_nessie_gets_no_first_commit),
        CASE(only_a_commit_to_nessie_loses_its_schema_id),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
