/* A value is measured and then written, so that a large text is allocated once and at its size. */
#include "base/json_tree.h"

#include <stdio.h>

struct printer {
    char *text; /* NULL while measuring */
    size_t size;
};

static inline void add(struct printer *out, const void *data, size_t size)
{
    if (out->text)
        memcpy(out->text + out->size, data, size);
    out->size += size;
}

static void add_escape(struct printer *out, uint8_t byte)
{
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *meaning = memchr(meanings, byte, sizeof meanings - 1);
    char escape[8];
    if (meaning)
        snprintf(escape, sizeof escape, "\\%c", letters[meaning - meanings]);
    else
        snprintf(escape, sizeof escape, "\\u%04x", byte);
    add(out, escape, strlen(escape));
}

static void add_string(struct printer *out, struct bytes text)
{
    size_t start = 0;

    add(out, "\"", 1);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] >= ' ' && text.data[i] != '"' && text.data[i] != '\\')
            continue;
        add(out, text.data + start, i - start);
        add_escape(out, text.data[i]);
        start = i + 1;
    }
    add(out, text.data + start, text.size - start);
    add(out, "\"", 1);
}

static void add_value(struct printer *out, const struct json *value);

static void add_array(struct printer *out, const struct json *array)
{
    add(out, "[", 1);
    for (size_t i = 0; i < array->size; i++) {
        if (i > 0)
            add(out, ",", 1);
        add_value(out, json_container_of(array)->items[i]);
    }
    add(out, "]", 1);
}

static void add_object(struct printer *out, const struct json *object)
{
    struct json *const *items = json_container_of(object)->items;
    bool is_first = true;

    add(out, "{", 1);
    for (size_t i = 0; i < object->size; i += 2) {
        if (!items[i])
            continue;
        if (!is_first)
            add(out, ",", 1);
        is_first = false;
        add_string(out, json_scalar_bytes(items[i]));
        add(out, ":", 1);
        add_value(out, items[i + 1]);
    }
    add(out, "}", 1);
}

static void add_value(struct printer *out, const struct json *value)
{
    if (!value)
        add(out, "null", strlen("null"));
    else if (value->kind == JSON_OBJECT)
        add_object(out, value);
    else if (value->kind == JSON_ARRAY)
        add_array(out, value);
    else if (value->kind == JSON_STRING)
        add_string(out, json_scalar_bytes(value));
    else
        add(out, json_scalar_bytes(value).data, value->size);
}

size_t json_printed_size(const struct json *value)
{
    struct printer out = {0};

    add_value(&out, value);
    return out.size;
}

void json_print_to(const struct json *value, char *text)
{
    add_value(&(struct printer){.text = text}, value);
}

const char *json_print(const struct json *value)
{
    if (!value)
        return "null";
    char *text = arena_alloc(&value->document->arena, json_printed_size(value) + 1);

    json_print_to(value, text);
    return text;
}
