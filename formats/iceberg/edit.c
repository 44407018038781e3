#include "formats/iceberg/edit.h"

struct json *edit_array(struct edit *edit, const char *key)
{
    struct json *array = json_get(edit->metadata, key);

    return json_kind(array) == JSON_ARRAY ? array : json_put_array(edit->metadata, key);
}

struct json *edit_object(struct json *parent, const char *key)
{
    struct json *object = json_get(parent, key);

    return json_kind(object) == JSON_OBJECT ? object : json_put_object(parent, key);
}

int64_t edit_last_logged_ms(const struct json *metadata, const char *key)
{
    const struct json *log = json_get(metadata, key);

    return json_get_int64(json_at(log, json_length(log) - 1), "timestamp-ms", 0);
}

void edit_raise_counter(struct edit *edit, const char *key, int64_t min)
{
    json_put_int64(edit->metadata, key, MAX(json_get_int64(edit->metadata, key, 0), min));
}
