/* GET /readyz. A load balancer sends nothing to a server that answers 503, so that is only for a fault of
 * this server which stops all rows. The faults of tables, their storages and their catalogs are told in the
 * body. It needs no token, so it names no table. */
#include "service/api/handlers.h"

/* The server listens only once the state and the log have been read. */
enum status readiness_get(struct request *request, struct error *err)
{
    const struct api *api = request->context;

    TRY(wal_check(api->wal, err));
    TRY(scheduler_check(api->scheduler, err));
    struct stuck_totals stuck = scheduler_stuck(api->scheduler);
    struct json *body = json_new_object(&request->arena);

    json_put_text(body, "status", stuck.tables > 0 ? "degraded" : "ok");
    if (stuck.tables > 0) {
        json_put_int64(body, "stuck-tables", stuck.tables);
        json_put_int64(body, "stuck-rows", stuck.rows);
    }
    return reply_json(request, 200, body);
}
