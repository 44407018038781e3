#include "formats/iceberg/resend.h"

#include "base/text.h"
#include "formats/iceberg/commit.h"

#include <strings.h>

static bool has_same_snapshot(const struct table *table, const struct json *given)
{
    const struct snapshot *stored = table_snapshot(table, json_get_int64(given, "snapshot-id", NO_SNAPSHOT));

    return stored && json_equal(stored->json, given);
}

/* A sender who knows where the ref is now has seen the table since, and means to move the ref again. */
static bool expects_ref_at(const struct json *commit, const char *name, int64_t id)
{
    const struct json *assertion = commit_find_step(json_get(commit, "requirements"), "ref", name);

    return json_get_int64(assertion, "snapshot-id", NO_SNAPSHOT) == id;
}

static bool is_for_another_table(const struct json *commit, const struct table *table)
{
    const struct json *assertion =
        commit_find_step(json_get(commit, "requirements"), "type", "assert-table-uuid");
    const char *uuid = json_get_text(assertion, "uuid");

    return uuid && (!table->uuid || strcasecmp(uuid, table->uuid) != 0);
}

static bool has_moved_ref(const struct table *table, const struct json *commit, const struct json *update)
{
    const char *name = json_get_text(update, "ref-name");
    int64_t id = json_get_int64(update, "snapshot-id", NO_SNAPSHOT);

    if (!name || id == NO_SNAPSHOT || expects_ref_at(commit, name, table_ref_id(table, name)))
        return false;
    return table_ref_id(table, name) == id ||
           (text_equal(name, "main") && table_ancestry(table, id) == ANCESTRY_FOUND);
}

bool commit_is_applied(const struct json *commit, const struct table *table)
{
    const struct json *updates = json_get(commit, "updates");

    for (size_t i = 0; i < json_length(updates); i++) {
        const struct json *update = json_at(updates, i);
        const char *action = json_get_text(update, "action");

        if (text_equal(action, "add-snapshot") && !has_same_snapshot(table, json_get(update, "snapshot")))
            return false;
        if (text_equal(action, "set-snapshot-ref") && !has_moved_ref(table, commit, update))
            return false;
    }
    return commit_find_step(updates, "action", "add-snapshot") && !is_for_another_table(commit, table);
}
