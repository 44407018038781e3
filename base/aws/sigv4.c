#include "base/aws/sigv4.h"

#include "base/digest.h"
#include "base/text.h"
#include "base/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

struct pair {
    const char *name;
    const char *value;
    size_t position;
};

static int by_name_and_value(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    int order = strcmp(a->name, b->name);

    return order ? order : strcmp(a->value, b->value);
}

static int by_name_and_position(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    int order = strcmp(a->name, b->name);

    return order ? order : COMPARE(a->position, b->position);
}

static const char *encode_anew(struct arena *arena, const char *text, const char *keep)
{
    const char *plain = text_percent_decode(arena, bytes_of_text(text), false);

    return url_encode(arena, plain ? plain : text, keep);
}

/* S3 signs the path of the key itself. Every other service drops empty and dot segments, and encodes the path
 * as it is sent once more. */
static const char *canonical_path(struct arena *arena, const char *path, const char *service)
{
    struct buffer *out = buffer_in(arena);
    struct strings segments = {0};

    if (text_equal(service, "s3"))
        return encode_anew(arena, path, "/");
    for (char *rest = arena_strdup(arena, path), *segment; (segment = strsep(&rest, "/"));) {
        if (text_equal(segment, ".."))
            segments.count -= segments.count > 0;
        else if (*segment && !text_equal(segment, "."))
            strings_add(arena, &segments, segment);
    }
    for (size_t i = 0; i < segments.count; i++)
        buffer_printf(out, "/%s", url_encode(arena, segments.items[i], ""));
    if (segments.count == 0 || text_ends_with(path, "/"))
        buffer_add_byte(out, '/');
    return buffer_text(out);
}

static void add_canonical_query(struct arena *arena, struct buffer *out, const char *query)
{
    struct pair *pairs = NULL;
    size_t count = 0;

    for (char *rest = arena_strdup(arena, query), *value; (value = strsep(&rest, "&"));) {
        const char *name = strsep(&value, "=");

        if (*name)
            *ARENA_PUSH(arena, pairs, count) =
                (struct pair){encode_anew(arena, name, ""), encode_anew(arena, value ? value : "", ""), 0};
    }
    if (count)
        qsort(pairs, count, sizeof *pairs, by_name_and_value);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s=%s", i ? "&" : "", pairs[i].name, pairs[i].value);
}

static void add_header_value(struct buffer *out, const char *value)
{
    struct bytes text = text_trim(bytes_of_text(value));

    for (size_t i = 0; i < text.size; i++) {
        if (!isblank(text.data[i]))
            buffer_add_byte(out, text.data[i]);
        else if (!isblank(text.data[i + 1]))
            buffer_add_byte(out, ' ');
    }
}

/* Returns the list of their names. */
static const char *add_canonical_headers(struct arena *arena, struct buffer *out,
                                         const struct strings *headers)
{
    size_t count = headers->count / 2;
    struct pair *pairs = ARENA_ARRAY(arena, struct pair, count);
    struct buffer *names = buffer_in(arena);

    for (size_t i = 0; i < count; i++) {
        char *name = arena_strdup(arena, headers->items[2 * i]);

        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        pairs[i] = (struct pair){name, headers->items[2 * i + 1], i};
    }
    qsort(pairs, count, sizeof *pairs, by_name_and_position);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && text_equal(pairs[i].name, pairs[i - 1].name)) {
            buffer_add_byte(out, ',');
        } else {
            buffer_printf(out, "\n%s:", pairs[i].name);
            buffer_printf(names, "%s%s", i ? ";" : "", pairs[i].name);
        }
        add_header_value(out, pairs[i].value);
    }
    return buffer_text(names);
}

static enum status add_payload_hash(struct arena *arena, struct http_call *call, struct error *err)
{
    struct bytes digest;

    if (http_header(&call->headers, "X-Amz-Content-Sha256"))
        return STATUS_OK;
    if (call->body_file)
        TRY(digest_sha256_of_file(arena, call->body_file, &digest, err));
    else
        digest = digest_sha256(arena, call->body);
    http_add_header(arena, call, "X-Amz-Content-Sha256", digest_hex(arena, digest));
    return STATUS_OK;
}

static const char *authorization(struct arena *arena, const struct http_call *call, const struct url *url,
                                 const struct aws_keys *keys, struct sigv4_scope scope, const char *instant)
{
    const char *steps[] = {arena_strndup(arena, instant, strlen("YYYYMMDD")), scope.region, scope.service,
                           "aws4_request"};
    const char *path = arena_printf(arena, "%s/%s/%s/%s", steps[0], steps[1], steps[2], steps[3]);
    struct bytes key = bytes_of_text(arena_printf(arena, "AWS4%s", keys->secret));
    struct buffer *request = buffer_in(arena);

    buffer_printf(request, "%s\n%s\n", call->method ? call->method : "GET",
                  canonical_path(arena, url->path, scope.service));
    add_canonical_query(arena, request, url->query);
    const char *names = add_canonical_headers(arena, request, &call->headers);
    buffer_printf(request, "\n\n%s\n%s", names, http_header(&call->headers, "X-Amz-Content-Sha256"));

    const char *text = arena_printf(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", instant, path,
                                    digest_hex(arena, digest_sha256(arena, buffer_bytes(request))));
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        key = digest_hmac_sha256(arena, key, bytes_of_text(steps[i]));
    return arena_printf(arena, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", keys->id,
                        path, names, digest_hex(arena, digest_hmac_sha256(arena, key, bytes_of_text(text))));
}

enum status sigv4_sign(struct arena *arena, struct http_call *call, const struct aws_keys *keys,
                       struct sigv4_scope scope, int64_t now_ms, struct error *err)
{
    struct strings given = call->headers;
    time_t seconds = now_ms / 1000;
    char instant[20];
    struct tm parts;
    struct url url;

    TRY(url_parse(arena, call->url, &url, err));
    strftime(instant, sizeof instant, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
    call->headers = (struct strings){0};
    for (size_t i = 0; i < given.count; i++)
        strings_add(arena, &call->headers, given.items[i]);
    if (!http_header(&given, "Host"))
        http_add_header(arena, call, "Host", url.authority);
    http_add_header(arena, call, "X-Amz-Date", arena_strdup(arena, instant));
    if (keys->token)
        http_add_header(arena, call, "X-Amz-Security-Token", keys->token);
    TRY(add_payload_hash(arena, call, err));
    http_add_header(arena, call, "Authorization", authorization(arena, call, &url, keys, scope, instant));
    return STATUS_OK;
}
