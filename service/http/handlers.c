#include "service/http/handlers.h"

#include "base/arena_meter.h"
#include "base/log.h"
#include "base/text.h"

enum {
    MAX_BACKLOG = 512 /* of one pool */
};

/* A reply's memory is counted until its client has taken it. If there is too little, only the reply to a GET
 * can still be refused, since any other request may have changed something. */
static enum status handle_and_count(struct exchange *exchange, request_handler *handle, struct error *err)
{
    struct request *request = &exchange->request;
    struct response_stream *stream = &exchange->stream;
    bool only_reads = text_equal(request->method, "GET");

    if (only_reads)
        arena_meter(&request->arena);
    enum status status = handle(request, err);

    arena_release(&exchange->scratch);
    if (stream->waiting.capacity > MAX_UNCOUNTED_REPLY_BYTES)
        reservation_charge(&stream->reservation, (int64_t)stream->waiting.capacity);
    memory_task_end();

    bool can_be_refused = status == STATUS_OK && only_reads && !stream->started && request->reply;
    if (!can_be_refused)
        return status;
    status = reply_check_memory(strnlen(request->reply, MAX_UNCOUNTED_REPLY_BYTES + 1), err);
    if (status != STATUS_OK)
        request->headers.count = 0;
    return status;
}

static void run_task(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);

    request_resume(&exchange->request, exchange->next);
}

/* The connection is suspended first, since the next thread may finish the request and resume it at once. */
static void hand_over(struct exchange *exchange)
{
    if (!exchange->suspended) {
        exchange->suspended = true;
        MHD_suspend_connection(exchange->connection);
    }
    exchange->task.run = run_task;
    if (exchange->pool)
        pool_submit(exchange->pool, &exchange->task, URGENT);
    else
        exchange->start_waiting(&exchange->request);
}

bool handler_run(struct exchange *exchange, request_handler *handle)
{
    struct error err;

    exchange->pool = NULL;
    exchange->start_waiting = NULL;
    enum status status = handle_and_count(exchange, handle, &err);

    if (exchange->stream.started) {
        if (status != STATUS_OK)
            log_info("a reply is cut short: %s", err.message);
        response_stream_end(exchange, status == STATUS_OK);
        return true;
    }
    if (status == STATUS_OK && exchange->pool && pool_backlog(exchange->pool, URGENT) >= MAX_BACKLOG)
        status = error_set(&err, STATUS_OVERLOADED, "too many requests are waiting; try again shortly");
    if (status != STATUS_OK) {
        reply_error(&exchange->request, &err);
        return true;
    }
    if (!exchange->pool && !exchange->start_waiting)
        return true;
    hand_over(exchange);
    return false;
}

void request_resume(struct request *request, request_handler *next)
{
    struct exchange *exchange = exchange_of(request);
    atomic_int *running_handlers = exchange->running_handlers; /* the exchange may be freed below */

    if (!handler_run(exchange, next))
        return;
    /* A stream has resumed the connection itself. */
    if (exchange->stream.started)
        exchange_release(exchange);
    else
        MHD_resume_connection(exchange->connection);
    --*running_handlers;
}
