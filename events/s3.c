/* Bucket notifications from Amazon S3, MinIO and their like. Only a new metadata file is of interest. */
#include "base/text.h"
#include "events/fields.h"
#include "events/formats.h"

static bool is_metadata_file(const char *key)
{
    return text_ends_with(key, ".metadata.json") || text_ends_with(key, ".metadata.json.gz");
}

/* `detail` holds "bucket" and "object", in both S3's shape and EventBridge's. */
static const char *key_of(const struct json *detail)
{
    return json_get_text(json_get(detail, "object"), "key");
}

static enum status add_object(struct decoder *decoder, const struct json *detail, const char *key,
                              struct error *err)
{
    const char *bucket;

    if (!is_metadata_file(key))
        return decoder_ignore(decoder);
    TRY_IN(field_required_name(decoder->arena, json_get(detail, "bucket"), "name", &bucket, err), "bucket");
    TRY_IN(field_name(decoder->arena, bytes_of_text(key), "key", &key, err), "object");

    struct event event = {.metadata_location = arena_printf(decoder->arena, "s3://%s/%s", bucket, key)};
    return decoder_add(decoder, &event);
}

/* MinIO's names begin with "s3:", and it reports a change of tags, retention or legal hold as a creation. */
static bool is_creation(const char *name)
{
    bool keeps_content = strstr(name, "Tagging") || strstr(name, "Retention") || strstr(name, "LegalHold");

    return strstr(name, "ObjectCreated:") && !keeps_content;
}

static enum status decode_record(struct decoder *decoder, const struct json *record, struct error *err)
{
    const struct json *detail = json_get(record, "s3");
    const char *name = json_get_text(record, "eventName");
    const char *key = key_of(detail);

    if (!name || !detail)
        return error_set(err, STATUS_INVALID,
                         "a record of a bucket notification needs \"eventName\" and \"s3\"");
    if (!is_creation(name))
        return decoder_ignore(decoder);
    if (key)
        key = text_percent_decode(decoder->arena, bytes_of_text(key), true);
    if (!key)
        return error_set(err, STATUS_INVALID, "the record's object \"key\" is missing or is not URL-encoded");
    return add_object(decoder, detail, key, err);
}

enum status s3_decode_records(struct decoder *decoder, const struct json *item, struct error *err)
{
    const struct json *records = json_get(item, "Records");

    if (json_kind(records) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "\"Records\" must be an array");
    if (json_length(records) == 0)
        return decoder_ignore(decoder);
    for (size_t i = 0; i < json_length(records) && !decoder->overflowed; i++) {
        if (decode_record(decoder, json_at(records, i), err) != STATUS_OK)
            decoder_reject(decoder, err->message);
    }
    return STATUS_OK;
}

enum status s3_decode_eventbridge(struct decoder *decoder, const struct json *item, struct error *err)
{
    const struct json *detail = json_get(item, "detail");
    const char *key = key_of(detail);

    if (!text_equal(json_get_text(item, "detail-type"), "Object Created"))
        return decoder_ignore(decoder);
    if (!key)
        return error_set(err, STATUS_INVALID, "the EventBridge event has no object \"key\"");
    TRY(add_object(decoder, detail, key, err));

    /* Consumers disagree on whether these keys are URL-encoded. A wrong hint matches no table, so a key that
     * can be read both ways gives both. */
    const char *decoded = text_percent_decode(decoder->arena, bytes_of_text(key), true);
    if (decoded && strcmp(decoded, key) != 0 && is_metadata_file(decoded))
        return add_object(decoder, detail, decoded, err);
    return STATUS_OK;
}

enum status s3_decode_test(struct decoder *decoder, const struct json *item, struct error *err)
{
    if (!text_equal(json_get_text(item, "Event"), "s3:TestEvent"))
        return error_set(err, STATUS_INVALID,
                         "the event has no \"table\", and its \"Event\" is not s3:TestEvent");
    return decoder_ignore(decoder);
}
