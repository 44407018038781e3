/* Turns a request that has changed tables into events. They are delivered on the `announcer` thread, so the
 * client does not wait for that. An event that a crash loses is made up for by discovery and the sweep, like
 * any other.
 *
 * The reply to a commit has the table's new metadata, which goes with the event so that the next refresh need
 * not load it. The refresh uses it only if its metadata log has the version that was last evaluated, and no
 * other event is waiting. So replies that overtake each other, or a commit that went around Sinter, cost a
 * load and never cause a wrong verdict. */
#include "service/iceberg-rest/call.h"

#include "base/budget.h"
#include "base/metrics.h"
#include "catalog-client/rest/relay.h"
#include "tables/catalogs.h"
#include "tables/intake.h"
#include "wal/replacement.h"

#include <stdlib.h>

struct notice {
    struct task task;
    struct arena arena;
    struct registry *registry;
    const char *catalog;
    struct event_list events;
    bool landed;        /* false if the outcome is unknown */
    struct bytes reply; /* with the table's new metadata, or absent; reserved from the budget */
};

static void deliver(struct task *task)
{
    struct notice *notice = CONTAINER_OF(task, struct notice, task);
    struct intake intake = {.registry = notice->registry,
                            .arena = &notice->arena,
                            .events = notice->events,
                            .landed = notice->landed};
    struct catalog_report catalog;
    struct error err;

    if (notice->reply.data &&
        catalogs_get(notice->registry, &notice->arena, notice->catalog, &catalog, &err) == STATUS_OK)
        intake.committed = committed_metadata_new(catalog.view, notice->reply);
    if (intake.committed)
        notice->events.items[0].metadata_location =
            arena_strdup(&notice->arena, intake.committed->table->metadata_location);
    intake_known(&intake);
    committed_metadata_free(intake.committed);
    metrics_add(COUNT_EVENTS_ACCEPTED, (int64_t)notice->events.count);
    budget_release(BUDGET_REQUESTS, (int64_t)notice->reply.size);
    arena_release(&notice->arena);
    free(notice);
}

static void add(struct call *call, struct notice *notice, enum event_action action, struct table_name name)
{
    /* Rows that are posted next must find the table as it is now. */
    if (action == EVENT_DROP && notice->landed)
        metadata_cache_forget(call->rest->config.metadata_cache, call->catalog, name);
    else
        metadata_cache_distrust(call->rest->config.metadata_cache, call->catalog, name);
    *ARENA_PUSH(&notice->arena, notice->events.items, notice->events.count) =
        (struct event){.action = action,
                       .catalog = notice->catalog,
                       .namespace = arena_strdup(&notice->arena, name.namespace),
                       .table = arena_strdup(&notice->arena, name.table)};
}

static void add_identified(struct call *call, struct notice *notice, enum event_action action,
                           const struct json *identifier)
{
    struct table_name name;
    struct error err;

    if (call_read_identifier(call, identifier, &name, &err) == STATUS_OK)
        add(call, notice, action, name);
}

static void add_events(struct call *call, struct notice *notice)
{
    enum effect effect = call->endpoint->effect;
    struct table_name name = call->name;
    struct json *body;
    struct error err;

    if (call->forwarded && name.namespace)
        name.namespace = relay_namespace(call->catalog->client, call->arena, name.namespace);
    if (effect == EFFECT_COMMIT || effect == EFFECT_DROP) {
        add(call, notice, effect == EFFECT_DROP ? EVENT_DROP : EVENT_COMMIT, name);
        return;
    }
    if (call_body(call, &body, &err) != STATUS_OK)
        return;
    const struct json *changes = json_get(body, "table-changes");

    name.table = json_get_text(body, "name");
    if (effect == EFFECT_CREATE && name.table && !json_is_true(json_get(body, "stage-create")))
        add(call, notice, EVENT_COMMIT, name);
    if (effect == EFFECT_RENAME) {
        add_identified(call, notice, EVENT_COMMIT, json_get(body, "destination"));
        add_identified(call, notice, EVENT_DROP, json_get(body, "source"));
    }
    for (size_t i = 0; effect == EFFECT_TRANSACTION && i < json_length(changes); i++)
        add_identified(call, notice, EVENT_COMMIT, json_get(json_at(changes, i), "identifier"));
}

/* A table that had no snapshot may keep no trace of a REPLACE TABLE, so the log is told before the client is.
 */
static void note_replacement(struct call *call)
{
    struct wal *wal = call->rest->config.wal;
    struct json *commit;
    struct error err;

    if (call->endpoint->effect != EFFECT_COMMIT || !wal_has_rows(wal) ||
        call_body(call, &commit, &err) != STATUS_OK)
        return;
    const char *uuid = commit_replaced_uuid(commit);

    if (uuid)
        wal_note_replacement(wal, uuid);
}

void announce(struct call *call, enum status outcome)
{
    const struct request *request = call->request;
    bool landed = outcome == STATUS_OK && request->code / 100 == 2;
    bool in_doubt = outcome == STATUS_OUTCOME_UNKNOWN || (outcome == STATUS_OK && request->code >= 500);

    if (!landed && !in_doubt)
        return;
    if (landed)
        note_replacement(call);
    struct notice *notice = memory_zeroed(sizeof *notice);

    *notice = (struct notice){.task.run = deliver, .registry = call->rest->config.registry, .landed = landed};
    notice->catalog = arena_strdup(&notice->arena, call->catalog->name);
    add_events(call, notice);
    bool is_one_commit = notice->events.count == 1 && notice->events.items[0].action == EVENT_COMMIT;
    bool reply_has_metadata = landed && request->code == 200 && is_one_commit;

    if (reply_has_metadata && budget_try_reserve(BUDGET_REQUESTS, (int64_t)strlen(request->reply)))
        notice->reply = arena_copy(&notice->arena, bytes_of_text(request->reply));
    pool_submit(call->rest->announcer, &notice->task, URGENT);
}
