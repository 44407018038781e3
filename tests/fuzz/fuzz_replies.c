/* What servers answer: S3, STS, a container's agent, a REST catalog with its OAuth2 server, and Sinter itself
 * to its commands. The input has the replies, in the order of the requests; none of those is sent. */
#include "base/aws/providers.h"
#include "catalog-client/catalog.h"
#include "catalog-client/rest/relay.h"
#include "cli/commands.h"
#include "cli/screen.h"
#include "formats/iceberg/commit.h"
#include "storage/s3/client.h"
#include "support/stand_ins.h"
#include "support/target.h"

#include <stdio.h>
#include <stdlib.h>

#define SERVER "http://127.0.0.1:1"
#define S3_PROPERTIES                                                                                        \
    "'s3.endpoint':'" SERVER                                                                                 \
    "','s3.access-key-id':'id','s3.secret-access-key':'secret','s3.retry.num-retries':'1'"
#define FOLDER "s3://lake/t/"

static const struct table_name orders = {"sales\x1f"
                                         "eu",
                                         "orders"};

static const struct storage *own_storage(struct bytes replies)
{
    static const struct json *properties;
    const struct storage *storage;

    properties = properties ? properties : lasting_json("{" S3_PROPERTIES "}");
    REQUIRE(ACCEPTS(storage_open(&fuzz_arena, properties, &storage, &fuzz_error)));
    stand_in_replies(replies);
    return storage;
}

/* Orphan removal deletes what is listed, so nothing may be listed that lies elsewhere. */
static enum status check_listed(void *context, const struct listed_file *file, struct error *err)
{
    (void)context, (void)err;
    REQUIRE(text_starts_with(file->uri, FOLDER) && file->size >= 0);
    return STATUS_OK;
}

static void read_listing(struct bytes input)
{
    ACCEPTS(storage_list(own_storage(input), FOLDER, check_listed, NULL, &fuzz_error));
}

static void read_removal(struct bytes input)
{
    static const char *const uris[] = {FOLDER "a", FOLDER "b", FOLDER "c"};
    const char *problems[COUNT_OF(uris)];

    ACCEPTS(
        storage_remove_many(own_storage(input), &fuzz_arena, uris, COUNT_OF(uris), problems, &fuzz_error));
}

static void read_object(struct bytes input)
{
    const struct storage *storage = own_storage(input);
    struct file_stamp stamp;

    if (ACCEPTS(storage_stat(storage, FOLDER "a", &stamp, &fuzz_error)))
        REQUIRE(stamp.size >= 0);
    ACCEPTS(storage_read(storage, &fuzz_arena, FOLDER "a", MIB, &(struct bytes){0}, &fuzz_error));
    ACCEPTS(storage_create_if_absent(storage, FOLDER "a", bytes_of_text("a"), &fuzz_error));
}

static void read_download(struct bytes input)
{
    struct transfer file = {FOLDER "a", fuzz_path("download"), 10};

    remove(file.path);
    ACCEPTS(storage_fetch(own_storage(input), &file, 1, &(size_t){0}, &fuzz_error));
}

static void read_upload(struct bytes input)
{
    const struct storage *storage = own_storage(input);
    struct transfer file = {FOLDER "a", fuzz_file("upload", bytes_of_text("two parts")), 0};

    ((struct s3_client *)s3_client_for(storage, file.uri))->part_bytes = 5;
    ACCEPTS(storage_publish(storage, NULL, &file, &fuzz_error));
}

/* The agent gives keys, with which a role is then assumed. */
static void read_keys(struct bytes input)
{
    struct aws_options options = {
        .role_arn = "arn:aws:iam::1:role/r", .sts_endpoint = SERVER, .region = "region"};
    struct aws_keys keys;

    stand_in_replies(input);
    setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", SERVER, true);
    if (ACCEPTS(aws_find_keys(&fuzz_arena, &options, NULL, &keys, &fuzz_error)))
        REQUIRE(keys.id && keys.secret);
    unsetenv("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

static void close_catalog(void *catalog)
{
    catalog_close(catalog);
}

static struct catalog *own_catalog(struct bytes replies, bool with_oauth)
{
    static const struct json *properties;
    struct catalog *catalog;

    properties = properties ? properties : lasting_json("{'uri':'" SERVER "'," S3_PROPERTIES "}");
    struct json *own = json_copy(&fuzz_arena, properties);

    if (with_oauth)
        json_put_text(own, "credential", "client:password");
    REQUIRE(ACCEPTS(catalog_open("lake", own, false, &catalog, &fuzz_error)));
    arena_defer(&fuzz_arena, close_catalog, catalog);
    stand_in_replies(replies);
    return catalog;
}

static void read_token(struct bytes input)
{
    struct catalog *catalog = own_catalog(input, true);

    ACCEPTS(catalog_check(catalog, orders, &fuzz_error));
    relay_after_prefix(catalog, &fuzz_arena, "v1/a/b/namespaces/sales");
    relay_namespace(catalog, &fuzz_arena, "sales.eu");
}

static void read_names(struct bytes input)
{
    ACCEPTS(catalog_list_tables(own_catalog(input, false), &fuzz_arena, NULL, NULL, 100,
                                &(struct catalog_page){0}, &fuzz_error));
}

/* A load, a read with the keys that come with it, and a commit. */
static void read_table(struct bytes input)
{
    struct catalog *catalog = own_catalog(input, false);
    struct table *table;

    if (!ACCEPTS(catalog_load(catalog, &fuzz_arena, orders, NO_VERSION, &table, &fuzz_error)) ||
        table->format_version > NEWEST_PARSED_VERSION)
        return;
    struct json *commit = commit_begin(&fuzz_arena, table), *snapshot = json_new_object(&fuzz_arena);

    ACCEPTS(storage_read(table->storage, &fuzz_arena, FOLDER "a", MIB, &(struct bytes){0}, &fuzz_error));
    json_put_int64(snapshot, "snapshot-id", 7);
    commit_advance_main(commit, table, snapshot);
    ACCEPTS(catalog_commit(catalog, orders, table, commit, &fuzz_error));
}

/* Returns all that the command prints. */
static const char *run_command(const struct command *command, const char *const *arguments)
{
    struct invocation invocation = {.flags = json_new_object(&fuzz_arena)};
    FILE *const output = stdout, *const errors = stderr;
    char *printed;
    size_t size;

    json_put_text(invocation.flags, "url", SERVER);
    REQUIRE(ACCEPTS(command_parse(command, (char **)arguments, &invocation, &fuzz_error)));
    stdout = stderr = open_memstream(&printed, &size);
    if (command->run(&invocation, &fuzz_error) != STATUS_OK)
        screen_error(fuzz_error.message);
    fclose(stdout);
    stdout = output;
    stderr = errors;
    arena_release(&invocation.arena);
    arena_defer(&fuzz_arena, free, printed);
    return printed;
}

/* The first byte chooses the command. Whatever the server says, it must not get to steer the terminal. */
static void read_answers(struct bytes input)
{
    const struct {
        const struct command *command;
        const char *arguments[4];
    } runs[] = {
        {&tables_command, {NULL}},
        {&explain_command, {"db.t"}},
        {&compact_command, {"db.t", "--files"}},
        {&compact_command, {"db.t", "--files", "--json"}},
        {&jobs_command, {NULL}},
        {&pause_command, {"db.t"}},
        {&query_command, {"SELECT 1"}},
        {&ingest_command, {"db.t", fuzz_file("rows.csv", bytes_of_text("id\n1\n2\n")), "--batch-size=2"}},
    };

    if (input.size == 0)
        return;
    size_t choice = input.data[0] % COUNT_OF(runs);

    stand_in_replies(bytes_of(input.data + 1, input.size - 1));
    const char *printed = run_command(runs[choice].command, runs[choice].arguments);

    REQUIRE(utf8_is_valid(bytes_of_text(printed)) && !strpbrk(printed, "\x1b\b"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'l', read_listing}, {'r', read_removal}, {'o', read_object}, {'d', read_download},
        {'k', read_keys},    {'a', read_token},   {'n', read_names},  {'t', read_table},
        {'u', read_upload},  {'c', read_answers},
    };

    return fuzz_run(parsers, COUNT_OF(parsers), data, size);
}
