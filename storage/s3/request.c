/* One S3 request with its retries. Every request that Sinter makes can be repeated without harm.
 *
 * The waits between tries double, with jitter, and add up to 11 s at most with the default settings. No new
 * try begins after two minutes without progress. A download that is cut short resumes where it ended, on
 * condition that the object is unchanged. No redirect is followed, so credentials go only to the endpoint. A
 * reply that names another region, or rejects the keys, has that corrected and the request sent again at
 * once. */
#include "storage/s3/client.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/cutoff.h"
#include "base/metrics.h"
#include "base/peer.h"
#include "base/rate.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    MAX_RETRY_MS = 2 * MINUTE_MS, /* without progress; time-outs would otherwise add up */
    MAX_CORRECTIONS = 3,
};

enum remedy {
    GIVE_UP,
    RETRY_AFTER_WAIT,
    RETRY_AT_ONCE, /* the keys or the region have been corrected */
};

struct attempt {
    const struct storage *storage;
    struct arena *arena;
    const struct s3_client *client;
    const struct s3_request *request;
    struct s3_reply *reply;
    const char *bucket;
    const char *peer;
    const char *region;
    struct aws_keys keys;
    enum remedy remedy;
};

static pthread_mutex_t rate_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct rate rate;

void storage_limit_rate(int64_t per_second)
{
    pthread_mutex_lock(&rate_mutex);
    rate = (struct rate){.per_second = (double)per_second, .burst = 1 + (double)per_second / 10};
    pthread_mutex_unlock(&rate_mutex);
}

/* A token is spent at once, even if it has not been earned yet. So requests that wait go in the order in
 * which they came. */
static enum status await_rate_token(const struct storage *storage, struct error *err)
{
    int64_t wait_ms = 0;

    pthread_mutex_lock(&rate_mutex);
    if (rate.per_second > 0 && !storage->unlimited) {
        wait_ms = rate_wait_ms(&rate, clock_now_ms());
        rate_spend(&rate);
    }
    pthread_mutex_unlock(&rate_mutex);
    metrics_add(COUNT_STORAGE_DELAYS, wait_ms > 0);
    return cutoff_sleep(storage->cancel, wait_ms, err);
}

/* A request that was never sent costs no token. So the retries for a storage that is down slow no other
 * storage. */
static void refund_rate_token(const struct storage *storage)
{
    pthread_mutex_lock(&rate_mutex);
    if (rate.per_second > 0 && !storage->unlimited)
        rate_refund(&rate);
    pthread_mutex_unlock(&rate_mutex);
}

void s3_add_header(struct arena *arena, struct s3_request *request, const char *name, const char *value)
{
    strings_add(arena, &request->headers, name);
    strings_add(arena, &request->headers, value);
}

static void add_headers(struct arena *arena, struct http_call *call, const struct strings *headers)
{
    for (size_t i = 0; i < headers->count; i++)
        strings_add(arena, &call->headers, headers->items[i]);
}

static void prepare_download(struct arena *arena, const struct s3_download *download, struct http_call *call)
{
    struct file_part *part = ARENA_NEW(arena, struct file_part);
    long long first = download->offset, end = download->end;

    *part = (struct file_part){download->file, first, (end ? end : INT64_MAX) - first};
    call->reply_file = part;
    if (end)
        http_add_header(arena, call, "Range", arena_printf(arena, "bytes=%lld-%lld", first, end - 1));
    else if (first)
        http_add_header(arena, call, "Range", arena_printf(arena, "bytes=%lld-", first));
    if (download->etag)
        http_add_header(arena, call, "If-Match", download->etag);
}

static enum status prepare(struct attempt *attempt, struct http_call *call, struct error *err)
{
    const struct s3_client *client = attempt->client;
    const struct s3_request *request = attempt->request;
    struct arena *arena = attempt->arena;

    *call = (struct http_call){.method = request->method,
                               .body = request->body,
                               .body_file = request->body_file,
                               .max_reply_bytes = request->max_reply_bytes,
                               .deadline_ms = attempt->storage->deadline_ms,
                               .connect_timeout_ms = client->connect_timeout_ms,
                               .stall_timeout_ms = client->stall_timeout_ms,
                               .cancel = attempt->storage->cancel,
                               .peer = attempt->peer,
                               .table = s3_table_of(request->uri),
                               .ca_file = client->ca_file,
                               .proxy = client->proxy};
    attempt->region = s3_region(arena, client, attempt->bucket);
    TRY(s3_url(arena, client, attempt->region, request, &call->url, err));
    add_headers(arena, call, &request->headers);
    if (request->begins_object)
        add_headers(arena, call, &client->object_headers);
    if (request->begins_object || (request->touches_content && client->encryption == SSE_CUSTOMER))
        add_headers(arena, call, &client->encryption_headers);
    if (request->download)
        prepare_download(arena, request->download, call);
    /* This comes before the rate limit, so that a silent table spends no token. The write-ahead log is
     * exempt, since it has time limits of its own. */
    if (!attempt->storage->unlimited)
        TRY(peer_admit(call->peer, call->table, err));
    TRY(await_rate_token(attempt->storage, err));
    if (!client->source)
        return STATUS_OK;
    if (aws_source_keys(client->source, arena, call->cancel, &attempt->keys, err) != STATUS_OK) {
        if (client->offers_signing)
            return error_wrap(err, "the catalog offers remote signing, which Sinter lacks");
        return err->status;
    }
    return sigv4_sign(arena, call, &attempt->keys, (struct sigv4_scope){attempt->region, "s3"},
                      clock_now_ms(), err);
}

static bool download_is_complete(const struct s3_download *download)
{
    int64_t end = download->end ? download->end : INT64_MAX;

    return download->offset == MIN(end, download->total_bytes);
}

/* Keeps the bytes that have come, if they are known to be of the range that was asked for. Those of a reply
 * that was cut short are kept only if it had an ETag, which the next try can insist on. */
static enum status take_download(struct s3_download *download, const struct http_reply *reply, bool whole,
                                 struct error *err)
{
    const char *range = http_header(&reply->headers, "Content-Range"); /* "bytes FIRST-LAST/TOTAL" */
    const char *etag = http_header(&reply->headers, "ETag");
    const char *total = http_header(&reply->headers, "Content-Length");
    int64_t first = 0;

    if (range) {
        const char *slash = strchr(range, '/');

        total = slash ? slash + 1 : NULL;
        if (text_starts_with(range, "bytes "))
            first = strtoll(range + strlen("bytes "), NULL, 10);
    }
    if (first != download->offset)
        return error_set(err, STATUS_UNAVAILABLE, "S3 sent another range than was asked for");
    if (!whole && !etag)
        return STATUS_OK;
    download->etag = download->etag ? download->etag : etag;
    download->offset += reply->file_bytes;
    if (!total || !text_to_int64(total, &download->total_bytes))
        download->total_bytes = whole && !range ? download->offset : INT64_MAX;
    if (whole && !download_is_complete(download))
        return error_set(err, STATUS_UNAVAILABLE, "the download ended early");
    return STATUS_OK;
}

static bool is_among(const char *error_code, const char *const *codes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(error_code, codes[i]))
            return true;
    }
    return false;
}

bool s3_is_transient(const char *error_code)
{
    static const char *const codes[] = {"InternalError",  "SlowDown",         "ServiceUnavailable",
                                        "RequestTimeout", "OperationAborted", "ConditionalRequestConflict",
                                        "IncompleteBody", "BadDigest",        "XAmzContentSHA256Mismatch"};

    return is_among(error_code, codes, COUNT_OF(codes));
}

static bool may_be_stale_keys(const struct s3_reply *reply)
{
    static const char *const codes[] = {"ExpiredToken", "InvalidToken", "InvalidTokenId",
                                        "TokenRefreshRequired", "InvalidAccessKeyId"};

    /* The reply to a HEAD has no body to give a code. */
    if (!*reply->error_code)
        return reply->http.code == 400 || reply->http.code == 403;
    return is_among(reply->error_code, codes, COUNT_OF(codes));
}

static enum remedy remedy_for(struct attempt *attempt)
{
    const struct s3_reply *reply = attempt->reply;
    const char *region = http_header(&reply->http.headers, "x-amz-bucket-region");
    int code = reply->http.code;
    bool is_server_fault = code >= 500 && code != 501;
    bool asks_for_retry = code == 429 || code == 408;
    bool may_be_wrong_region = code == 301 || code == 307 || code == 400;

    if (is_server_fault || asks_for_retry || s3_is_transient(reply->error_code))
        return RETRY_AFTER_WAIT;
    if (!region)
        region = xml_child_text(reply->document, "Region");
    bool names_other_region = may_be_wrong_region && region && !text_equal(region, attempt->region);

    if (names_other_region && s3_learn_region(attempt->arena, attempt->client, attempt->bucket, region))
        return RETRY_AT_ONCE;
    if (attempt->client->source && may_be_stale_keys(reply) &&
        aws_source_reject(attempt->client->source, &attempt->keys))
        return RETRY_AT_ONCE;
    return GIVE_UP;
}

static bool quotes(const char *message, const char *secret)
{
    return secret && strstr(message, secret);
}

/* A server may repeat a request's headers in its message, which goes into logs and replies. */
static bool quotes_a_secret(const struct attempt *attempt, const char *message)
{
    const struct aws_keys *keys = &attempt->keys;
    const char *customer_key =
        http_header(&attempt->client->encryption_headers, "x-amz-server-side-encryption-customer-key");

    return quotes(message, keys->secret) || quotes(message, keys->token) || quotes(message, keys->id) ||
           quotes(message, customer_key);
}

static enum status fail_with_reply(struct attempt *attempt, struct error *err)
{
    const struct s3_reply *reply = attempt->reply;
    const char *message = xml_child_text(reply->document, "Message");
    int code = reply->http.code;

    /* Only S3's own word counts: a missing bucket or a gateway's 404 says nothing of the file. */
    bool names_missing_key =
        text_equal(reply->error_code, "NoSuchKey") || text_equal(attempt->request->method, "HEAD");

    if (code == 404 && names_missing_key)
        return error_set(err, STATUS_NOT_FOUND, "there is no such object");
    if (!message || quotes_a_secret(attempt, message))
        message = "";
    attempt->remedy = remedy_for(attempt);
    error_set(err, code == 412 ? STATUS_CONFLICT : STATUS_UNAVAILABLE, "S3 answered %d %.64s%s%.400s", code,
              reply->error_code, *message ? ": " : "", message);
    err->denied = text_equal(reply->error_code, "AccessDenied");
    return err->status;
}

/* S3 answers a slow request with 200 at once, and any error then comes in the body. */
static enum status check_reply(struct attempt *attempt, struct error *err)
{
    struct s3_reply *reply = attempt->reply;
    const char *wanted = attempt->request->document;
    bool good = reply->http.code / 100 == 2;

    if (good && !wanted)
        return STATUS_OK;
    const char *root = "";

    if (xml_parse(attempt->arena, reply->http.body, &reply->document, err) == STATUS_OK)
        root = reply->document->name;
    const char *code = text_equal(root, "Error") ? xml_child_text(reply->document, "Code") : NULL;

    if (good && text_equal(root, wanted))
        return STATUS_OK;
    reply->error_code = code ? code : "";
    if (!good || code)
        return fail_with_reply(attempt, err);
    attempt->remedy = RETRY_AFTER_WAIT;
    return error_set(err, STATUS_UNAVAILABLE, "the reply is not S3's %s; check s3.endpoint", wanted);
}

static enum status try_once(struct attempt *attempt, struct error *err)
{
    struct s3_download *download = attempt->request->download;
    struct http_reply *http = &attempt->reply->http;
    struct http_call call;

    *attempt->reply = (struct s3_reply){.error_code = ""};
    attempt->remedy = GIVE_UP;
    TRY(prepare(attempt, &call, err));

    enum status status = http_send(attempt->arena, &call, http, err);
    if (http->sends == 0)
        refund_rate_token(attempt->storage);
    metrics_add(COUNT_STORAGE_REQUESTS, 1);
    metrics_add(COUNT_STORAGE_READ_BYTES, http->file_bytes + (int64_t)http->body.size);
    bool has_content = http->file_bytes > 0 || http->code / 100 == 2;

    if (download && has_content && take_download(download, http, status == STATUS_OK, err) != STATUS_OK)
        status = err->status;
    /* A bad setting, or a range that is ignored, must not pass for a damaged file. */
    if (status == STATUS_INVALID || (status == STATUS_UNSUPPORTED && download))
        return err->status = STATUS_UNAVAILABLE;
    if (status == STATUS_UNAVAILABLE && !blocking_is_interrupted())
        attempt->remedy = RETRY_AFTER_WAIT;
    TRY(status);
    TRY(check_reply(attempt, err));
    metrics_add(COUNT_STORAGE_WRITTEN_BYTES, call.body_file ? call.body_file->size : (int64_t)call.body.size);
    return STATUS_OK;
}

static int64_t back_off_ms(const struct attempt *attempt, int64_t failures)
{
    const struct s3_client *client = attempt->client;
    struct backoff_policy policy = {client->min_wait_ms, client->max_wait_ms, JITTER_UPPER_HALF};
    int64_t asked_ms = MIN(http_retry_after_ms(&attempt->reply->http), client->max_wait_ms);
    int64_t drawn_ms = backoff_wait_ms(policy, failures);

    return MAX(drawn_ms, asked_ms);
}

static enum status send_with_retries(struct attempt *attempt, struct error *err)
{
    const struct storage *storage = attempt->storage;
    const struct s3_download *download = attempt->request->download;
    int64_t failures = 0, corrections = 0, since_us = clock_steady_us();

    for (;;) {
        int64_t offset = download ? download->offset : 0;
        enum status status = try_once(attempt, err);

        if (status == STATUS_OK || attempt->remedy == GIVE_UP || attempt->request->only_once)
            return status;
        /* A download that has made progress gets all its retries again. */
        if (download && download->offset > offset) {
            if (download_is_complete(download))
                return STATUS_OK;
            failures = 0;
            since_us = clock_steady_us();
        }
        int64_t wait_ms = 0;

        if (attempt->remedy == RETRY_AT_ONCE) {
            if (++corrections > MAX_CORRECTIONS)
                return status;
        } else {
            int64_t elapsed_ms = (clock_steady_us() - since_us) / 1000;

            if (failures >= attempt->client->retries || elapsed_ms >= MAX_RETRY_MS)
                return status;
            wait_ms = back_off_ms(attempt, failures++);
        }
        if (storage->deadline_ms && clock_now_ms() + wait_ms >= storage->deadline_ms)
            return status;
        if (wait_ms > 0)
            TRY(peer_back_off(attempt->peer, storage->cancel, wait_ms, since_us, err));
        metrics_add(COUNT_STORAGE_RETRIES, 1);
    }
}

enum status s3_send(const struct storage *storage, struct arena *arena, const struct s3_request *request,
                    struct s3_reply *reply, struct error *err)
{
    struct attempt attempt = {storage, arena, s3_client_for(storage, request->uri),
                              request, reply, .bucket = s3_bucket(arena, request->uri)};

    attempt.peer = s3_peer(arena, attempt.client, attempt.bucket);
    *reply = (struct s3_reply){.error_code = ""};
    enum status status = send_with_retries(&attempt, err);
    if (status == STATUS_OK || status == STATUS_CANCELLED)
        return status;
    if (err->cause == CAUSE_NONE)
        err->cause = CAUSE_OBJECT_STORE;
    return error_wrap(err, "cannot %s %s", request->verb, request->uri);
}
