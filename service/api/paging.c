#include "service/api/paging.h"

#include "base/text.h"
#include "base/units.h"

enum {
    USUAL_LIMIT = 100,
    MAX_LIMIT = 10000
};

static enum status bad_token(struct error *err)
{
    return error_set(err, STATUS_INVALID, "page-token is not a next-page-token of this list");
}

enum status page_read(struct request *request, struct page *page, struct error *err)
{
    const char *limit_text = request_query(request, "limit"), *token = request_query(request, "page-token");
    struct buffer *after = buffer_in(&request->arena);
    int64_t limit = USUAL_LIMIT;

    if (limit_text)
        TRY_IN(units_parse_count(limit_text, 1, MAX_LIMIT, &limit, err), "limit");
    for (const char *at = token; at && *at; at += 2) {
        if (text_hex_digit(at[0]) < 0 || text_hex_digit(at[1]) < 0)
            return bad_token(err);
        buffer_add_byte(after, (uint8_t)(text_hex_digit(at[0]) * 16 + text_hex_digit(at[1])));
    }
    *page = (struct page){(size_t)limit, bytes_of(after->data, after->size)};
    return STATUS_OK;
}

enum status page_number(const struct page *page, int64_t *number, struct error *err)
{
    *number = 0;
    if (page->after.data && !text_to_int64((const char *)page->after.data, number))
        return bad_token(err);
    return STATUS_OK;
}

enum status page_reply(struct request *request, struct json *body, struct bytes last)
{
    struct buffer *token = buffer_in(&request->arena);

    buffer_add_hex(token, last);
    json_put_text(body, "next-page-token", buffer_text(token));
    return reply_json(request, 200, body);
}

enum status page_reply_last(struct request *request, struct json *body)
{
    json_put_text(body, "next-page-token", NULL);
    return reply_json(request, 200, body);
}

enum status page_reply_number(struct request *request, struct json *body, bool more, int64_t last)
{
    if (!more)
        return page_reply_last(request, body);
    return page_reply(request, body, bytes_of_text(arena_printf(&request->arena, "%lld", (long long)last)));
}
