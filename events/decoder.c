#include "events/decoder.h"

enum {
    MAX_DEPTH = 64,
    MAX_OBJECTS = 200000,
};

enum status decoder_add(struct decoder *decoder, const struct event *event)
{
    if (decoder->events->count == EVENTS_MAX_PER_REQUEST) {
        decoder->overflowed = true;
        return STATUS_OK;
    }

    struct event *added = ARENA_PUSH(decoder->arena, decoder->events->items, decoder->events->count);
    *added = *event;
    added->index = decoder->index;
    return STATUS_OK;
}

enum status decoder_ignore(struct decoder *decoder)
{
    return decoder_add(decoder, &(struct event){.outcome = EVENT_IGNORED});
}

enum status decoder_reject(struct decoder *decoder, const char *problem)
{
    struct event event = {.outcome = EVENT_REJECTED, .problem = arena_strdup(decoder->arena, problem)};

    return decoder_add(decoder, &event);
}

/* Bounds the parser's memory: a parsed "{}," takes twenty times the room of its text. */
static bool has_too_many_objects(struct bytes text)
{
    size_t count = 0;

    if (text.size <= MAX_OBJECTS)
        return false;
    for (size_t at = 0; at < text.size; at++)
        count += text.data[at] == '{' || text.data[at] == '[';
    return count > MAX_OBJECTS;
}

enum status decoder_parse(struct arena *scratch, struct bytes text, struct json **out, struct error *err)
{
    if (has_too_many_objects(text))
        return error_set(
            err, STATUS_INVALID,
            "one JSON document holds at most %d objects and arrays; send NDJSON or smaller batches",
            MAX_OBJECTS);
    return json_parse(scratch, text, MAX_DEPTH, out, err);
}
