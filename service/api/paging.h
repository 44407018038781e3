/* The `limit` and `page-token` of a list. A token is the position of the last item that was given. */
#pragma once

#include "service/http/request.h"

struct page {
    size_t limit;
    struct bytes after; /* absent on the first page; otherwise followed by a NUL */
};

enum status page_read(struct request *request, struct page *page, struct error *err) MUST_CHECK;

/* For lists whose positions are numbers: 0 on the first page. */
enum status page_number(const struct page *page, int64_t *number, struct error *err) MUST_CHECK;

/* Each of these sets next-page-token and replies. `last` is the position of the last item in the page, and
 * page_reply_last() is for the page that ends the list. */
enum status page_reply(struct request *request, struct json *body, struct bytes last);
enum status page_reply_last(struct request *request, struct json *body);
enum status page_reply_number(struct request *request, struct json *body, bool more, int64_t last);
