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
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
    MAX_HEADER_BYTES = 256 * KIB,
    TRANSFER_BUFFER_BYTES = 128 * KIB,
    DEFAULT_MAX_REPLY_BYTES = 16 * MIB,
    MIN_ERROR_REPLY_BYTES = 64 * KIB,
    DEFAULT_CONNECT_TIMEOUT_MS = 10 * SECOND_MS,
    DEFAULT_STALL_TIMEOUT_MS = MINUTE_MS,
    MAX_RETRY_AFTER_SECONDS = 3600,
};

/* One call in progress. */
struct transfer {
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

static void note_progress(struct transfer *transfer, size_t bytes)
{
    transfer->moved_us = clock_steady_us();
    peer_call_moved(&transfer->peer_call, bytes);
}

/* libcurl calls this with a connection in hand, each time that it is about to send the request. */
static int before_send(void *context, char *remote, char *local, int remote_port, int local_port)
{
    struct transfer *transfer = context;

    (void)remote, (void)local, (void)remote_port, (void)local_port;
    if (transfer->call->send_once && transfer->reply->sends > 0) {
        transfer->failed = true;
        error_set(transfer->err, STATUS_UNAVAILABLE, "the connection was closed without a reply");
        return CURL_PREREQFUNC_ABORT;
    }
    transfer->reply->sends++;
    transfer->moved_us = clock_steady_us();
    return CURL_PREREQFUNC_OK;
}

static size_t read_request_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct file_part *part = transfer->call->body_file;
    ssize_t step = MIN((int64_t)(size * count), body_size(transfer->call) - transfer->sent_bytes);

    if (step > 0 && !part) {
        memcpy(data, transfer->call->body.data + transfer->sent_bytes, (size_t)step);
    } else if (step > 0) {
        step = pread(part->file, data, (size_t)step, part->offset + transfer->sent_bytes);
        if (step <= 0) {
            transfer->failed = true;
            error_set(transfer->err, STATUS_UNAVAILABLE, "cannot read the file that is being sent");
            return CURL_READFUNC_ABORT;
        }
    }
    transfer->sent_bytes += step;
    note_progress(transfer, (size_t)step);
    return (size_t)step;
}

static int rewind_body(void *context, curl_off_t offset, int whence)
{
    struct transfer *transfer = context;

    transfer->sent_bytes = offset;
    return whence == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t refuse_size(struct transfer *transfer, int64_t max_bytes)
{
    transfer->failed = true;
    error_too_large(transfer->err, "the reply is larger than", max_bytes);
    return 0;
}

void http_add_header_line(struct arena *arena, struct strings *headers, struct bytes line)
{
    const uint8_t *colon = memchr(line.data, ':', line.size);

    if (bytes_start_with(line, "HTTP/")) {
        *headers = (struct strings){0}; /* those so far were of an interim reply */
    } else if (colon) {
        size_t name_size = (size_t)(colon - line.data);
        struct bytes value = text_trim(bytes_of(colon + 1, line.size - name_size - 1));

        strings_add(arena, headers, arena_strndup(arena, line.data, name_size));
        strings_add(arena, headers, arena_strndup(arena, value.data, value.size));
    }
}

static size_t receive_header(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;

    size *= count;
    note_progress(transfer, size);
    transfer->header_bytes += size;
    if (transfer->header_bytes > MAX_HEADER_BYTES)
        return refuse_size(transfer, MAX_HEADER_BYTES);
    http_add_header_line(transfer->arena, &transfer->reply->headers, bytes_of(data, size));
    return size;
}

static size_t store_in_file(struct transfer *transfer, const char *data, size_t size)
{
    const struct file_part *part = transfer->call->reply_file;
    int64_t *stored = &transfer->reply->file_bytes;

    if ((int64_t)size > part->size - *stored)
        return refuse_size(transfer, part->size);
    if (!files_write_at(part->file, part->offset + *stored, bytes_of(data, size))) {
        transfer->failed = true;
        error_from_errno(transfer->err, "cannot store the reply");
        return 0;
    }
    *stored += (int64_t)size;
    return size;
}

/* Reserves the stated size. A compressed or chunked body states none that helps, so its room doubles. */
static enum status reserve_body(struct transfer *transfer, size_t size, int64_t max_bytes)
{
    int64_t needed = (int64_t)(transfer->body->size + size);
    curl_off_t stated = 0;

    if (needed <= (int64_t)transfer->reserved_bytes)
        return STATUS_OK;
    curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &stated);
    transfer->reserved_bytes = (size_t)MIN(stated >= needed ? stated : needed * 2, max_bytes);
    enum status status =
        arena_reserve(transfer->arena, transfer->reserved_bytes - transfer->body->size, transfer->err);

    note_progress(transfer, 0); /* a wait for memory is no stall */
    return status;
}

static size_t receive_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_call *call = transfer->call;
    int64_t max_bytes = call->max_reply_bytes ? call->max_reply_bytes : DEFAULT_MAX_REPLY_BYTES;
    long code = 0;

    size *= count;
    note_progress(transfer, size);
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &code);
    if (call->reply_file && http_is_success((int)code))
        return store_in_file(transfer, data, size);
    /* A small bound on the content must not hide the reason for a refusal. */
    if (!http_is_success((int)code))
        max_bytes = MAX(max_bytes, MIN_ERROR_REPLY_BYTES);
    if ((int64_t)(transfer->body->size + size) > max_bytes)
        return refuse_size(transfer, max_bytes);
    if (reserve_body(transfer, size, max_bytes) != STATUS_OK) {
        /* Callers take STATUS_UNAVAILABLE for the server's fault. */
        if (transfer->err->status == STATUS_UNAVAILABLE)
            transfer->err->status = STATUS_OVERLOADED;
        transfer->failed = true;
        return 0;
    }
    arena_charge(transfer->arena, size);
    buffer_add(transfer->body, data, size);
    return size;
}

static void free_header_lines(void *lines)
{
    curl_slist_free_all(lines);
}

static enum status set_headers(struct transfer *transfer, struct error *err)
{
    const struct strings *headers = &transfer->call->headers;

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

        /* To libcurl, "Name:" removes a header and "Name;" sends an empty one. */
        lines = curl_slist_append(
            lines, arena_printf(transfer->arena, "%s%s%s", headers->items[i], *value ? ": " : ";", value));
    }
    arena_defer(transfer->arena, free_header_lines, lines);
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, lines);
    return STATUS_OK;
}

static void set_method(struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    const char *method = transfer->call->method ? transfer->call->method : "GET";

    if (body_size(transfer->call) > 0 || text_equal(method, "PUT") || text_equal(method, "POST")) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(transfer->call));
    }
    if (text_equal(method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
}

static void set_options(struct transfer *transfer, const struct url *url)
{
    CURL *easy = transfer->easy;
    const struct http_call *call = transfer->call;

    curl_easy_setopt(easy, CURLOPT_URL, call->url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sinter");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->problem);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)call->send_once);
    curl_easy_setopt(
        easy, CURLOPT_CONNECTTIMEOUT_MS,
        (long)(call->connect_timeout_ms ? call->connect_timeout_ms : DEFAULT_CONNECT_TIMEOUT_MS));
    if (call->accept_gzip)
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    if (call->proxy || url_host_is_loopback(url))
        curl_easy_setopt(easy, CURLOPT_PROXY, call->proxy ? call->proxy : "");
    if (call->ca_file) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, call->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_request_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

static enum status check_time(const struct transfer *transfer, struct error *err)
{
    const struct http_call *call = transfer->call;
    int64_t stall_ms = call->stall_timeout_ms ? call->stall_timeout_ms : DEFAULT_STALL_TIMEOUT_MS;

    TRY(cancel_check(call->cancel, err));
    TRY(cutoff_check(err));
    if (call->deadline_ms && clock_now_ms() >= call->deadline_ms)
        return error_set(err, STATUS_UNAVAILABLE, "no reply came in time");
    if (transfer->reply->sends > 0 && (clock_steady_us() - transfer->moved_us) / 1000 >= stall_ms)
        return error_set(err, STATUS_UNAVAILABLE, "nothing came for %s", units_duration(stall_ms).text);
    return STATUS_OK;
}

static enum status result_of(CURLM *multi, const struct transfer *transfer, struct error *err)
{
    int queued;
    const CURLMsg *message = curl_multi_info_read(multi, &queued);
    CURLcode result = message ? message->data.result : CURLE_FAILED_INIT;

    if (transfer->failed)
        return err->status;
    if (result == CURLE_OK)
        return STATUS_OK;
    /* libcurl's details about a proxy may quote its URL, with its password. */
    bool is_about_proxy = result == CURLE_COULDNT_RESOLVE_PROXY || strstr(transfer->problem, "proxy");
    bool shows_details = *transfer->problem && !is_about_proxy;

    return error_set(err, STATUS_UNAVAILABLE, "%s",
                     shows_details ? transfer->problem : curl_easy_strerror(result));
}

static enum status run_transfer(CURLM *multi, struct transfer *transfer, struct error *err)
{
    for (int running = 1, wait_ms; running;) {
        TRY(check_time(transfer, err));

        CURLMcode code = curl_multi_perform(multi, &running);
        if (code == CURLM_OK && running) {
            TRY(peer_call_watch(&transfer->peer_call, &wait_ms, err));
            code = curl_multi_poll(multi, NULL, 0, wait_ms, NULL);
        }
        if (code != CURLM_OK)
            return error_set(err, STATUS_UNAVAILABLE, "%s", curl_multi_strerror(code));
    }
    return result_of(multi, transfer, err);
}

enum status http_send(struct arena *arena, const struct http_call *call, struct http_reply *reply,
                      struct error *err)
{
    struct transfer transfer = {.arena = arena, .call = call, .reply = reply, .err = err};
    struct url url;
    long code = 0;

    *reply = (struct http_reply){.body = bytes_of("", 0)};
    TRY(url_parse(arena, call->url, &url, err));

    struct http_session *session = http_session_take(url.origin);
    transfer.easy = session->easy;
    transfer.body = buffer_in(arena);
    set_options(&transfer, &url);
    set_method(&transfer);
    enum status status = set_headers(&transfer, err);
    if (status == STATUS_OK) {
        curl_multi_add_handle(session->multi, session->easy);
        peer_call_begin(&transfer.peer_call, call->peer ? call->peer : url.origin, call->table);
        status = run_transfer(session->multi, &transfer, err);
        curl_easy_getinfo(session->easy, CURLINFO_RESPONSE_CODE, &code);
        /* STATUS_OVERLOADED means that Sinter had no memory for the reply. */
        bool has_replied = status == STATUS_OK || status == STATUS_OVERLOADED;

        peer_call_end(&transfer.peer_call, has_replied && !http_is_unable((int)code));
        curl_multi_remove_handle(session->multi, session->easy);
    }
    /* A session that has failed has no connection left, and would only hold libcurl's own descriptors. */
    if (status == STATUS_OK)
        http_session_return(session);
    else
        http_session_close(session);
    arena_trim_reserve(arena);
    if (status == STATUS_CANCELLED)
        return status;
    TRY_IN(status, "%s", url.origin);
    reply->code = (int)code;
    reply->body = bytes_of(buffer_text(transfer.body), transfer.body->size);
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

    if (!text || !text_to_int64(text, &seconds))
        return 0;
    return CLAMP(seconds, 0, MAX_RETRY_AFTER_SECONDS) * SECOND_MS;
}
