/* The wire formats, one to a file. */
#pragma once

#include "events/decoder.h"

/* Recognises an item's format and adds its events, or its rejection. */
void formats_decode(struct decoder *decoder, const struct json *item);

enum status native_decode(struct decoder *decoder, const struct json *item, struct error *err);
enum status report_decode(struct decoder *decoder, const struct json *item, struct error *err);
enum status polaris_decode(struct decoder *decoder, const struct json *item, struct error *err);
enum status s3_decode_records(struct decoder *decoder, const struct json *item, struct error *err);
enum status s3_decode_eventbridge(struct decoder *decoder, const struct json *item, struct error *err);
enum status s3_decode_test(struct decoder *decoder, const struct json *item, struct error *err);
enum status cloudevent_decode(struct decoder *decoder, const struct json *item, struct error *err);

/* Gathers the attributes of a binary-mode CloudEvent into an object, as structured mode has them.
 * `attributes` is NULL for any other request. */
enum status cloudevent_read_headers(struct arena *scratch, const struct event_request *request,
                                    struct json **attributes, struct error *err) MUST_CHECK;

/* Lakekeeper names the table in a CloudEvent's attributes. `data` may be NULL. */
bool lakekeeper_recognises(const struct json *attributes);
enum status lakekeeper_decode(struct decoder *decoder, const struct json *attributes, const struct json *data,
                              struct error *err);
