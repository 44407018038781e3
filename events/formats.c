#include "events/formats.h"

/* An item has the first format whose key it holds. Sinter's own comes early: it is the commonest, and its
 * unknown fields must not be taken for another format's key. */
static const struct format {
    const char *key;
    enum status (*decode)(struct decoder *decoder, const struct json *item, struct error *err);
} formats[] = {
    {"specversion", cloudevent_decode},     {"table", native_decode},       {"table-name", report_decode},
    {"report-type", report_decode},         {"event_type", polaris_decode}, {"Records", s3_decode_records},
    {"detail-type", s3_decode_eventbridge}, {"Event", s3_decode_test},
};

static enum status decode_item(struct decoder *decoder, const struct json *item, struct error *err)
{
    if (json_kind(item) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "an event must be a JSON object");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (json_get(item, formats[i].key))
            return formats[i].decode(decoder, item, err);
    }
    return error_set(err, STATUS_INVALID,
                     "the event has no \"table\" and is in no other known format; the least is "
                     "{\"namespace\": \"sales\", \"table\": \"orders\"}");
}

void formats_decode(struct decoder *decoder, const struct json *item)
{
    struct error err;

    if (decode_item(decoder, item, &err) != STATUS_OK)
        decoder_reject(decoder, err.message);
}
