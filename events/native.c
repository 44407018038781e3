/* Sinter's own format. */
#include "base/text.h"
#include "events/fields.h"
#include "events/formats.h"

static enum status read_action(const struct json *item, enum event_action *action, struct error *err)
{
    static const char *const names[] = {
        [EVENT_COMMIT] = "commit",
        [EVENT_CREATE] = "create",
        [EVENT_DROP] = "drop",
        [EVENT_RENAME] = "rename",
    };
    const struct json *value = json_get(item, "action");

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_equal(value ? json_text(value) : "commit", names[i])) {
            *action = (enum event_action)i;
            return STATUS_OK;
        }
    }
    return error_set(err, STATUS_INVALID, "\"action\" must be commit, create, drop or rename");
}

static enum status read_table(struct arena *arena, const struct json *item, struct event *event,
                              struct error *err)
{
    if (json_get(item, "namespace")) {
        TRY(field_namespace(arena, item, "namespace", &event->namespace, err));
        return field_required_name(arena, item, "table", &event->table, err);
    }

    const char *name;
    TRY(field_required_name(arena, item, "table", &name, err));
    if (strchr(name, '.'))
        return field_identifier(arena, item, "table", &event->namespace, &event->table, err);
    event->qualified_name = name;
    return STATUS_OK;
}

static enum status read_new_name(struct arena *arena, const struct json *item, struct event *event,
                                 struct error *err)
{
    if (!event->namespace)
        return error_set(err, STATUS_INVALID, "a rename needs the table's \"namespace\"");
    event->new_namespace = event->namespace;
    if (json_get(item, "new-namespace"))
        TRY(field_namespace(arena, item, "new-namespace", &event->new_namespace, err));
    return field_required_name(arena, item, "new-table", &event->new_table, err);
}

enum status native_decode(struct decoder *decoder, const struct json *item, struct error *err)
{
    struct event event = {0};

    TRY(read_action(item, &event.action, err));
    TRY(read_table(decoder->arena, item, &event, err));
    TRY(field_optional_name(decoder->arena, item, "catalog", &event.catalog, err));
    if (event.action == EVENT_COMMIT)
        TRY(field_snapshot_id(item, &event.has_snapshot_id, &event.snapshot_id, err));
    if (event.action == EVENT_RENAME)
        TRY(read_new_name(decoder->arena, item, &event, err));
    return decoder_add(decoder, &event);
}
