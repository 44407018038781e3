/* How JSON values are stored, for the files of this module. A document's values are in an arena of its own,
 * and last until it is released. Scalars never change, so a document shares those that recur. */
#pragma once

#include "base/arena_meter.h"
#include "base/json.h"

struct json_document {
    struct arena arena;
    size_t scalar_count;
    struct json **recent_scalars; /* by hash; NULL in a small document */
};

/* A scalar's text follows it, with a NUL. Numbers are kept as they are written. */
struct json {
    struct json_document *document;
    enum json_kind kind;
    uint32_t size; /* of a scalar's text, or how many items a container has */
};

/* An object's items are keys and values in turn. The key of a member that has been removed is NULL. */
struct json_container {
    struct json head;
    struct json **items;
    uint32_t *index; /* of a large object: a hash table of its values' positions */
    uint32_t index_mask;
    uint32_t capacity;
};

static inline struct json_container *json_container_of(const struct json *value)
{
    return (struct json_container *)value;
}

static inline struct bytes json_scalar_bytes(const struct json *value)
{
    return bytes_of(value + 1, value->size);
}

/* It is metered if its owner is. */
struct json_document *json_document_in(struct arena *owner);

struct json *json_new_scalar(struct json_document *document, enum json_kind kind, struct bytes text);
struct json *json_new_container(struct json_document *document, enum json_kind kind, size_t capacity);

/* Where an object has the value of that key, or NULL. */
struct json **json_find(const struct json *object, struct bytes key);

/* Both values are of the container's document. A member that is set again keeps its place. */
void json_append(struct json *array, struct json *value);
void json_set(struct json *object, struct json *key, struct json *value);
