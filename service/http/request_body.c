#include "service/http/request_body.h"

#include "base/budget.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_DISCARDED_BYTES (256 * MIB)

int64_t request_body_declared_bytes(struct request *request)
{
    const char *declared = request_header(request, "Content-Length");
    int64_t bytes = 0;

    if (declared && !text_to_int64(declared, &bytes))
        return INT64_MAX;
    return bytes;
}

enum status request_body_check_size(struct request *request, int64_t bytes, struct error *err)
{
    int64_t max_bytes = MIN(MAX_BODY_BYTES, budget_share(BUDGET_REQUESTS));

    if (bytes <= max_bytes)
        return STATUS_OK;
    error_set(err, STATUS_INVALID, "the body is larger than %s; send it in parts%s",
              units_size(max_bytes).text, max_bytes < MAX_BODY_BYTES ? ", or raise memory-limit" : "");
    return request_refuse(request, 413, "PayloadTooLarge", err);
}

bool request_body_is_worth_discarding(struct request *request, int64_t declared_bytes)
{
    return declared_bytes <= MAX_DISCARDED_BYTES && !request_header(request, "Expect");
}

static enum status add_piece(struct exchange *exchange, struct bytes piece, struct error *err)
{
    TRY(request_body_check_size(&exchange->request, exchange->received_bytes, err));
    if (!budget_try_reserve(BUDGET_REQUESTS, (int64_t)piece.size))
        return error_set(err, STATUS_OVERLOADED, "too many large requests are under way; try again shortly");
    exchange->reserved_bytes += (int64_t)piece.size;
    buffer_add(&exchange->request.body, piece.data, piece.size);
    return STATUS_OK;
}

bool request_body_receive(struct exchange *exchange, struct bytes piece)
{
    struct request *request = &exchange->request;
    struct error err;

    exchange->received_bytes += (int64_t)piece.size;
    if (request->reply)
        return exchange->received_bytes <= MAX_DISCARDED_BYTES;
    if (add_piece(exchange, piece, &err) != STATUS_OK) {
        reply_error(request, &err);
        exchange_free_body(exchange);
    }
    return true;
}
