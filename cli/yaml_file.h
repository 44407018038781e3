/* A YAML file as JSON. Every scalar is a string or null, and ${NAME} is replaced from the environment. */
#pragma once

#include "base/json.h"
#include "base/map.h"

struct yaml_file {
    struct arena *arena;
    const char *path;
    struct json *root; /* an object */
    struct map *lines; /* the line of each member of each object */
};

/* Messages name the file and the line. */
enum status yaml_file_read(struct arena *arena, const char *path, struct yaml_file *file,
                           struct error *err) MUST_CHECK;

/* Puts the file, and the line of a member of one of its objects, before the message. */
enum status yaml_file_blame(const struct yaml_file *file, const struct json *object, const char *key,
                            struct error *err);

/* Replaces a top-level mapping by its members, each under "section.key". */
enum status yaml_file_flatten(struct yaml_file *file, const char *section, struct error *err) MUST_CHECK;
