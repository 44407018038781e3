#include "catalog-client/rest/transport.h"

#include "base/arena_meter.h"
#include "base/backoff.h"
#include "base/blocking.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/errors.h"
#include "formats/iceberg/table.h"

#define MAX_CONNECT_MS (10 * SECOND_MS)

enum {
    MAX_SENDS = 4,
    MIN_SECRET_BYTES = 8,
    REFUSAL_JSON_DEPTH = 16,
};

static const struct backoff_policy retry_waits = {
    .first_ms = 100, .max_ms = BACKOFF_NO_CAP, .jitter = JITTER_UPPER_HALF};

/* One request, through all its sends. */
struct retried_request {
    const struct rest_transport *transport;
    const struct rest_request *request;
    bool only_reads;
    const char *token;
    int64_t deadline_ms;
    bool renewed; /* Sinter's own credentials have been replaced once, after a refusal */

    /* Of the last send. */
    struct rest_credentials sent_with;
    enum contact contact;
};

enum status rest_transport_init(struct arena *arena, const struct json *properties, struct outage *outage,
                                struct rest_transport *transport, struct error *err)
{
    *transport =
        (struct rest_transport){.outage = outage, .ca_file = json_get_text(properties, "ssl.cabundle")};
    TRY_IN(url_parse(arena, json_get_text(properties, "uri"), &(struct url){0}, err), "uri");
    if (json_get(properties, "ssl.client.cert"))
        return error_set(err, STATUS_INVALID, "ssl.client.cert: client certificates are not supported");
    TRY(outage_read_timeout(properties, &transport->timeout_ms, err));
    return rest_auth_new(arena, properties, &transport->auth, err);
}

/* Some encoders escape the '/' and '=' of Base64, which would hide a secret from the search below. Printing
 * the JSON again leaves them plain. */
static char *with_plain_escapes(struct arena *arena, struct bytes body)
{
    struct json *json;
    struct error err;

    if (json_parse(arena, body, REFUSAL_JSON_DEPTH, &json, &err) == STATUS_OK && json)
        return arena_strdup(arena, json_print(json));
    return arena_strndup(arena, body.data, body.size);
}

/* A server may quote a header in its refusal, which then reaches logs and replies. */
static void blank_secrets(struct arena *arena, const struct strings *headers, struct http_reply *reply)
{
    static const char *const harmless[] = {"Accept", "Content-Type", "Host", "X-Iceberg-Access-Delegation"};
    char *body = with_plain_escapes(arena, reply->body);

    for (size_t i = 0; i < headers->count; i += 2) {
        /* The secret is the last word, as in "Bearer TOKEN". */
        const char *space = strrchr(headers->items[i + 1], ' ');
        const char *secret = space ? space + 1 : headers->items[i + 1];
        size_t size = strlen(secret);
        bool is_secret = size >= MIN_SECRET_BYTES;

        for (size_t k = 0; k < COUNT_OF(harmless); k++)
            is_secret &= !text_equal(headers->items[i], harmless[k]);
        for (char *at = body; is_secret && (at = strstr(at, secret)); at += size)
            memset(at, '*', size);
    }
    reply->body = bytes_of_text(body);
}

static enum status send_once(struct retried_request *retried, struct arena *arena, struct http_reply *reply,
                             struct error *err)
{
    const struct rest_request *request = retried->request;
    int64_t start_ms = clock_now_ms();
    struct http_call call = {.method = request->method,
                             .url = request->url,
                             .headers = request->headers,
                             .body = request->body,
                             .max_reply_bytes = MAX_METADATA_BYTES,
                             .accept_gzip = true,
                             .deadline_ms = retried->deadline_ms,
                             .connect_timeout_ms = MAX_CONNECT_MS,
                             .stall_timeout_ms = NEVER,
                             .ca_file = retried->transport->ca_file,
                             .send_once = !retried->only_reads};
    bool unreachable = false;

    *reply = (struct http_reply){0};
    enum status status = rest_auth_apply(retried->transport->auth, arena, retried->token, &call,
                                         &retried->sent_with, &unreachable, err);
    if (status == STATUS_OK) {
        arena_meter(arena);
        status = http_send(arena, &call, reply, err);
        unreachable = status == STATUS_UNAVAILABLE || http_is_unable(reply->code);
    }
    bool late = status != STATUS_OK && clock_now_ms() >= MIN(retried->deadline_ms, start_ms + MAX_CONNECT_MS);

    if (unreachable)
        retried->contact = late ? CONTACT_TIMED_OUT : CONTACT_FAILED;
    else
        retried->contact = CONTACT_ANSWERED;
    if (status == STATUS_OK && reply->code >= 300)
        blank_secrets(arena, &call.headers, reply);
    return status;
}

/* Whether the code refuses the credentials, and the next send will have others. */
static bool switch_credentials(struct retried_request *retried, int code)
{
    if (!rest_is_unauthenticated(code) && code != 403)
        return false;
    /* The table's token has expired, so Sinter's own credentials take over. */
    if (retried->token && rest_is_unauthenticated(code)) {
        retried->token = NULL;
        return true;
    }
    if (retried->renewed)
        return false;
    retried->renewed = true;
    return rest_auth_reject(retried->transport->auth, &retried->sent_with, code);
}

/* Waits first, if the request is to be sent again. */
static bool should_send_again(struct retried_request *retried, int sends, enum status status,
                              const struct http_reply *reply)
{
    int64_t backoff_ms = backoff_wait_ms(retry_waits, sends - 1);
    int64_t wait_ms = MAX(backoff_ms, http_retry_after_ms(reply));
    bool is_safe_to_repeat = retried->only_reads || reply->sends == 0 || reply->code == 429;
    struct error err;

    if (sends == MAX_SENDS || blocking_is_interrupted())
        return false;
    if (status == STATUS_OK && switch_credentials(retried, reply->code))
        return true;
    if (!is_safe_to_repeat || retried->contact != CONTACT_FAILED)
        return false;
    /* The send needs time too, so the wait may take only half of what is left. */
    if (clock_now_ms() + 2 * wait_ms >= retried->deadline_ms)
        return false;
    return blocking_sleep(NULL, wait_ms, clock_steady_us(), &err) == STATUS_OK;
}

enum status rest_send(const struct rest_transport *transport, struct arena *arena,
                      const struct rest_request *request, struct http_reply *reply, struct error *err)
{
    struct retried_request retried = {
        .transport = transport,
        .request = request,
        .only_reads =
            !request->method || text_equal(request->method, "GET") || text_equal(request->method, "HEAD"),
        .token = request->token,
        .deadline_ms = clock_now_ms() + transport->timeout_ms,
    };
    enum status status;
    struct outage_call call;
    int sends = 0;

    *reply = (struct http_reply){0};
    TRY(outage_enter(transport->outage, &call, hash_bytes(bytes_of_text(request->url), 0), err));
    do
        status = send_once(&retried, arena, reply, err);
    while (should_send_again(&retried, ++sends, status, reply));
    outage_leave(transport->outage, &call, retried.contact, err);
    if (status == STATUS_OK)
        return STATUS_OK;
    bool may_have_written = !retried.only_reads && reply->sends > 0;

    err->status = may_have_written ? STATUS_OUTCOME_UNKNOWN : STATUS_UNAVAILABLE;
    return err->status;
}
