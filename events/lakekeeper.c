/* Lakekeeper's CloudEvents. Extension attributes name the table; the data is the client's REST request. */
#include "base/text.h"
#include "events/fields.h"
#include "events/formats.h"

static const struct type {
    const char *name;
    enum event_action action;
    char separator; /* of the namespace's levels, which Lakekeeper joins differently from type to type */
} types[] = {
    {"updateTable", EVENT_COMMIT, '\x1f'},    {"createTable", EVENT_CREATE, '.'},
    {"registerTable", EVENT_CREATE, '.'},     {"dropTable", EVENT_DROP, '.'},
    {"undropTabulars", EVENT_CREATE, '\x1f'}, {"renameTable", EVENT_RENAME, '\x1f'},
};

static const struct type *find_type(const struct json *attributes)
{
    const char *name = json_get_text(attributes, "type");

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(name, types[i].name))
            return &types[i];
    }
    return NULL;
}

bool lakekeeper_recognises(const struct json *attributes)
{
    return json_get(attributes, "tabular-type") || (find_type(attributes) && json_get(attributes, "name"));
}

/* Finds the id of a commit that did nothing but add a snapshot and make it the head of main. A rollback
 * or a change of properties gives no id, so its event is never dropped as one for a snapshot that is already
 * known. */
static bool find_appended_snapshot(const struct json *updates, int64_t *id)
{
    bool added = false;
    bool is_on_main = false;

    for (size_t i = 0; i < json_length(updates); i++) {
        const struct json *update = json_at(updates, i);
        const char *action = json_get_text(update, "action");
        int64_t main_id;

        if (text_equal(action, "add-snapshot")) {
            added = json_int64(json_get(json_get(update, "snapshot"), "snapshot-id"), id);
            is_on_main = false;
        } else if (text_equal(action, "set-snapshot-ref") &&
                   text_equal(json_get_text(update, "ref-name"), "main")) {
            is_on_main = added && json_int64(json_get(update, "snapshot-id"), &main_id) && main_id == *id;
        } else {
            return false;
        }
    }
    return is_on_main;
}

static enum status read_table(struct arena *arena, const struct json *attributes, const struct type *type,
                              struct event *event, struct error *err)
{
    struct bytes namespace = json_bytes(json_get(attributes, "namespace"));
    bool has_unit_separator = namespace.size && memchr(namespace.data, '\x1f', namespace.size);
    char separator = has_unit_separator ? '\x1f' : type->separator;

    TRY(field_levels(arena, namespace, separator, "namespace", &event->namespace, err));
    TRY(field_required_name(arena, attributes, "name", &event->table, err));
    TRY(field_optional_name(arena, attributes, "tabular-id", &event->uuid, err));
    return field_optional_name(arena, attributes, "warehouse-id", &event->catalog, err);
}

static enum status read_new_name(struct arena *arena, const struct json *destination, struct event *event,
                                 struct error *err)
{
    /* Without its data the event says only that the old name is gone. */
    if (!destination) {
        event->action = EVENT_DROP;
        return STATUS_OK;
    }
    TRY_IN(field_namespace(arena, destination, "namespace", &event->new_namespace, err), "destination");
    TRY_IN(field_required_name(arena, destination, "name", &event->new_table, err), "destination");
    return STATUS_OK;
}

enum status lakekeeper_decode(struct decoder *decoder, const struct json *attributes, const struct json *data,
                              struct error *err)
{
    const struct type *type = find_type(attributes);
    const char *kind = json_get_text(attributes, "tabular-type");

    if (!type || (kind && strcasecmp(kind, "table") != 0))
        return decoder_ignore(decoder);

    struct event event = {.action = type->action, .catalog_is_guess = true};
    TRY(read_table(decoder->arena, attributes, type, &event, err));
    if (event.action == EVENT_COMMIT)
        event.has_snapshot_id = find_appended_snapshot(json_get(data, "updates"), &event.snapshot_id);
    if (event.action == EVENT_RENAME)
        TRY(read_new_name(decoder->arena, json_get(data, "destination"), &event, err));
    return decoder_add(decoder, &event);
}
