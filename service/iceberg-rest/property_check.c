#include "service/iceberg-rest/property_check.h"

#include "base/text.h"
#include "base/url.h"
#include "evaluator/configured_table.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/properties.h"

enum {
    HTTP_AUTHENTICATION_TIMEOUT = 419 /* the protocol's code for an expired token */
};

/* The table that a commit is for. It is loaded only once a value is in doubt. */
struct target {
    struct call call; /* with that table's name and path */
    bool is_loaded;
    bool is_forbidden;   /* to the client, who will hear so from the catalog */
    struct table *table; /* NULL where there is none yet */
};

static enum status load_forwarded(struct target *target, struct error *err)
{
    struct call *call = &target->call;
    struct http_reply reply;
    struct json *body;

    TRY(forward_load(call, &reply, err));
    if (reply.code == 404)
        return STATUS_OK;
    target->is_forbidden =
        reply.code == 401 || reply.code == 403 || reply.code == HTTP_AUTHENTICATION_TIMEOUT;
    if (target->is_forbidden)
        return STATUS_OK;
    if (reply.code != 200)
        return error_set(err, STATUS_UNAVAILABLE, "catalog %s answered the load of the table with %d",
                         call->catalog->name, (int)reply.code);
    TRY(forward_json(call, &reply, &body, err));
    return table_from_json(call->arena, storage_default(), "the catalog's reply", json_get(body, "metadata"),
                           &target->table, err);
}

static enum status load(struct target *target, struct error *err)
{
    struct call *call = &target->call;

    if (target->is_loaded)
        return STATUS_OK;
    target->is_loaded = true;
    if (call->forwarded)
        return load_forwarded(target, err);
    call->hosting.arena = request_scratch(call->request);
    if (hosting_load(&call->hosting, call->name, NO_VERSION, &target->table, err) == STATUS_OK)
        return STATUS_OK;
    target->table = NULL;
    return err->status == STATUS_NOT_FOUND ? STATUS_OK : err->status;
}

static enum status check_value(struct target *target, const char *key, const char *value, bool keeps_columns,
                               struct error *err)
{
    struct error problem;
    bool is_bad = property_check_for_engines(key, value, &problem) != STATUS_OK ||
                  settings_check_for_engines(key, value, &problem) != STATUS_OK;
    bool needs_columns = keeps_columns && setting_names_columns(key);

    if (!is_bad && !needs_columns)
        return STATUS_OK;
    TRY(load(target, err));
    const struct table *table = target->table;
    bool is_unchanged = table && text_equal(value, table_property(table, key, NULL));

    if (target->is_forbidden || is_unchanged)
        return STATUS_OK;
    if (is_bad)
        return error_set(err, STATUS_INVALID, "%s", problem.message);
    return table ? setting_check_columns(target->call.arena, table, key, value, err) : STATUS_OK;
}

static enum status check_values(struct target *target, const struct json *values, bool keeps_columns,
                                struct error *err)
{
    for (struct json_member member = {0}; json_next(values, &member);) {
        const char *value = json_scalar_text(member.value);

        if (value)
            TRY(check_value(target, member.key, value, keeps_columns, err));
    }
    return STATUS_OK;
}

/* A later update of a commit may mend or remove what an earlier one has set. */
static struct json *values_set_by(struct arena *arena, const struct json *updates)
{
    struct json *values = json_new_object(arena);

    for (size_t i = 0; i < json_length(updates); i++) {
        const struct json *update = json_at(updates, i), *removals = json_get(update, "removals");
        const char *action = json_get_text(update, "action");

        if (text_equal(action, "set-properties")) {
            for (struct json_member member = {0}; json_next(json_get(update, "updates"), &member);)
                json_put_copy(values, member.key, member.value);
        }
        for (size_t j = 0; text_equal(action, "remove-properties") && j < json_length(removals); j++) {
            if (json_text(json_at(removals, j)))
                json_remove(values, json_text(json_at(removals, j)));
        }
    }
    return values;
}

static enum status check_commit(struct target *target, const struct json *commit, struct error *err)
{
    const struct json *updates = json_get(commit, "updates");
    bool keeps_columns = !commit_find_step(updates, "action", "set-current-schema") &&
                         !commit_find_step(updates, "action", "add-spec");

    return check_values(target, values_set_by(target->call.arena, updates), keeps_columns, err);
}

static enum status check_transaction(struct call *call, const struct json *changes, struct error *err)
{
    for (size_t i = 0; i < json_length(changes); i++) {
        const struct json *commit = json_at(changes, i);
        struct target target = {.call = *call};
        struct table_name *name = &target.call.name;

        if (call_read_identifier(call, json_get(commit, "identifier"), name, err) != STATUS_OK)
            continue;
        target.call.path = arena_printf(call->arena, "/namespaces/%s/tables/%s",
                                        url_encode(call->arena, name->namespace, ""),
                                        url_encode(call->arena, name->table, ""));
        /* A catalog would resolve ".." to another resource, so a table with such a name is never loaded. */
        target.is_loaded = strstr(target.call.path, "/../") || text_ends_with(target.call.path, "/..");
        TRY_IN(check_commit(&target, commit, err), "table %s", table_name_text(call->arena, *name));
    }
    return STATUS_OK;
}

/* Most commits set no property, and a forwarded one need not be parsed. */
static bool may_set_properties(const struct call *call)
{
    struct bytes body = buffer_bytes(&call->request->body);
    enum effect effect = call->endpoint ? call->endpoint->effect : EFFECT_NONE;
    bool changes_tables = effect == EFFECT_CREATE || effect == EFFECT_COMMIT || effect == EFFECT_TRANSACTION;

    return changes_tables && body.size > 0 &&
           memmem(body.data, body.size, "properties", strlen("properties"));
}

enum status property_check_request(struct call *call, struct error *err)
{
    struct json *body;

    if (!may_set_properties(call) || call_body(call, &body, err) != STATUS_OK)
        return STATUS_OK;
    struct target target = {.call = *call, .is_loaded = call->endpoint->effect == EFFECT_CREATE};

    if (call->endpoint->effect == EFFECT_CREATE)
        return check_values(&target, json_get(body, "properties"), false, err);
    if (call->endpoint->effect == EFFECT_TRANSACTION)
        return check_transaction(call, json_get(body, "table-changes"), err);
    return check_commit(&target, body, err);
}
