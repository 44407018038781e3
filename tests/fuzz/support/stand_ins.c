#include "support/stand_ins.h"

#include "base/cutoff.h"
#include "base/files.h"
#include "base/http_client.h"
#include "base/map.h"
#include "service/http/request.h"
#include "storage/backend.h"
#include "support/target.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

__typeof__(http_send) __wrap_http_send;
__typeof__(cancel_sleep) __wrap_cancel_sleep;
__typeof__(cutoff_sleep) __wrap_cutoff_sleep;
__typeof__(files_sync) __wrap_files_sync;
__typeof__(request_header) __wrap_request_header;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for what several threads may take or write */
static struct bytes replies;
static struct strings request_headers;
static struct bytes parts[10];
static struct map *written;

/* Leaves *text after the first line that is no header. */
static struct strings take_headers(struct arena *arena, char **text)
{
    struct strings headers = {0};

    for (char *line; (line = strsep(text, "\n")) && strstr(line, ": ");) {
        strings_add(arena, &headers, strsep(&line, ":"));
        strings_add(arena, &headers, arena_strdup(arena, line + (*line == ' ')));
    }
    return headers;
}

void stand_in_replies(struct bytes input)
{
    replies = input;
}

enum status __wrap_http_send(struct arena *arena, const struct http_call *call, struct http_reply *reply,
                             struct error *err)
{
    pthread_mutex_lock(&mutex);
    struct bytes part = arena_copy(arena, take_part(&replies));
    pthread_mutex_unlock(&mutex);

    *reply = (struct http_reply){.sends = 1};
    if (!part.data)
        return error_set(err, STATUS_CANCELLED, "the input has no more replies");
    if (part.size == 0)
        return error_set(err, STATUS_UNAVAILABLE, "the connection was lost");
    char *rest = (char *)part.data;
    long code = strtol(strsep(&rest, "\n"), NULL, 10);

    reply->code = (int)CLAMP(code, 200, 999);
    reply->headers = take_headers(arena, &rest);
    reply->body = rest ? bytes_of(rest, part.size - (size_t)(rest - (char *)part.data)) : bytes_of_text("");
    if (call->reply_file && reply->code < 300) {
        reply->file_bytes = MIN((int64_t)reply->body.size, call->reply_file->size);
        REQUIRE(pwrite(call->reply_file->file, reply->body.data, (size_t)reply->file_bytes,
                       call->reply_file->offset) == reply->file_bytes);
        reply->body = bytes_of_text("");
    }
    return STATUS_OK;
}

enum status __wrap_cancel_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err)
{
    (void)duration_ms;
    return cancel_check(cancel, err);
}

enum status __wrap_cutoff_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err)
{
    return __wrap_cancel_sleep(cancel, duration_ms, err);
}

enum status __wrap_files_sync(const char *path, struct error *err)
{
    (void)path, (void)err;
    return STATUS_OK;
}

void stand_in_headers(const char *lines)
{
    request_headers = take_headers(&fuzz_arena, &(char *){arena_strdup(&fuzz_arena, lines)});
}

const char *stand_in_header(const char *name)
{
    return http_header(&request_headers, name);
}

const char *__wrap_request_header(struct request *request, const char *name)
{
    (void)request;
    return stand_in_header(name);
}

static bool serves_all(const char *uri)
{
    return uri != NULL;
}

static enum status read_start(const struct storage *storage, struct arena *arena, const char *uri,
                              size_t size, struct bytes *content, struct error *err)
{
    size_t digit = *uri ? (size_t)(uri[strlen(uri) - 1] - '0') : SIZE_MAX;
    const struct bytes *found = map_get(written, bytes_of_text(uri));

    (void)storage;
    found = !found && digit < COUNT_OF(parts) ? &parts[digit] : found;
    if (!found || !found->data)
        return error_set(err, STATUS_NOT_FOUND, "there is no %s", uri);
    *content = arena_copy(arena, bytes_of(found->data, MIN(found->size, size)));
    return STATUS_OK;
}

static enum status read_whole(const struct storage *storage, struct arena *arena, const char *uri,
                              int64_t max_bytes, struct bytes *content, struct error *err)
{
    return read_start(storage, arena, uri, (size_t)max_bytes, content, err);
}

static enum status write_whole(const struct storage *storage, const char *uri, struct bytes content,
                               struct error *err)
{
    (void)storage, (void)err;
    pthread_mutex_lock(&mutex);
    struct bytes *copy = ARENA_NEW(&fuzz_arena, struct bytes);

    *copy = arena_copy(&fuzz_arena, content);
    map_put(&fuzz_arena, written, arena_copy(&fuzz_arena, bytes_of_text(uri)), copy);
    pthread_mutex_unlock(&mutex);
    return STATUS_OK;
}

const struct storage *stand_in_storage(struct bytes input)
{
    static const struct storage_backend backend = {
        .serves = serves_all, .read = read_whole, .read_start = read_start, .write = write_whole};
    static const struct storage_backend *const backends[] = {&backend, NULL};
    static const struct storage storage = {.backends = backends};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = take_part(&input);
    written = map_in(&fuzz_arena);
    return &storage;
}
