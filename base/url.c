#include "base/url.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <curl/curl.h>

static const char *part_of(struct arena *arena, CURLU *parsed, CURLUPart which, unsigned flags)
{
    char *text = NULL;
    const char *copy =
        curl_url_get(parsed, which, &text, flags) == CURLUE_OK ? arena_strdup(arena, text) : "";

    curl_free(text);
    return copy;
}

enum status url_parse(struct arena *arena, const char *text, struct url *url, struct error *err)
{
    CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text, CURLU_PATH_AS_IS);
    const char *port = part_of(arena, parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);

    url->scheme = part_of(arena, parsed, CURLUPART_SCHEME, 0);
    url->host = part_of(arena, parsed, CURLUPART_HOST, 0);
    url->path = part_of(arena, parsed, CURLUPART_PATH, 0);
    url->query = part_of(arena, parsed, CURLUPART_QUERY, 0);
    url->authority = *port ? arena_printf(arena, "%s:%s", url->host, port) : url->host;
    url->origin = arena_printf(arena, "%s://%s", url->scheme, url->authority);
    curl_url_cleanup(parsed);
    bool is_http = text_equal(url->scheme, "http") || text_equal(url->scheme, "https");

    if (code != CURLUE_OK || !is_http)
        return error_set(err, STATUS_INVALID, "not a URL of the form https://host[:port][/path]");
    return STATUS_OK;
}

bool url_host_is_address(const struct url *url)
{
    struct in_addr address;

    return url->host[0] == '[' || inet_pton(AF_INET, url->host, &address) == 1;
}

bool url_host_is_loopback(const struct url *url)
{
    if (url_host_is_address(url))
        return text_equal(url->host, "[::1]") || text_starts_with(url->host, "127.");
    return text_equal(url->host, "localhost") || text_ends_with(url->host, ".localhost");
}

static void add_encoded(struct buffer *out, const char *text, const char *keep)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        /* Not isalpha(), whose answer depends on the locale. */
        bool is_letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');

        if (is_letter || strchr("0123456789-._~", *at) || strchr(keep, *at))
            buffer_add_byte(out, *at);
        else
            buffer_printf(out, "%%%02X", *at);
    }
}

const char *url_encode(struct arena *arena, const char *text, const char *keep)
{
    struct buffer *out = buffer_in(arena);

    add_encoded(out, text, keep);
    return buffer_text(out);
}

void url_add_parameter(struct buffer *query, const char *name, const char *value)
{
    if (query->size)
        buffer_add_byte(query, '&');
    add_encoded(query, name, "");
    buffer_add_byte(query, '=');
    add_encoded(query, value, "");
}
