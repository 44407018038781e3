#include "events/fields.h"

#include "base/text.h"

enum {
    MAX_NAME_BYTES = 1024,
    LEVEL_SEPARATOR = 0x1f,
};

static enum status too_long(const char *field, struct error *err)
{
    return error_set(err, STATUS_INVALID, "\"%s\" is longer than %d bytes", field, MAX_NAME_BYTES);
}

static enum status check_name(struct bytes text, const char *field, struct error *err)
{
    if (!text.data)
        return error_set(err, STATUS_INVALID, "\"%s\" is missing or is not a string", field);
    if (text.size == 0)
        return error_set(err, STATUS_INVALID, "\"%s\" has an empty name", field);
    if (text.size > MAX_NAME_BYTES)
        return too_long(field, err);
    for (size_t at = 0, step; at < text.size; at += step) {
        uint32_t code_point;

        step = utf8_decode(bytes_of(text.data + at, text.size - at), &code_point);
        if (step == 0)
            return error_set(err, STATUS_INVALID, "\"%s\" is not valid UTF-8", field);
        if (unicode_is_control(code_point))
            return error_set(err, STATUS_INVALID, "\"%s\" has a control character", field);
    }
    return STATUS_OK;
}

enum status field_name(struct arena *arena, struct bytes text, const char *field, const char **out,
                       struct error *err)
{
    TRY(check_name(text, field, err));
    *out = arena_strndup(arena, text.data, text.size);
    return STATUS_OK;
}

enum status field_required_name(struct arena *arena, const struct json *object, const char *field,
                                const char **out, struct error *err)
{
    return field_name(arena, json_bytes(json_get(object, field)), field, out, err);
}

enum status field_optional_name(struct arena *arena, const struct json *object, const char *field,
                                const char **out, struct error *err)
{
    const struct json *value = json_get(object, field);

    return value ? field_name(arena, json_bytes(value), field, out, err) : STATUS_OK;
}

/* A namespace's levels while they are joined. */
struct path {
    size_t size;
    char text[MAX_NAME_BYTES];
};

static enum status path_add(struct path *path, struct bytes level, const char *field, struct error *err)
{
    TRY(check_name(level, field, err));
    if (path->size + (path->size > 0) + level.size > sizeof path->text)
        return too_long(field, err);
    if (path->size > 0)
        path->text[path->size++] = LEVEL_SEPARATOR;
    memcpy(path->text + path->size, level.data, level.size);
    path->size += level.size;
    return STATUS_OK;
}

enum status field_levels(struct arena *arena, struct bytes text, char separator, const char *field,
                         const char **out, struct error *err)
{
    struct path path;

    path.size = 0;
    for (const uint8_t *end; text.size && (end = memchr(text.data, separator, text.size));) {
        size_t size = (size_t)(end - text.data);

        TRY(path_add(&path, bytes_of(text.data, size), field, err));
        text = bytes_of(end + 1, text.size - size - 1);
    }
    TRY(path_add(&path, text, field, err));
    *out = arena_strndup(arena, path.text, path.size);
    return STATUS_OK;
}

enum status field_namespace(struct arena *arena, const struct json *object, const char *field,
                            const char **out, struct error *err)
{
    const struct json *value = json_get(object, field);
    struct path path;

    if (json_kind(value) == JSON_STRING)
        return field_levels(arena, json_bytes(value), '.', field, out, err);
    if (json_length(value) == 0)
        return error_set(err, STATUS_INVALID, "\"%s\" must be a dotted string or an array of names", field);
    path.size = 0;
    for (size_t i = 0; i < json_length(value); i++)
        TRY(path_add(&path, json_bytes(json_at(value, i)), field, err));
    *out = arena_strndup(arena, path.text, path.size);
    return STATUS_OK;
}

enum status field_identifier(struct arena *arena, const struct json *object, const char *field,
                             const char **namespace, const char **table, struct error *err)
{
    const char *path;

    TRY(field_namespace(arena, object, field, &path, err));
    const char *last = strrchr(path, LEVEL_SEPARATOR);
    if (!last)
        return error_set(err, STATUS_INVALID, "\"%s\" must name a namespace and a table", field);
    *namespace = arena_strndup(arena, path, (size_t)(last - path));
    *table = last + 1;
    return STATUS_OK;
}

enum status field_snapshot_id(const struct json *object, bool *found, int64_t *id, struct error *err)
{
    const struct json *value = json_get(object, "snapshot-id");
    const char *text = json_text(value);

    *found = value != NULL;
    if (!value)
        return STATUS_OK;
    bool is_integer = text ? text_to_int64(text, id) : json_int64(value, id);

    if (is_integer)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID,
                     "\"snapshot-id\" must be a signed 64-bit integer, as a number or a string of digits");
}
