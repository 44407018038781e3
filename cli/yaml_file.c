#include "cli/yaml_file.h"

#include "base/buffer.h"
#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>
#include <yaml.h>

/* Aliases can make a short file stand for a huge or endless document. */
enum {
    MAX_DEPTH = 8,
    MAX_NODES = 100000
};
#define MAX_FILE_BYTES (4 * MIB)

struct conversion {
    struct yaml_file *file;
    yaml_document_t *document;
    size_t nodes;
};

/* The key of a member in `lines`: its object's address, and its name. */
static struct bytes member_key(struct arena *arena, const struct json *object, const char *key)
{
    return bytes_of_text(arena_printf(arena, "%p %s", (const void *)object, key));
}

static enum status blame_line(const struct yaml_file *file, size_t line, struct error *err)
{
    return error_recast(err, STATUS_INVALID, "%s, line %zu", file->path, line + 1);
}

enum status yaml_file_blame(const struct yaml_file *file, const struct json *object, const char *key,
                            struct error *err)
{
    const size_t *line = map_get(file->lines, member_key(file->arena, object, key));

    return line ? blame_line(file, *line, err) : error_wrap(err, "%s", file->path);
}

static enum status refuse(const struct conversion *conversion, const yaml_node_t *node, const char *problem,
                          struct error *err)
{
    error_set(err, STATUS_INVALID, "%s", problem);
    return blame_line(conversion->file, node->start_mark.line, err);
}

/* NULL for anything but a scalar without a NUL. */
static const char *text_of(const yaml_node_t *node)
{
    const char *text = node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;

    return text && strlen(text) == node->data.scalar.length ? text : NULL;
}

/* "$${" stands for "${". */
static enum status expand(struct arena *arena, const char *text, const char **expanded, struct error *err)
{
    struct buffer *out = buffer_in(arena);

    while (*text) {
        const char *end = text_starts_with(text, "${") ? strchr(text, '}') : NULL;

        if (!end) {
            text += text_starts_with(text, "$${");
            buffer_add_byte(out, (uint8_t)*text++);
            continue;
        }
        const char *name = arena_strndup(arena, text + 2, (size_t)(end - text - 2)), *value = getenv(name);

        if (!value)
            return error_set(err, STATUS_INVALID, "the environment variable %s is not set", name);
        buffer_add_text(out, value);
        text = end + 1;
    }
    *expanded = buffer_text(out);
    return STATUS_OK;
}

static enum status convert(struct conversion *conversion, const yaml_node_t *node, int depth,
                           struct json *parent, const char *key, struct error *err);

static bool spells_null(const char *text)
{
    return !*text || text_equal(text, "~") || strcasecmp(text, "null") == 0;
}

static enum status convert_scalar(struct conversion *conversion, const yaml_node_t *node, struct json *parent,
                                  const char *key, struct error *err)
{
    const char *text = text_of(node);

    if (!text)
        return refuse(conversion, node, "a value cannot hold a NUL", err);
    if (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && spells_null(text))
        text = NULL;
    else if (expand(conversion->file->arena, text, &text, err) != STATUS_OK)
        return blame_line(conversion->file, node->start_mark.line, err);
    json_put_text(parent, key, text);
    return STATUS_OK;
}

/* With `merging`, the mapping is the value of a `<<` key, and gives way to the object's own members. */
static enum status convert_members(struct conversion *conversion, const yaml_node_t *node, int depth,
                                   struct json *object, bool merging, struct error *err)
{
    struct yaml_file *file = conversion->file;
    const yaml_node_t *merged = NULL;

    if (node->type != YAML_MAPPING_NODE || depth > MAX_DEPTH)
        return refuse(conversion, node, "expected keys and their values, as in \"listen: 127.0.0.1:8420\"",
                      err);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key_node = yaml_document_get_node(conversion->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(conversion->document, pair->value);
        const char *key = text_of(key_node);

        if (!key)
            return refuse(conversion, key_node, "a key must be plain text", err);
        struct bytes member = member_key(file->arena, object, key);
        bool repeated = map_get(file->lines, member) != NULL;

        if (text_equal(key, "<<") && !merged) {
            merged = value;
        } else if (repeated && !merging) {
            return refuse(conversion, key_node, arena_printf(file->arena, "%s is given twice", key), err);
        } else if (!repeated) {
            size_t *line = ARENA_NEW(file->arena, size_t);

            *line = key_node->start_mark.line;
            map_put(file->arena, file->lines, member, line);
            TRY(convert(conversion, value, depth + 1, object, key, err));
        }
    }
    return merged ? convert_members(conversion, merged, depth + 1, object, true, err) : STATUS_OK;
}

static enum status convert(struct conversion *conversion, const yaml_node_t *node, int depth,
                           struct json *parent, const char *key, struct error *err)
{
    struct arena *arena = conversion->file->arena;

    if (depth > MAX_DEPTH)
        return refuse(conversion, node, arena_printf(arena, "there are more than %d levels", MAX_DEPTH), err);
    if (++conversion->nodes > MAX_NODES)
        return refuse(conversion, node, arena_printf(arena, "there are more than %d values", MAX_NODES), err);
    if (node->type == YAML_SCALAR_NODE)
        return convert_scalar(conversion, node, parent, key, err);
    if (node->type == YAML_MAPPING_NODE)
        return convert_members(conversion, node, depth, json_put_object(parent, key), false, err);

    struct json *array = json_put_array(parent, key);
    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++)
        TRY(convert(conversion, yaml_document_get_node(conversion->document, *item), depth + 1, array, NULL,
                    err));
    return STATUS_OK;
}

static void release_document(void *document)
{
    yaml_document_delete(document);
}

static void release_parser(void *parser)
{
    yaml_parser_delete(parser);
}

/* *root is NULL at the end of the file. */
static enum status load_document(struct conversion *conversion, yaml_parser_t *parser,
                                 const yaml_node_t **root, struct error *err)
{
    struct arena *arena = conversion->file->arena;

    conversion->document = ARENA_NEW(arena, yaml_document_t);
    if (!yaml_parser_load(parser, conversion->document)) {
        const char *problem = parser->problem ? parser->problem : "out of memory";
        const char *advice = "";

        /* libyaml has no code for this mistake, which is a common one. */
        if (strstr(problem, "cannot start any token"))
            advice = "; indent with spaces, not tabs, and quote a value that begins with @, ` or %";
        error_set(err, STATUS_INVALID, "%s%s", problem, advice);
        if (parser->error == YAML_READER_ERROR)
            return error_wrap(err, "%s, byte %zu", conversion->file->path, parser->problem_offset);
        return blame_line(conversion->file, parser->problem_mark.line, err);
    }
    arena_defer(arena, release_document, conversion->document);
    *root = yaml_document_get_root_node(conversion->document);
    return STATUS_OK;
}

enum status yaml_file_read(struct arena *arena, const char *path, struct yaml_file *file, struct error *err)
{
    yaml_parser_t *parser = ARENA_NEW(arena, yaml_parser_t);
    struct conversion conversion = {.file = file};
    const yaml_node_t *root = NULL;
    struct bytes content;

    *file = (struct yaml_file){arena, path, json_new_object(arena), map_in(arena)};
    TRY(files_read(arena, path, MAX_FILE_BYTES, &content, err));
    if (!yaml_parser_initialize(parser))
        return error_set(err, STATUS_UNAVAILABLE, "cannot start the YAML parser");
    arena_defer(arena, release_parser, parser);
    yaml_parser_set_input_string(parser, content.data ? content.data : (const uint8_t *)"", content.size);
    TRY(load_document(&conversion, parser, &root, err));
    if (!root)
        return STATUS_OK;
    if (!text_equal(text_of(root), ""))
        TRY(convert_members(&conversion, root, 0, file->root, false, err));
    TRY(load_document(&conversion, parser, &root, err));
    if (root && !text_equal(text_of(root), ""))
        return refuse(&conversion, root, "the file can have only one document", err);
    return STATUS_OK;
}

enum status yaml_file_flatten(struct yaml_file *file, const char *section, struct error *err)
{
    const struct json *members = json_get(file->root, section);

    if (members && json_kind(members) != JSON_OBJECT) {
        error_set(err, STATUS_INVALID, "%s needs keys and their values", section);
        return yaml_file_blame(file, file->root, section, err);
    }
    for (struct json_member member = {0}; json_next(members, &member);) {
        const char *key = arena_printf(file->arena, "%s.%s", section, member.key);

        if (json_get(file->root, key)) {
            error_set(err, STATUS_INVALID, "%s is given twice", key);
            return yaml_file_blame(file, members, member.key, err);
        }
        map_put(file->arena, file->lines, member_key(file->arena, file->root, key),
                map_get(file->lines, member_key(file->arena, members, member.key)));
        json_put_copy(file->root, key, member.value);
    }
    if (file->root)
        json_remove(file->root, section);
    return STATUS_OK;
}
