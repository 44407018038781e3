/* Reading values. */
#include "base/json_tree.h"

#include "base/text.h"

#include <stdlib.h>

static const char *text_of(const struct json *scalar)
{
    return (const char *)json_scalar_bytes(scalar).data;
}

enum json_kind json_kind(const struct json *value)
{
    return value ? value->kind : JSON_NULL;
}

struct json *json_get(const struct json *object, const char *key)
{
    struct json **found = json_kind(object) == JSON_OBJECT ? json_find(object, bytes_of_text(key)) : NULL;

    return found ? *found : NULL;
}

size_t json_length(const struct json *array)
{
    return json_kind(array) == JSON_ARRAY ? array->size : 0;
}

struct json *json_at(const struct json *array, size_t index)
{
    return index < json_length(array) ? json_container_of(array)->items[index] : NULL;
}

struct bytes json_bytes(const struct json *value)
{
    return json_kind(value) == JSON_STRING ? json_scalar_bytes(value) : bytes_of(NULL, 0);
}

const char *json_text(const struct json *value)
{
    struct bytes bytes = json_bytes(value);

    return bytes.data && !memchr(bytes.data, 0, bytes.size) ? (const char *)bytes.data : NULL;
}

const char *json_get_text(const struct json *object, const char *key)
{
    return json_text(json_get(object, key));
}

const char *json_scalar_text(const struct json *value)
{
    enum json_kind kind = json_kind(value);

    if (kind == JSON_BOOLEAN || kind == JSON_INTEGER || kind == JSON_NUMBER)
        return text_of(value);
    return json_text(value);
}

bool json_int64(const struct json *value, int64_t *out)
{
    return json_kind(value) == JSON_INTEGER && text_to_int64(text_of(value), out);
}

bool json_uint64(const struct json *value, uint64_t *out)
{
    if (json_kind(value) != JSON_INTEGER || *text_of(value) == '-')
        return false;
    *out = strtoull(text_of(value), NULL, 10);
    return true;
}

int64_t json_get_int64(const struct json *object, const char *key, int64_t fallback)
{
    json_int64(json_get(object, key), &fallback);
    return fallback;
}

bool json_is_true(const struct json *value)
{
    return json_kind(value) == JSON_BOOLEAN && *text_of(value) == 't';
}

bool json_next(const struct json *object, struct json_member *member)
{
    if (json_kind(object) != JSON_OBJECT)
        return false;
    struct json *const *items = json_container_of(object)->items;

    for (size_t i = member->position; i < object->size; i += 2) {
        if (items[i]) {
            *member = (struct json_member){text_of(items[i]), items[i + 1], i + 2};
            return true;
        }
    }
    return false;
}

static bool objects_equal(const struct json *a, const struct json *b)
{
    size_t unmatched = 0;

    for (struct json_member member = {0}; json_next(b, &member);)
        unmatched++;
    for (struct json_member member = {0}; json_next(a, &member); unmatched--) {
        struct json **other = json_find(b, bytes_of_text(member.key));

        if (!other || !json_equal(member.value, *other))
            return false;
    }
    return unmatched == 0;
}

static bool arrays_equal(const struct json *a, const struct json *b)
{
    bool equal = a->size == b->size;

    for (size_t i = 0; equal && i < a->size; i++)
        equal = json_equal(json_at(a, i), json_at(b, i));
    return equal;
}

bool json_equal(const struct json *a, const struct json *b)
{
    if (!a || !b || a->kind != b->kind)
        return a == b;
    if (a->kind == JSON_OBJECT)
        return objects_equal(a, b);
    if (a->kind == JSON_ARRAY)
        return arrays_equal(a, b);
    if (bytes_equal(json_scalar_bytes(a), json_scalar_bytes(b)))
        return true;
    /* 1.5 and 1.50 are the same number. */
    return a->kind == JSON_NUMBER && strtod(text_of(a), NULL) == strtod(text_of(b), NULL);
}
