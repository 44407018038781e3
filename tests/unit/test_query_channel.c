#include "support/check.h"

#include "base/budget.h"
#include "base/reservation.h"
#include "query/remote_files.h"
#include "storage/backend.h"

#include <sys/socket.h>
#include <unistd.h>

#define URI "s3://bucket/data.parquet"

static enum status fetch_without_memory(const struct storage *storage, const struct transfer *files,
                                        size_t count, size_t *failed, struct error *err)
{
    (void)storage, (void)files, (void)count;
    *failed = 0;
    return reservation_grow(&(struct reservation){0}, budget_limit(), err);
}

static enum status go_on(void *context, struct error *err)
{
    (void)context, (void)err;
    return STATUS_OK;
}

/* What the service answers when the worker asks for URI. */
static struct bytes answer_of(const struct storage *storage)
{
    struct arena arena = {0};
    struct remote_files remote = {.arena = &arena, .cache = file_cache_new(scratch_path("cache"), MIB)};
    struct buffer *fetch = buffer_in(&arena);
    struct bytes reply;

    buffer_add_zigzag(fetch, 0); /* the table */
    wire_add_text(fetch, URI);
    buffer_add_zigzag(fetch, KIB);
    remote_files_add_table(&remote, storage);
    assert_ok(remote_files_fetch(&remote, buffer_bytes(fetch), go_on, NULL, &reply, &test_error));
    reply = arena_copy(&test_arena, reply);
    arena_release(&arena);
    file_cache_free(remote.cache);
    return reply;
}

TEST(the_worker_learns_that_a_fetch_was_refused_for_memory)
{
    static const struct storage_backend backend = {.serves = storage_is_remote,
                                                   .fetch = fetch_without_memory};
    static const struct storage_backend *backends[] = {&backend, NULL};
    struct storage storage = *storage_default();
    struct bytes content;
    int sockets[2];

    storage.backends = backends;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    struct channel service = {.socket = sockets[0]}, worker = {.socket = sockets[1]};

    assert_ok(channel_send(&service, MESSAGE_FETCHED, answer_of(&storage), &test_error));
    assert_fails(storage_read(remote_files_storage(&test_arena, &worker, 0), &test_arena, URI, KIB, &content,
                              &test_error),
                 STATUS_UNAVAILABLE, "memory-limit");
    assert_true(reservation_never_fits(&test_error));
    close(sockets[0]);
    close(sockets[1]);
}

TEST(a_failure_that_is_cut_short_is_still_a_failure)
{
    struct buffer *encoded = buffer_in(&test_arena);

    error_set_cause(&test_error, STATUS_INVALID, CAUSE_DUCKDB, "no such column");
    failure_encode(encoded, &test_error);
    for (size_t size = 0; size < encoded->size; size++)
        assert_fails(failure_decode(bytes_of(encoded->data, size), &test_error), STATUS_UNAVAILABLE,
                     "the query failed");
    assert_fails(failure_decode(buffer_bytes(encoded), &test_error), STATUS_INVALID, "no such column");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_worker_learns_that_a_fetch_was_refused_for_memory),
        CASE(a_failure_that_is_cut_short_is_still_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
