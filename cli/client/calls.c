#include "cli/client/calls.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "base/url.h"
#include "cli/screen.h"

#include <stdlib.h>

#define DEFAULT_URL "http://127.0.0.1:8420"
#define MAX_TOKEN_BYTES (64 * KIB)
#define MAX_REPLY_BYTES (256 * MIB)

enum {
    PAGE_ITEMS = 5000,
    REPLY_DEPTH = 16,
};

static const struct backoff_policy retry_backoff = {
    .first_ms = 100, .max_ms = 2 * SECOND_MS, .jitter = JITTER_NONE};

const struct flag server_flags[] = {
    {"json", NULL, "print JSON, for scripts"},
    {"url", "URL", "the server (SINTER_URL, else " DEFAULT_URL ")"},
    {"token-file", "FILE", "a file with the token, in place of SINTER_TOKEN"},
    {"ca-file", "FILE", "PEM certificates to trust (SINTER_CA_FILE, else the system's)"},
    {0},
};

const struct flag catalog_flags[] = {
    {"catalog", "NAME", "needed where there are several, and none is named default"},
    {0},
};

const struct flag retry_flags[] = {
    {"retry-for", "DURATION", "how long to bear with a server that is busy or restarting (1min)"},
    {0},
};

static const char *setting(const struct invocation *invocation, const char *flag, const char *variable)
{
    const char *value = flag_text(invocation, flag) ? flag_text(invocation, flag) : getenv(variable);

    return value && *value ? value : NULL;
}

static enum status find_server(struct invocation *invocation, struct arena *arena, const char **base,
                               struct error *err)
{
    const char *text = setting(invocation, "url", "SINTER_URL");
    struct url url;

    TRY_IN(blame_usage(invocation, url_parse(arena, text ? text : DEFAULT_URL, &url, err)), "%s",
           flag_text(invocation, "url") ? "--url" : "SINTER_URL");
    int size = (int)strlen(url.path);

    *base = arena_printf(arena, "%s%.*s", url.origin, size - text_ends_with(url.path, "/"), url.path);
    return STATUS_OK;
}

static enum status add_token(const struct invocation *invocation, struct arena *arena, struct http_call *http,
                             struct error *err)
{
    const char *path = flag_text(invocation, "token-file"), *variable = getenv("SINTER_TOKEN");
    struct bytes token = bytes_of_text(variable ? variable : "");

    if (path)
        TRY(files_read(arena, path, MAX_TOKEN_BYTES, &token, err));
    token = text_trim(token);
    if (token.size > 0)
        http_add_header(arena, http, "Authorization",
                        arena_printf(arena, "Bearer %.*s", (int)token.size, token.data));
    return STATUS_OK;
}

static enum status prepare(struct invocation *invocation, struct arena *arena, const struct call *call,
                           struct http_call *http, struct error *err)
{
    const char *base = NULL, *content_type = call->json ? "application/json" : call->content_type;

    TRY(find_server(invocation, arena, &base, err));
    *http = (struct http_call){
        .method = call->method,
        .url = arena_printf(arena, "%s%s", base, call->path),
        .body = call->json ? bytes_of_text(json_print(call->json)) : call->body,
        .reply_file = call->reply_file,
        .max_reply_bytes = MAX_REPLY_BYTES,
        .stall_timeout_ms = call->reply_file ? DAY_MS : 5 * MINUTE_MS,
        .ca_file = setting(invocation, "ca-file", "SINTER_CA_FILE"),
    };
    if (content_type)
        http_add_header(arena, http, "Content-Type", content_type);
    if (call->accept)
        http_add_header(arena, http, "Accept", call->accept);
    if (call->key)
        http_add_header(arena, http, "Idempotency-Key", call->key);
    return add_token(invocation, arena, http, err);
}

static enum status explain_refusal(struct arena *arena, const struct http_reply *reply, struct error *err)
{
    struct json *body = NULL;
    bool parsed = json_parse(arena, reply->body, REPLY_DEPTH, &body, err) == STATUS_OK;
    const char *message = parsed ? json_get_text(json_get(body, "error"), "message") : NULL;
    /* A 504 with Sinter's message is a time-out that a retry would only repeat. */
    bool is_gateway_timeout = reply->code == 504 && !message;
    bool is_temporary = reply->code == 429 || reply->code == 502 || reply->code == 503 || is_gateway_timeout;
    enum status status = is_temporary ? STATUS_UNAVAILABLE : STATUS_INVALID;

    if (!message)
        return error_set(err, status, "the server has answered %d, and not as Sinter does; check SINTER_URL",
                         reply->code);
    if (reply->code == 401)
        return error_set(err, status,
                         "the server needs a token that it knows; set SINTER_TOKEN or --token-file");
    return error_set(err, status, "%s", message);
}

/* STATUS_UNAVAILABLE where trying later may work. */
static enum status attempt(struct invocation *invocation, struct arena *arena, const struct http_call *http,
                           struct http_reply *reply, struct error *err)
{
    struct error failure;
    enum status status = http_send(arena, http, reply, &failure);

    invocation->reached_server |= reply->sends > 0;
    if (status == STATUS_OK)
        return http_is_success(reply->code) ? STATUS_OK : explain_refusal(arena, reply, err);
    if (status != STATUS_UNAVAILABLE)
        return error_set(err, status, "%s", failure.message);
    if (reply->sends > 0)
        return error_set(err, status, "the reply broke off, and the server's log may say why: %s",
                         failure.message);
    return error_set(err, status, "cannot reach the server; start it, or set SINTER_URL or --url: %s",
                     failure.message);
}

enum status call_send(struct invocation *invocation, struct arena *arena, const struct call *call,
                      struct http_reply *reply, struct error *err)
{
    const char *retry_for = flag_text(invocation, "retry-for");
    int64_t retry_for_ms = MINUTE_MS;
    struct http_call http;

    *reply = (struct http_reply){0};
    if (retry_for)
        TRY_IN(blame_usage(invocation, units_parse_duration(retry_for, 0, &retry_for_ms, err)),
               "--retry-for");
    TRY(prepare(invocation, arena, call, &http, err));
    int64_t deadline_ms = clock_after(clock_now_ms(), retry_for_ms);

    for (int64_t retry = 0;; retry++) {
        enum status status = attempt(invocation, arena, &http, reply, err);
        int64_t left_ms = deadline_ms - clock_now_ms();

        if (status != STATUS_UNAVAILABLE)
            return status;
        if (!call->may_retry || !invocation->reached_server || left_ms <= 0) {
            invocation->failure = EXIT_UNAVAILABLE;
            return status;
        }
        if (retry == 0)
            screen_line(stderr, "Trying again for up to %s: %s", units_duration(retry_for_ms).text,
                        err->message);
        int64_t wait_ms = backoff_wait_ms(retry_backoff, retry);

        TRY(cancel_sleep(NULL, MIN(MAX(wait_ms, http_retry_after_ms(reply)), left_ms), err));
    }
}

enum status call_parse(struct arena *arena, const struct http_reply *reply, struct json **json,
                       struct error *err)
{
    if (json_parse(arena, reply->body, REPLY_DEPTH, json, err) == STATUS_OK &&
        json_kind(*json) == JSON_OBJECT)
        return STATUS_OK;
    return error_set(err, STATUS_CORRUPT, "the server does not answer as Sinter does; check SINTER_URL");
}

enum status call_json(struct invocation *invocation, struct arena *arena, const struct call *call,
                      struct json **reply, struct error *err)
{
    struct http_reply http;

    TRY(call_send(invocation, arena, call, &http, err));
    return call_parse(arena, &http, reply, err);
}

/* Replaces the token by that of the next page, or by NULL. */
static enum status visit_page(struct invocation *invocation, struct arena *arena, struct listing *listing,
                              const char **token, int64_t *count, struct error *err)
{
    struct buffer *query = buffer_in(arena);
    int64_t wanted = listing->limit ? MIN(listing->limit - *count, PAGE_ITEMS) : PAGE_ITEMS;
    struct json *page;

    if (listing->query)
        buffer_add_text(query, buffer_text(listing->query));
    url_add_parameter(query, "limit", arena_printf(arena, "%lld", (long long)wanted));
    if (*token)
        url_add_parameter(query, "page-token", *token);
    TRY(call_json(invocation, arena,
                  &(struct call){.path = arena_printf(arena, "%s?%s", listing->path, buffer_text(query))},
                  &page, err));
    const struct json *items = json_get(page, listing->member);
    const char *next = json_get_text(page, "next-page-token");

    for (size_t i = 0; i < json_length(items); i++, ++*count)
        listing->visit(listing->context, arena, json_at(items, i));
    *token = next ? arena_strdup(&invocation->arena, next) : NULL;
    return STATUS_OK;
}

enum status call_list(struct invocation *invocation, struct listing *listing, struct error *err)
{
    const char *token = NULL;
    int64_t count = 0;

    do {
        struct arena arena = {0};
        enum status status = visit_page(invocation, &arena, listing, &token, &count, err);

        arena_release(&arena);
        TRY(status);
    } while (token && (!listing->limit || count < listing->limit));
    listing->more = token != NULL;
    return STATUS_OK;
}

static void add_item(void *context, struct arena *arena, const struct json *item)
{
    struct buffer *out = context;

    (void)arena;
    buffer_printf(out, "%s%s", out->data[out->size - 1] == '[' ? "" : ",", json_print(item));
}

enum status call_list_json(struct invocation *invocation, struct listing *listing, struct buffer *out,
                           struct error *err)
{
    listing->visit = add_item;
    listing->context = out;
    buffer_add_byte(out, '[');
    TRY(call_list(invocation, listing, err));
    buffer_add_byte(out, ']');
    return STATUS_OK;
}

void pass_in_query(const struct invocation *invocation, const char *flag, struct buffer *query)
{
    if (flag_text(invocation, flag))
        url_add_parameter(query, flag, flag_text(invocation, flag));
}

void pass_text(const struct invocation *invocation, const char *flag, struct json *body)
{
    if (flag_text(invocation, flag))
        json_put_text(body, flag, flag_text(invocation, flag));
}

void pass_switch(const struct invocation *invocation, const char *flag, struct json *body)
{
    if (flag_is_on(invocation, flag))
        json_put_bool(body, flag, true);
}

void print_reply(const struct json *reply)
{
    screen_progress_end();
    screen_json(bytes_of_text(json_print(reply)));
}

enum status print_list(struct invocation *invocation, struct listing *listing, struct error *err)
{
    struct buffer *out = buffer_in(&invocation->arena);

    buffer_printf(out, "{\"%s\":", listing->member);
    TRY(call_list_json(invocation, listing, out, err));
    buffer_add_byte(out, '}');
    screen_json(buffer_bytes(out));
    return STATUS_OK;
}

const char *text_in(const struct json *object, const char *key)
{
    const char *text = json_get_text(object, key);

    return text ? text : "";
}

long long count_in(const struct json *object, const char *key)
{
    return json_get_int64(object, key, 0);
}

const char *time_in(struct arena *arena, const struct json *object, const char *key)
{
    const char *text = text_in(object, key);

    return *text ? arena_printf(arena, "%.*sZ", (int)strcspn(text, ".Z"), text) : text;
}
