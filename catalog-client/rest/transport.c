#include "catalog-client/rest/transport.h"

#include "base/arena_meter.h"
#include "base/blocking.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/random.h"
#include "base/text.h"
#include "base/url.h"
#include "formats/iceberg/table.h"

#define MAX_CONNECT_MS (10 * SECOND_MS)

enum {
    MAX_SENDS = 4,
    FIRST_WAIT_MS = 100,
    MIN_SECRET_BYTES = 8,
    REFUSAL_JSON_DEPTH = 16,
};

/* One request, through all its sends. */
struct retried_request {
    const struct rest_transport *transport;
    const struct rest_request *request;
    bool only_reads;
    const char *token;
    int64_t deadline_ms;
    bool renewed; /* the credentials have been, after a refusal */

    /* Of the last send. */
    struct rest_proof proof;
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

/* Encoders differ in what they escape, as the '/' and '=' of Base64. json_print() leaves those alone. */
static char *plainly_escaped(struct arena *arena, struct bytes body)
{
    struct json *json;
    struct error err;

    return json_parse(arena, body, REFUSAL_JSON_DEPTH, &json, &err) == STATUS_OK && json
               ? arena_strdup(arena, json_print(json))
               : arena_strndup(arena, body.data, body.size);
}

/* A server may quote a header in its refusal, which then reaches logs and replies. */
static void blank_secrets(struct arena *arena, const struct strings *headers, struct http_reply *reply)
{
    static const char *const harmless[] = {"Accept", "Content-Type", "Host", "X-Iceberg-Access-Delegation"};
    char *body = plainly_escaped(arena, reply->body);

    for (size_t i = 0; i < headers->count; i += 2) {
        const char *space = strrchr(headers->items[i + 1], ' '),
                   *secret = space ? space + 1 : headers->items[i + 1];
        size_t size = strlen(secret);
        bool secretive = size >= MIN_SECRET_BYTES;

        for (size_t k = 0; k < COUNT_OF(harmless); k++)
            secretive &= !text_equal(headers->items[i], harmless[k]);
        for (char *at = body; secretive && (at = strstr(at, secret)); at += size)
            memset(at, '*', size);
    }
    reply->body = bytes_of_text(body);
}

static enum status send_once(struct retried_request *errand, struct arena *arena, struct http_reply *reply,
                             struct error *err)
{
    const struct rest_request *request = errand->request;
    int64_t start_ms = clock_now_ms();
    struct http_call call = {.method = request->method,
                             .url = request->url,
                             .headers = request->headers,
                             .body = request->body,
                             .max_reply_bytes = MAX_METADATA_BYTES,
                             .accept_gzip = true,
                             .deadline_ms = errand->deadline_ms,
                             .connect_timeout_ms = MAX_CONNECT_MS,
                             .stall_timeout_ms = NEVER,
                             .ca_file = errand->transport->ca_file,
                             .send_once = !errand->only_reads};
    bool unreachable = false;

    *reply = (struct http_reply){0};
    enum status status = rest_auth_apply(errand->transport->auth, arena, errand->token, &call, &errand->proof,
                                         &unreachable, err);
    if (status == STATUS_OK) {
        arena_meter(arena);
        status = http_send(arena, &call, reply, err);
        unreachable = status == STATUS_UNAVAILABLE || http_is_unable(reply->code);
    }
    bool late = status != STATUS_OK && clock_now_ms() >= MIN(errand->deadline_ms, start_ms + MAX_CONNECT_MS);

    errand->contact = !unreachable ? CONTACT_ANSWERED : late ? CONTACT_TIMED_OUT : CONTACT_FAILED;
    if (status == STATUS_OK && reply->code >= 300)
        blank_secrets(arena, &call.headers, reply);
    return status;
}

static bool takes_new_credentials(struct retried_request *errand, int code)
{
    if (code != 401 && code != 403 && code != 419)
        return false;
    if (errand->token && code != 403) {
        errand->token = NULL;
        return true;
    }
    if (errand->renewed)
        return false;
    errand->renewed = true;
    return rest_auth_reject(errand->transport->auth, &errand->proof, code);
}

/* Waits first, if the request is to be sent again. */
static bool goes_again(struct retried_request *errand, int sends, enum status status,
                       const struct http_reply *reply)
{
    int64_t step_ms = (int64_t)FIRST_WAIT_MS << (sends - 1);
    int64_t wait_ms = MAX(step_ms / 2 + random_below(step_ms / 2), http_retry_after_ms(reply));
    bool harmless = errand->only_reads || reply->sends == 0 || reply->code == 429;
    struct error err;

    if (sends == MAX_SENDS || blocking_is_interrupted())
        return false;
    if (status == STATUS_OK && takes_new_credentials(errand, reply->code))
        return true;
    return harmless && errand->contact == CONTACT_FAILED &&
           clock_now_ms() + 2 * wait_ms < errand->deadline_ms &&
           blocking_sleep(NULL, wait_ms, clock_steady_us(), &err) == STATUS_OK;
}

enum status rest_send(const struct rest_transport *transport, struct arena *arena,
                      const struct rest_request *request, struct http_reply *reply, struct error *err)
{
    struct retried_request errand = {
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
        status = send_once(&errand, arena, reply, err);
    while (goes_again(&errand, ++sends, status, reply));
    outage_leave(transport->outage, &call, errand.contact, err);
    if (status != STATUS_OK)
        err->status = !errand.only_reads && reply->sends > 0 ? STATUS_OUTCOME_UNKNOWN : STATUS_UNAVAILABLE;
    return status == STATUS_OK ? status : err->status;
}
