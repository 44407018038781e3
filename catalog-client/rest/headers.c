#include "catalog-client/rest/headers.h"

#include "base/digest.h"
#include "base/text.h"

#include <strings.h>

void rest_add_headers(struct arena *arena, const struct json *properties, struct http_call *call)
{
    static const char prefix[] = "header.";

    for (struct json_member member = {0}; json_next(properties, &member);) {
        if (text_starts_with(member.key, prefix) && json_text(member.value) &&
            !http_header(&call->headers, member.key + strlen(prefix)))
            http_add_header(arena, call, member.key + strlen(prefix), json_text(member.value));
    }
}

struct strings rest_without_header(struct arena *arena, const struct strings *headers, const char *name)
{
    struct http_call kept = {0};

    for (size_t i = 0; i < headers->count; i += 2) {
        if (strcasecmp(headers->items[i], name) != 0)
            http_add_header(arena, &kept, headers->items[i], headers->items[i + 1]);
    }
    return kept.headers;
}

const char *rest_basic_authorization(struct arena *arena, const char *user, const char *password)
{
    const char *pair = arena_printf(arena, "%s:%s", user, password);

    return arena_printf(arena, "Basic %s", digest_base64(arena, bytes_of_text(pair)));
}
