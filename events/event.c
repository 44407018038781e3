/* Splits a request's body into items. It is first parsed as one document, so that the common case is parsed
 * once; NDJSON fails that parse at the end of its first line. */
#include "events/formats.h"

#include "base/text.h"

static struct bytes trim(struct bytes text)
{
    return text_trim(text_without_bom(text));
}

/* Takes the first line of trimmed text, and leaves the rest trimmed. */
static struct bytes take_line(struct bytes *rest)
{
    const uint8_t *end = memchr(rest->data, '\n', rest->size);
    struct bytes line = bytes_of(rest->data, end ? (size_t)(end - rest->data) : rest->size);

    *rest = trim(bytes_of(rest->data + line.size, rest->size - line.size));
    return trim(line);
}

static void decode_item(struct decoder *decoder, const struct json *item)
{
    formats_decode(decoder, item);
    decoder->index++;
}

static enum status decode_document(struct decoder *decoder, struct bytes text, struct error *err)
{
    struct arena scratch = {0};
    struct json *document;
    enum status status = decoder_parse(&scratch, text, &document, err);

    if (status == STATUS_OK && json_kind(document) != JSON_ARRAY)
        decode_item(decoder, document);
    for (size_t i = 0; status == STATUS_OK && i < json_length(document) && !decoder->overflowed; i++)
        decode_item(decoder, json_at(document, i));
    arena_release(&scratch);
    return status;
}

/* A broken document that spans lines is not NDJSON, even if some of its lines parse by themselves. */
static bool may_be_ndjson(struct bytes body)
{
    struct bytes first = take_line(&body);
    bool opens_object = bytes_equal(first, bytes_of_text("{"));
    bool opens_array = first.size && first.data[0] == '[' && first.data[first.size - 1] != ']';

    return body.size > 0 && !opens_object && !opens_array;
}

/* If no line is JSON, the error from parsing the whole body is kept. Any other failure, such as a lack of
 * memory, fails the request and not just its line. */
static enum status decode_lines(struct decoder *decoder, struct bytes rest, struct error *whole_err)
{
    bool any_parsed = false;
    struct error err;

    while (rest.size && !decoder->overflowed) {
        enum status status = decode_document(decoder, take_line(&rest), &err);

        if (status == STATUS_OK) {
            any_parsed = true;
        } else if (status != STATUS_INVALID) {
            *whole_err = err;
            return err.status;
        } else {
            decoder_reject(decoder, err.message);
            decoder->index++;
        }
    }
    return any_parsed ? STATUS_OK : whole_err->status;
}

static enum status decode_body(struct decoder *decoder, struct bytes body, struct error *err)
{
    if (body.size == 0)
        return error_set(err, STATUS_INVALID, "the body is empty; send one JSON event, an array or NDJSON");

    enum status status = decode_document(decoder, body, err);

    if (status != STATUS_OK && may_be_ndjson(body))
        return decode_lines(decoder, body, err);
    return status;
}

static enum status decode_request(struct decoder *decoder, struct arena *scratch,
                                  const struct event_request *request, struct error *err)
{
    struct bytes body = trim(request->body);
    struct json *attributes;
    struct json *data = NULL;

    TRY(cloudevent_read_headers(scratch, request, &attributes, err));
    if (!attributes || !lakekeeper_recognises(attributes))
        return decode_body(decoder, body, err);
    if (body.size)
        TRY(decoder_parse(scratch, body, &data, err));
    if (lakekeeper_decode(decoder, attributes, data, err) != STATUS_OK)
        return decoder_reject(decoder, err->message);
    return STATUS_OK;
}

enum status events_decode(struct arena *arena, const struct event_request *request, struct event_list *events,
                          struct error *err)
{
    struct decoder decoder = {.arena = arena, .events = events};
    struct arena scratch = {0};

    *events = (struct event_list){0};
    enum status status = decode_request(&decoder, &scratch, request, err);
    if (status == STATUS_OK && decoder.overflowed)
        status = error_set(err, STATUS_INVALID, "a request holds at most %d events; send smaller batches",
                           EVENTS_MAX_PER_REQUEST);
    if (status != STATUS_OK)
        *events = (struct event_list){0};
    arena_release(&scratch);
    return status;
}
