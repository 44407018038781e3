/* Which endpoint and keys a table's files get, and the calls on many files. Nothing here makes a request. */
#include "base/clock.h"
#include "storage/s3/client.h"
#include "support/check.h"

#include <stdlib.h>
#include <unistd.h>

#define OWN_KEYS "'s3.access-key-id': 'own', 's3.secret-access-key': 's', 's3.session-token': 'own-token'"

static const struct storage *opened(const char *properties)
{
    const struct storage *storage;

    assert_ok(storage_open(&test_arena, json_of(properties), &storage, &test_error));
    return storage;
}

static const char *url_of(const char *properties, const char *uri)
{
    const struct s3_client *client = s3_client_for(opened(properties), uri);
    const char *url;

    assert_ok(
        s3_url(&test_arena, client, client->region, &(struct s3_request){.uri = uri}, &url, &test_error));
    return url;
}

static struct aws_keys keys_of(const struct storage *storage, const char *uri)
{
    struct aws_keys keys;

    assert_ok(aws_source_keys(s3_client_for(storage, uri)->source, &test_arena, NULL, &keys, &test_error));
    return keys;
}

TEST(a_bucket_goes_in_the_host_only_where_it_can)
{
    static const char *const cases[][3] = {
        {"{'s3.region': 'eu-west-1'}", "s3://b/a b+%/./c",
         "https://b.s3.eu-west-1.amazonaws.com/a%20b%2B%25/./c"},
        {"{'client.region': 'cn-north-1'}", "s3a://b.c/k", "https://s3.cn-north-1.amazonaws.com.cn/b.c/k"},
        {"{'s3.endpoint': 'http://h:9000/base'}", "s3://b//k", "http://h:9000/base/b//k"},
        {"{'s3.endpoint': 'h', 's3.force-virtual-addressing': true}", "s3://b/k", "https://b.h/k"},
        {"{'s3.endpoint': 'h', 's3.path-style-access': false}", "s3://b@x/k", "https://h/b%40x/k"},
        {"{'s3.endpoint': 'http://127.0.0.1', 's3.path-style-access': false}", "s3://b/k",
         "http://127.0.0.1/b/k"},
    };

    unsetenv("AWS_ENDPOINT_URL");
    unsetenv("AWS_ENDPOINT_URL_S3");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(url_of(cases[i][0], cases[i][1]), cases[i][2]);
}

TEST(a_uri_without_a_key_never_stands_for_its_bucket)
{
    assert_fails(storage_remove(opened("{'s3.endpoint': 'http://127.0.0.1:1'}"), "s3://b/", &test_error),
                 STATUS_UNSUPPORTED, "s3://bucket/key");
}

TEST(bad_properties_are_named)
{
    static const char *const cases[][2] = {
        {"{'s3.endpoint': 'ftp://h'}", "s3.endpoint"},
        {"{'s3.region': 'x/y'}", "s3.region"},
        {"{'s3.access-key-id': 'k'}", "go together"},
        {"{'s3.sse.type': 'rot13'}", "s3.sse.type"},
        {"{'s3.sse.type': 'custom', 's3.sse.key': 'c2hvcnQ='}", "256-bit"},
        {"{'s3.multipart.part-size-bytes': 1}", "s3.multipart.part-size-bytes"},
    };
    const struct storage *storage;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(storage_open(&test_arena, json_of(cases[i][0]), &storage, &test_error), STATUS_INVALID,
                     cases[i][1]);
}

static const char *grant_of(const char *id, int64_t expires_ms)
{
    return arena_printf(
        &test_arena,
        "{'storage-credentials': ["
        "{'prefix': 's3://b/t/', 'config': {'s3.access-key-id': 'table', 's3.secret-access-key': 's'}},"
        "{'prefix': 's3://b/t/data', 'config': {'s3.access-key-id': '%s', "
        "'s3.secret-access-key': 's', 's3.session-token-expires-at-ms': '%lld'}}]}",
        id, (long long)expires_ms);
}

struct vendor {
    int renewals;
    bool down;
    bool released;
};

static enum status renew(void *context, struct arena *arena, struct cancel *cancel, const struct json **grant,
                         struct error *err)
{
    struct vendor *vendor = context;

    (void)arena, (void)cancel;
    vendor->renewals++;
    *grant = json_of(grant_of("renewed", clock_now_ms() + HOUR_MS));
    return vendor->down ? error_set(err, STATUS_NOT_FOUND, "no such table") : STATUS_OK;
}

static void release(void *context)
{
    ((struct vendor *)context)->released = true;
}

TEST(the_longest_prefix_gives_the_keys_and_expired_ones_are_renewed)
{
    struct vendor vendor = {0};
    struct vended vended = {json_of(grant_of("expired", 1)), renew, &vendor, release};
    struct arena load = {0}, cache = {0};
    const struct storage *storage;

    assert_ok(storage_for_table(&load, opened("{" OWN_KEYS "}"), &vended, &storage, &test_error));
    storage_retain(storage, &cache);
    arena_release(&load);

    assert_string_equal(keys_of(storage, "s3://b/t_2/x").id, "own");
    assert_string_equal(keys_of(storage, "s3a://b/t/metadata/x").id, "table");
    assert_null(keys_of(storage, "s3://b/t/metadata/x").token);
    assert_int_equal(vendor.renewals, 0);
    assert_string_equal(keys_of(storage, "s3://b/t/data/x").id, "renewed");
    assert_string_equal(keys_of(storage, "s3://b/t/data/y").id, "renewed");
    assert_int_equal(vendor.renewals, 1);
    assert_false(vendor.released);
    arena_release(&cache);
    assert_true(vendor.released);
}

TEST(a_failed_renewal_does_not_pass_for_a_missing_file)
{
    struct vendor vendor = {.down = true};
    struct vended vended = {json_of(grant_of("expired", 1)), renew, &vendor, NULL};
    const struct storage *storage;

    assert_ok(storage_for_table(&test_arena, opened("{'s3.endpoint': 'http://127.0.0.1:1', " OWN_KEYS "}"),
                                &vended, &storage, &test_error));
    assert_fails(storage_stat(storage, "s3://b/t/data/x", &(struct file_stamp){0}, &test_error),
                 STATUS_UNAVAILABLE, "cannot renew");
}

static enum status collect(void *context, const struct listed_file *file, struct error *err)
{
    (void)err;
    assert_true(llabs(file->modified_ms - clock_now_ms()) < DAY_MS);
    strings_add(&test_arena, context, arena_printf(&test_arena, "%s %lld", file->uri, (long long)file->size));
    return STATUS_OK;
}

static const char *file_uri(const char *name)
{
    return arena_printf(&test_arena, "file://%s", scratch_path(name));
}

static void create(const char *name, const char *content)
{
    assert_ok(storage_write(storage_default(), NULL, file_uri(name), bytes_of_text(content), &test_error));
}

TEST(a_listing_keeps_to_its_folder)
{
    struct strings found = {0};

    create("t/a", "1");
    create("t/x=%20/b", "22");
    create("t_2/c", "");
    assert_int_equal(symlink(scratch_path("t_2"), scratch_path("t/folder-link")), 0);
    assert_int_equal(symlink(scratch_path("t_2/c"), scratch_path("t/file-link")), 0);

    assert_ok(storage_list(storage_default(), file_uri("t"), collect, &found, &test_error));
    assert_ok(storage_list(storage_default(), file_uri("missing"), collect, &found, &test_error));

    assert_int_equal(found.count, 2);
    assert_true(strings_contain(&found, file_uri("t/a 1")));
    assert_true(strings_contain(&found, file_uri("t/x=%20/b 2")));
}

TEST(removing_many_goes_on_past_a_failure)
{
    const char *uris[] = {file_uri("folder"), file_uri("gone"), "gs://b/k", file_uri("folder/a")},
               *problems[4];

    create("folder/a", "");
    assert_fails(storage_remove_many(storage_default(), &test_arena, uris, 4, problems, &test_error),
                 STATUS_UNAVAILABLE, "2 of 4");
    assert_true(problems[0] && !problems[1] && problems[2] && !problems[3]);
    assert_int_not_equal(access(scratch_path("folder/a"), F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_bucket_goes_in_the_host_only_where_it_can),
        CASE(a_uri_without_a_key_never_stands_for_its_bucket),
        CASE(bad_properties_are_named),
        CASE(the_longest_prefix_gives_the_keys_and_expired_ones_are_renewed),
        CASE(a_failed_renewal_does_not_pass_for_a_missing_file),
        CASE(a_listing_keeps_to_its_folder),
        CASE(removing_many_goes_on_past_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
