#include "base/http_client.h"

#include "base/arena_meter.h"
#include "base/clock.h"
#include "base/cutoff.h"
#include "base/files.h"
#include "base/http_sessions.h"
#include "base/peer.h"
#include "base/text.h"
#include "base/units.h"
#include "base/url.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
    MAX_HEADER_BYTES = 256 * KIB,
    TRANSFER_BUFFER_BYTES = 128 * KIB,
};

/* One call in progress. */
struct progress {
    struct arena *arena;
    const struct http_call *call;
    struct http_reply *reply;
    CURL *easy;
    struct buffer *body;
    size_t reserved_bytes; /* for the body */
    int64_t sent_bytes;
    size_t header_bytes;
    int64_t moved_us; /* when a byte last moved */
    struct peer_call peer_call;
    bool failed; /* a callback has filled `err` */
    struct error *err;
    char problem[CURL_ERROR_SIZE];
};

static int64_t body_size(const struct http_call *call)
{
    return call->body_file ? call->body_file->size : (int64_t)call->body.size;
}

static void note_movement(struct progress *progress, size_t bytes)
{
    progress->moved_us = clock_steady_us();
    peer_call_moved(&progress->peer_call, bytes);
}

/* libcurl calls this with a connection in hand, each time that it is about to send the request. */
static int before_send(void *context, char *remote, char *local, int remote_port, int local_port)
{
    struct progress *progress = context;

    (void)remote, (void)local, (void)remote_port, (void)local_port;
    if (progress->call->send_once && progress->reply->sends > 0) {
        progress->failed = true;
        error_set(progress->err, STATUS_UNAVAILABLE, "the connection was closed without a reply");
        return CURL_PREREQFUNC_ABORT;
    }
    progress->reply->sends++;
    progress->moved_us = clock_steady_us();
    return CURL_PREREQFUNC_OK;
}

static size_t give_body(char *data, size_t size, size_t count, void *context)
{
    struct progress *progress = context;
    const struct file_part *part = progress->call->body_file;
    ssize_t step = MIN((int64_t)(size * count), body_size(progress->call) - progress->sent_bytes);

    if (step > 0 && !part) {
        memcpy(data, progress->call->body.data + progress->sent_bytes, (size_t)step);
    } else if (step > 0 &&
               (step = pread(part->file, data, (size_t)step, part->offset + progress->sent_bytes)) <= 0) {
        progress->failed = true;
        error_set(progress->err, STATUS_UNAVAILABLE, "cannot read the file that is being sent");
        return CURL_READFUNC_ABORT;
    }
    progress->sent_bytes += step;
    note_movement(progress, (size_t)step);
    return (size_t)step;
}

static int rewind_body(void *context, curl_off_t offset, int whence)
{
    struct progress *progress = context;

    progress->sent_bytes = offset;
    return whence == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t refuse_size(struct progress *progress, int64_t max_bytes)
{
    progress->failed = true;
    error_too_large(progress->err, "the reply is larger than", max_bytes);
    return 0;
}

void http_add_header_line(struct arena *arena, struct strings *headers, struct bytes line)
{
    const uint8_t *colon = memchr(line.data, ':', line.size);

    if (line.size > 5 && memcmp(line.data, "HTTP/", 5) == 0) {
        *headers = (struct strings){0}; /* those so far were of an interim reply */
    } else if (colon) {
        size_t name_size = (size_t)(colon - line.data);
        struct bytes value = text_trim(bytes_of(colon + 1, line.size - name_size - 1));

        strings_add(arena, headers, arena_strndup(arena, line.data, name_size));
        strings_add(arena, headers, arena_strndup(arena, value.data, value.size));
    }
}

static size_t take_header(char *data, size_t size, size_t count, void *context)
{
    struct progress *progress = context;

    size *= count;
    note_movement(progress, size);
    if ((progress->header_bytes += size) > MAX_HEADER_BYTES)
        return refuse_size(progress, MAX_HEADER_BYTES);
    http_add_header_line(progress->arena, &progress->reply->headers, bytes_of(data, size));
    return size;
}

static size_t store_in_file(struct progress *progress, const char *data, size_t size)
{
    const struct file_part *part = progress->call->reply_file;
    int64_t *stored = &progress->reply->file_bytes;

    if ((int64_t)size > part->size - *stored)
        return refuse_size(progress, part->size);
    for (size_t done = 0; done < size;) {
        ssize_t step = pwrite(part->file, data + done, size - done, part->offset + *stored);

        if (step < 0 && errno != EINTR) {
            progress->failed = true;
            error_from_errno(progress->err, "cannot store the reply");
            return 0;
        }
        done += (size_t)MAX(step, 0);
        *stored += MAX(step, 0);
    }
    return size;
}

/* A compressed or chunked body does not tell its size. */
static enum status reserve_body(struct progress *progress, size_t size, int64_t max_bytes)
{
    int64_t needed = (int64_t)(progress->body->size + size);
    curl_off_t stated = 0;

    if (needed <= (int64_t)progress->reserved_bytes)
        return STATUS_OK;
    curl_easy_getinfo(progress->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &stated);
    progress->reserved_bytes = (size_t)MIN(stated >= needed ? stated : needed * 2, max_bytes);
    enum status status =
        arena_reserve(progress->arena, progress->reserved_bytes - progress->body->size, progress->err);

    note_movement(progress, 0); /* a wait for memory is no stall */
    return status;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct progress *progress = context;
    const struct http_call *call = progress->call;
    int64_t max_bytes = call->max_reply_bytes ? call->max_reply_bytes : 16 * MIB;
    long code = 0;

    size *= count;
    note_movement(progress, size);
    curl_easy_getinfo(progress->easy, CURLINFO_RESPONSE_CODE, &code);
    if (call->reply_file && code / 100 == 2)
        return store_in_file(progress, data, size);
    /* A small bound on the content must not hide the reason for a refusal. */
    if (code / 100 != 2)
        max_bytes = MAX(max_bytes, 64 * KIB);
    if ((int64_t)(progress->body->size + size) > max_bytes)
        return refuse_size(progress, max_bytes);
    if (reserve_body(progress, size, max_bytes) != STATUS_OK) {
        /* Callers take STATUS_UNAVAILABLE for the server's fault. */
        if (progress->err->status == STATUS_UNAVAILABLE)
            progress->err->status = STATUS_OVERLOADED;
        progress->failed = true;
        return 0;
    }
    arena_charge(progress->arena, size);
    buffer_add(progress->body, data, size);
    return size;
}

static void free_header_lines(void *lines)
{
    curl_slist_free_all(lines);
}

static enum status set_headers(struct progress *progress, struct error *err)
{
    const struct strings *headers = &progress->call->headers;

    for (size_t i = 0; i + 1 < headers->count; i += 2) {
        if (!*headers->items[i] || strpbrk(headers->items[i], "\r\n:; "))
            return error_set(err, STATUS_INVALID, "a header's name is empty, or has a space or separator");
        if (strpbrk(headers->items[i + 1], "\r\n"))
            return error_set(err, STATUS_INVALID, "the header %s has a line break", headers->items[i]);
    }
    /* Waiting for "100 Continue" would cost each upload a round trip. */
    struct curl_slist *lines = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; i + 1 < headers->count; i += 2) {
        const char *value = headers->items[i + 1];

        lines = curl_slist_append(
            lines, arena_printf(progress->arena, "%s%s%s", headers->items[i], *value ? ": " : ";", value));
    }
    arena_defer(progress->arena, free_header_lines, lines);
    curl_easy_setopt(progress->easy, CURLOPT_HTTPHEADER, lines);
    return STATUS_OK;
}

static void set_method(struct progress *progress)
{
    CURL *easy = progress->easy;
    const char *method = progress->call->method ? progress->call->method : "GET";

    if (body_size(progress->call) > 0 || text_equal(method, "PUT") || text_equal(method, "POST")) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(progress->call));
    }
    if (text_equal(method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
}

static void set_options(struct progress *progress, const struct url *url)
{
    CURL *easy = progress->easy;
    const struct http_call *call = progress->call;

    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sinter");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, progress->problem);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)call->send_once);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)(call->connect_timeout_ms ? call->connect_timeout_ms : 10 * SECOND_MS));
    if (call->accept_gzip)
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    if (call->proxy || url_host_is_loopback(url))
        curl_easy_setopt(easy, CURLOPT_PROXY, call->proxy ? call->proxy : "");
    if (call->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, call->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, progress);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, progress);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, progress);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, progress);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, progress);
}

static enum status check_time(const struct progress *progress, struct error *err)
{
    const struct http_call *call = progress->call;
    int64_t stall_ms = call->stall_timeout_ms ? call->stall_timeout_ms : MINUTE_MS;

    TRY(cancel_check(call->cancel, err));
    TRY(cutoff_check(err));
    if (call->deadline_ms && clock_now_ms() >= call->deadline_ms)
        return error_set(err, STATUS_UNAVAILABLE, "no reply came in time");
    if (progress->reply->sends > 0 && (clock_steady_us() - progress->moved_us) / 1000 >= stall_ms)
        return error_set(err, STATUS_UNAVAILABLE, "nothing came for %s", units_duration(stall_ms).text);
    return STATUS_OK;
}

static enum status drive(CURLM *multi, struct progress *progress, struct error *err)
{
    for (int running = 1, queued, wait_ms;;) {
        TRY(check_time(progress, err));

        CURLMcode code = curl_multi_perform(multi, &running);
        if (code == CURLM_OK && running) {
            TRY(peer_call_watch(&progress->peer_call, &wait_ms, err));
            code = curl_multi_poll(multi, NULL, 0, wait_ms, NULL);
        }
        if (code != CURLM_OK)
            return error_set(err, STATUS_UNAVAILABLE, "%s", curl_multi_strerror(code));
        if (running)
            continue;

        const CURLMsg *message = curl_multi_info_read(multi, &queued);
        CURLcode result = message ? message->data.result : CURLE_FAILED_INIT;
        if (progress->failed)
            return err->status;
        if (result == CURLE_OK)
            return STATUS_OK;
        /* Details about a proxy may quote its URL, with its password. */
        bool plain = !*progress->problem || result == CURLE_COULDNT_RESOLVE_PROXY ||
                     strstr(progress->problem, "proxy");
        return error_set(err, STATUS_UNAVAILABLE, "%s",
                         plain ? curl_easy_strerror(result) : progress->problem);
    }
}

enum status http_send(struct arena *arena, const struct http_call *call, struct http_reply *reply,
                      struct error *err)
{
    struct progress progress = {.arena = arena, .call = call, .reply = reply, .err = err};
    struct url url;
    long code = 0;

    *reply = (struct http_reply){.body = bytes_of("", 0)};
    TRY(url_parse(arena, call->url, &url, err));

    struct http_session *session = http_session_take(url.origin);
    progress.easy = session->easy;
    progress.body = buffer_in(arena);
    set_options(&progress, &url);
    set_method(&progress);
    enum status status = set_headers(&progress, err);
    if (status == STATUS_OK) {
        curl_multi_add_handle(session->multi, session->easy);
        peer_call_begin(&progress.peer_call, call->peer ? call->peer : url.origin, call->table);
        status = drive(session->multi, &progress, err);
        curl_easy_getinfo(session->easy, CURLINFO_RESPONSE_CODE, &code);
        peer_call_end(&progress.peer_call,
                      (status == STATUS_OK || status == STATUS_OVERLOADED) && !http_is_unable((int)code));
        curl_multi_remove_handle(session->multi, session->easy);
    }
    /* After a failure it has no connection to keep, but libcurl's own descriptors. */
    if (status == STATUS_OK)
        http_session_return(session);
    else
        http_session_close(session);
    arena_trim_reserve(arena);
    if (status != STATUS_OK)
        return status == STATUS_CANCELLED ? status : error_wrap(err, "%s", url.origin);
    reply->code = (int)code;
    reply->body = bytes_of(buffer_text(progress.body), progress.body->size);
    return STATUS_OK;
}

void http_add_header(struct arena *arena, struct http_call *call, const char *name, const char *value)
{
    strings_add(arena, &call->headers, name);
    strings_add(arena, &call->headers, value);
}

const char *http_header(const struct strings *headers, const char *name)
{
    for (size_t i = 0; i + 1 < headers->count; i += 2) {
        if (strcasecmp(headers->items[i], name) == 0)
            return headers->items[i + 1];
    }
    return NULL;
}

bool http_is_unable(int code)
{
    return code == 429 || code == 502 || code == 503 || code == 504;
}

int64_t http_retry_after_ms(const struct http_reply *reply)
{
    const char *text = http_header(&reply->headers, "Retry-After");
    int64_t seconds = 0;

    return text && text_to_int64(text, &seconds) ? CLAMP(seconds, 0, 3600) * SECOND_MS : 0;
}
