/* POST /api/v1/events. An event is acknowledged once state.db records that its table needs a refresh. If that
 * is so already, the event is answered on the server's own thread. */
#include "service/api/handlers.h"

#include "base/metrics.h"
#include "tables/intake.h"
#include "tables/saver.h"

/* A larger body would keep other connections waiting while it is decoded. */
#define MAX_INLINE_BYTES (64 * KIB)

struct events_request {
    struct request *request;
    struct intake intake;
    struct save_waiter waiter;
    const char *failure;
};

static const char *header_of(void *request, const char *name)
{
    return request_header(request, name);
}

static void put_outcome(struct json *body, const struct event_list *events, const int64_t *counts)
{
    json_put_int64(body, "accepted", counts[EVENT_HINT]);
    json_put_int64(body, "ignored", counts[EVENT_IGNORED]);
    json_put_int64(body, "rejected", counts[EVENT_REJECTED]);

    struct json *problems = json_put_array(body, "problems");
    for (const struct event *event = events->items; event < events->items + events->count; event++) {
        if (event->outcome == EVENT_REJECTED) {
            struct json *problem = json_put_object(problems, NULL);

            json_put_int64(problem, "index", (int64_t)event->index);
            json_put_text(problem, "message", event->problem);
        }
    }
}

static enum status refuse_all(struct request *request, const struct intake *intake, const int64_t *counts,
                              struct error *err)
{
    const struct event_list *events = &intake->events;

    error_set(err, intake->trouble ? intake->trouble : STATUS_INVALID, "%s%s",
              events->count > 1 ? "every event was rejected; the first: " : "", events->items[0].problem);
    struct json *body = reply_error(request, err);

    put_outcome(body, events, counts);
    return reply_json(request, request->code, body);
}

static enum status answer(struct request *request, struct error *err)
{
    const struct events_request *call = request->state;
    const struct event_list *events = &call->intake.events;
    int64_t counts[EVENT_REJECTED + 1] = {0};

    if (call->failure)
        return error_set(err, STATUS_UNAVAILABLE, "the events could not be stored: %s", call->failure);
    for (size_t i = 0; i < events->count; i++)
        counts[events->items[i].outcome]++;
    metrics_add(COUNT_EVENTS_ACCEPTED, counts[EVENT_HINT]);
    metrics_add(COUNT_EVENTS_IGNORED, counts[EVENT_IGNORED]);
    metrics_add(COUNT_EVENTS_REJECTED, counts[EVENT_REJECTED]);
    /* The usual reply is constant, which spares building it. */
    if (events->count == 1 && counts[EVENT_HINT] == 1)
        return reply_text(request, 202, "application/json",
                          "{\"accepted\":1,\"ignored\":0,\"rejected\":0,\"problems\":[]}");

    if (events->count > 0 && counts[EVENT_REJECTED] == (int64_t)events->count)
        return refuse_all(request, &call->intake, counts, err);
    struct json *body = json_new_object(&request->arena);

    put_outcome(body, events, counts);
    return reply_json(request, 202, body);
}

static void on_saved(struct save_waiter *waiter, const struct error *failure)
{
    struct events_request *call = CONTAINER_OF(waiter, struct events_request, waiter);

    if (failure)
        call->failure = arena_strdup(&call->request->arena, failure->message);
    request_resume(call->request, answer);
}

static void await_save(struct request *request)
{
    struct events_request *call = request->state;

    call->waiter.saved = on_saved;
    registry_when_saved(call->intake.registry, &call->waiter);
}

static enum status answer_once_saved(struct request *request, struct error *err)
{
    const struct events_request *call = request->state;

    if (call->intake.unsaved)
        return request_wait(request, await_save);
    return answer(request, err);
}

static enum status look_up(struct request *request, struct error *err)
{
    intake_unknown(&((struct events_request *)request->state)->intake);
    return answer_once_saved(request, err);
}

static enum status take(struct request *request, struct error *err)
{
    const struct api *api = request->context;
    struct events_request *call = request->state = ARENA_NEW(&request->arena, struct events_request);
    struct intake *intake = &call->intake;

    *call = (struct events_request){.request = request,
                                    .intake = {.registry = api->registry, .arena = &request->arena}};
    if (events_decode(&request->arena,
                      &(struct event_request){buffer_bytes(&request->body), header_of, request},
                      &intake->events, err) != STATUS_OK) {
        metrics_add(COUNT_EVENTS_REJECTED, 1);
        return err->status;
    }
    intake_known(intake);
    if (intake->lookup_count == 0)
        return answer_once_saved(request, err);
    struct pool *pool = intake_pool(intake);

    return request_continue_in(request, pool ? pool : api->lookups, look_up);
}

enum status events_post(struct request *request, struct error *err)
{
    const struct api *api = request->context;

    if (request->body.size > MAX_INLINE_BYTES)
        return request_continue_in(request, api->local, take);
    return take(request, err);
}
