/* Apache Polaris, as its Kafka and CloudWatch listeners write an event, or as a row of its events table. */
#include "base/text.h"
#include "events/fields.h"
#include "events/formats.h"

/* AFTER_REFRESH_TABLE is left out: reads raise it, so each of Sinter's loads would cause another.
 * A transaction raises AFTER_UPDATE_TABLE for each of its tables. */
static const struct type {
    const char *name;
    enum event_action action;
} types[] = {
    {"AFTER_UPDATE_TABLE", EVENT_COMMIT},   {"AFTER_CREATE_TABLE", EVENT_CREATE},
    {"AFTER_REGISTER_TABLE", EVENT_CREATE}, {"AFTER_DROP_TABLE", EVENT_DROP},
    {"AFTER_RENAME_TABLE", EVENT_RENAME},
};

static const struct type *find_type(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (text_equal(name, types[i].name))
            return &types[i];
    }
    return NULL;
}

static enum status read_table(struct arena *arena, const struct json *item, struct event *event,
                              struct error *err)
{
    if (json_get(item, "table_name")) {
        TRY(field_namespace(arena, item, "namespace", &event->namespace, err));
        return field_required_name(arena, item, "table_name", &event->table, err);
    }

    const char *field = json_get(item, "table_identifier") ? "table_identifier" : "resource_identifier";
    if (!json_get(item, field))
        return error_set(
            err, STATUS_INVALID,
            "the Polaris event names no table; forward the events of its Kafka listener, which do");
    return field_identifier(arena, item, field, &event->namespace, &event->table, err);
}

static enum status read_rename(struct arena *arena, const struct json *item, struct event *event,
                               struct error *err)
{
    /* The events table keeps only the new name. */
    if (!json_get(item, "source")) {
        event->action = EVENT_CREATE;
        return read_table(arena, item, event, err);
    }
    TRY(field_identifier(arena, item, "source", &event->namespace, &event->table, err));
    return field_identifier(arena, item, "destination", &event->new_namespace, &event->new_table, err);
}

enum status polaris_decode(struct decoder *decoder, const struct json *item, struct error *err)
{
    const char *name = json_get_text(item, "event_type");
    const struct type *type = find_type(name);
    bool is_polaris = name && (text_starts_with(name, "AFTER_") || text_starts_with(name, "BEFORE_"));

    if (!is_polaris)
        return error_set(err, STATUS_INVALID,
                         "the event has no \"table\", and its \"event_type\" is not Polaris's");
    if (!type)
        return decoder_ignore(decoder);

    struct event event = {.action = type->action, .catalog_is_guess = true};
    const char *catalog_field = json_get(item, "catalog_name") ? "catalog_name" : "catalog_id";
    TRY(field_optional_name(decoder->arena, item, catalog_field, &event.catalog, err));
    if (type->action == EVENT_RENAME)
        TRY(read_rename(decoder->arena, item, &event, err));
    else
        TRY(read_table(decoder->arena, item, &event, err));
    return decoder_add(decoder, &event);
}
