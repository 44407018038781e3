#include "formats/iceberg/resend.h"

#include "base/text.h"
#include "formats/iceberg/commit.h"

static bool has_same_snapshot(const struct table *table, const struct json *given)
{
    const struct snapshot *stored = table_snapshot(table, json_get_int64(given, "snapshot-id", NO_SNAPSHOT));

    return stored && json_equal(stored->json, given);
}

static bool has_moved_ref(const struct table *table, const struct json *update)
{
    const char *name = json_get_text(update, "ref-name");
    int64_t id = json_get_int64(update, "snapshot-id", NO_SNAPSHOT);

    if (!name || id == NO_SNAPSHOT)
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
        if (text_equal(action, "set-snapshot-ref") && !has_moved_ref(table, update))
            return false;
    }
    return commit_find_step(updates, "action", "add-snapshot") != NULL;
}
