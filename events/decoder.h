/* What the wire formats share; private to this folder. A format adds the events of one item and returns
 * STATUS_OK, or returns STATUS_INVALID, which rejects that item alone. Parsed JSON does not outlive its item,
 * so every text in an event is a copy. */
#pragma once

#include "events/event.h"

enum {
    EVENTS_MAX_PER_REQUEST = 50000,
};

struct decoder {
    struct arena *arena;
    struct event_list *events;
    size_t index; /* of the item being decoded */
    bool overflowed;
};

/* Each of these adds one event for the current item and returns STATUS_OK. */
enum status decoder_add(struct decoder *decoder, const struct event *event);
enum status decoder_ignore(struct decoder *decoder);
enum status decoder_reject(struct decoder *decoder, const char *problem);

/* json_parse within the limits for events. */
enum status decoder_parse(struct arena *scratch, struct bytes text, struct json **out,
                          struct error *err) MUST_CHECK;
