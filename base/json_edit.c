/* Making, copying and changing values. */
#include "base/json_tree.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct json *json_new_object(struct arena *arena)
{
    return json_new_container(json_document_in(arena), JSON_OBJECT, 0);
}

struct json *json_new_array(struct arena *arena)
{
    return json_new_container(json_document_in(arena), JSON_ARRAY, 0);
}

static struct json *copy_into(struct json_document *document, const struct json *value)
{
    if (!value)
        return NULL;
    if (value->kind != JSON_ARRAY && value->kind != JSON_OBJECT)
        return json_new_scalar(document, value->kind, json_scalar_bytes(value));
    struct json *const *items = json_container_of(value)->items;
    struct json *copy = json_new_container(document, value->kind, value->size);

    for (size_t i = 0; value->kind == JSON_ARRAY && i < value->size; i++)
        json_append(copy, copy_into(document, items[i]));
    for (size_t i = 0; value->kind == JSON_OBJECT && i < value->size; i += 2) {
        if (items[i])
            json_set(copy, copy_into(document, items[i]), copy_into(document, items[i + 1]));
    }
    return copy;
}

struct json *json_copy(struct arena *arena, const struct json *value)
{
    return copy_into(json_document_in(arena), value);
}

enum status json_copy_large(struct arena *arena, const struct json *value, struct json **copy,
                            struct error *err)
{
    arena_meter(arena);
    struct json_document *document = json_document_in(arena);

    TRY(arena_reserve(&document->arena, value ? arena_metered_bytes(&value->document->arena) : 0, err));
    *copy = copy_into(document, value);
    arena_trim_reserve(&document->arena);
    return STATUS_OK;
}

static struct json *put(struct json *parent, const char *key, struct json *value)
{
    if (parent->kind != (key ? JSON_OBJECT : JSON_ARRAY))
        abort(); /* the caller's mistake */
    if (key)
        json_set(parent, json_new_scalar(parent->document, JSON_STRING, bytes_of_text(key)), value);
    else
        json_append(parent, value);
    return value;
}

static void put_scalar(struct json *parent, const char *key, enum json_kind kind, const char *text)
{
    put(parent, key, text ? json_new_scalar(parent->document, kind, bytes_of_text(text)) : NULL);
}

void json_put_text(struct json *parent, const char *key, const char *text)
{
    struct buffer repaired = {0};

    if (text && !utf8_is_valid(bytes_of_text(text))) {
        utf8_append_repaired(&repaired, bytes_of_text(text));
        text = buffer_text(&repaired);
    }
    put_scalar(parent, key, JSON_STRING, text);
    buffer_free(&repaired);
}

static void put_decimal(struct json *parent, const char *key, enum json_kind kind, int64_t value)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRId64, value);
    put_scalar(parent, key, kind, text);
}

void json_put_int64(struct json *parent, const char *key, int64_t value)
{
    put_decimal(parent, key, JSON_INTEGER, value);
}

void json_put_digits(struct json *parent, const char *key, int64_t value)
{
    put_decimal(parent, key, JSON_STRING, value);
}

void json_put_double(struct json *parent, const char *key, double value)
{
    bool is_whole = fabs(value) < 0x1p63 && value == trunc(value);
    char text[40];

    snprintf(text, sizeof text, is_whole ? "%.1f" : "%.6g", value);
    put_scalar(parent, key, JSON_NUMBER, isfinite(value) ? text : NULL);
}

void json_put_bool(struct json *parent, const char *key, bool value)
{
    put_scalar(parent, key, JSON_BOOLEAN, value ? "true" : "false");
}

void json_put_copy(struct json *parent, const char *key, const struct json *value)
{
    put(parent, key, copy_into(parent->document, value));
}

struct json *json_put_object(struct json *parent, const char *key)
{
    return put(parent, key, json_new_container(parent->document, JSON_OBJECT, 0));
}

struct json *json_put_array(struct json *parent, const char *key)
{
    return put(parent, key, json_new_container(parent->document, JSON_ARRAY, 0));
}

void json_remove(struct json *object, const char *key)
{
    struct json **value = json_kind(object) == JSON_OBJECT ? json_find(object, bytes_of_text(key)) : NULL;

    if (value)
        value[-1] = NULL; /* its key */
}

void json_remove_first(struct json *array, size_t count)
{
    if (count == 0 || count > json_length(array))
        return;
    json_container_of(array)->items += count;
    json_container_of(array)->capacity -= (uint32_t)count;
    array->size -= (uint32_t)count;
}

void json_remove_if(struct json *array, bool (*drops)(const struct json *element, const void *context),
                    const void *context)
{
    size_t count = json_length(array);
    uint32_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (!drops(json_at(array, i), context))
            json_container_of(array)->items[kept++] = json_at(array, i);
    }
    if (kept < count)
        array->size = kept;
}

struct sorting {
    json_comparison *compare;
    const void *context;
};

static int compare_items(const void *a, const void *b, void *context)
{
    const struct sorting *sorting = context;

    return sorting->compare(*(struct json *const *)a, *(struct json *const *)b, sorting->context);
}

bool json_is_sorted(const struct json *array, json_comparison *compare, const void *context)
{
    for (size_t i = 1; i < json_length(array); i++) {
        if (compare(json_at(array, i - 1), json_at(array, i), context) > 0)
            return false;
    }
    return true;
}

void json_sort(struct json *array, json_comparison *compare, const void *context)
{
    if (!json_is_sorted(array, compare, context))
        qsort_r(json_container_of(array)->items, json_length(array), sizeof(struct json *), compare_items,
                &(struct sorting){compare, context});
}
