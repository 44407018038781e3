#include "base/json_tree.h"

#include "base/map.h"

enum {
    RECENT_SCALARS = 1024,
    MIN_SCALARS_TO_SHARE = 256,
    MAX_SHARED_BYTES = 32,
    MAX_UNINDEXED_ITEMS = 64,
    MIN_CAPACITY = 8,
};

struct json_document *json_document_in(struct arena *owner)
{
    struct json_document *document = ARENA_NEW(owner, struct json_document);

    arena_adopt(owner, &document->arena);
    return document;
}

static struct json *allocate_scalar(struct json_document *document, enum json_kind kind, struct bytes text)
{
    struct json *value = arena_alloc(&document->arena, sizeof *value + text.size + 1);

    *value = (struct json){document, kind, (uint32_t)text.size};
    if (text.size > 0)
        memcpy(value + 1, text.data, text.size);
    return value;
}

struct json *json_new_scalar(struct json_document *document, enum json_kind kind, struct bytes text)
{
    if (++document->scalar_count == MIN_SCALARS_TO_SHARE)
        document->recent_scalars = ARENA_ARRAY(&document->arena, struct json *, RECENT_SCALARS);
    if (!document->recent_scalars || text.size > MAX_SHARED_BYTES)
        return allocate_scalar(document, kind, text);
    struct json **recent = &document->recent_scalars[(hash_bytes(text, 0) + kind) % RECENT_SCALARS];

    if (!*recent || (*recent)->kind != kind || !bytes_equal(json_scalar_bytes(*recent), text))
        *recent = allocate_scalar(document, kind, text);
    return *recent;
}

/* The slot of the key, or the free one where it belongs. The seed keeps a sender from choosing keys that
 * collide. */
static uint32_t *index_slot(const struct json_container *object, struct bytes key)
{
    for (uint64_t at = hash_bytes(key, (uintptr_t)object);; at++) {
        uint32_t *slot = &object->index[at & object->index_mask];
        const struct json *found = *slot ? object->items[*slot - 1] : NULL;

        if (!*slot || (found && bytes_equal(json_scalar_bytes(found), key)))
            return slot;
    }
}

static void build_index(struct json_container *object)
{
    size_t slots = MAX_UNINDEXED_ITEMS;

    while (slots < object->capacity)
        slots *= 2;
    object->index = ARENA_ARRAY(&object->head.document->arena, uint32_t, slots);
    object->index_mask = (uint32_t)(slots - 1);
    for (uint32_t i = 0; i < object->head.size; i += 2) {
        if (object->items[i])
            *index_slot(object, json_scalar_bytes(object->items[i])) = i + 1;
    }
}

static void set_capacity(struct json_container *container, size_t capacity)
{
    struct json **items = ARENA_ARRAY(&container->head.document->arena, struct json *, capacity);

    if (container->items)
        memcpy(items, container->items, container->head.size * sizeof(struct json *));
    container->items = items;
    container->capacity = (uint32_t)capacity;
    if (container->head.kind == JSON_OBJECT && capacity > MAX_UNINDEXED_ITEMS)
        build_index(container);
}

struct json *json_new_container(struct json_document *document, enum json_kind kind, size_t capacity)
{
    struct json_container *container = ARENA_NEW(&document->arena, struct json_container);

    container->head = (struct json){document, kind, 0};
    if (capacity > 0)
        set_capacity(container, capacity);
    return &container->head;
}

struct json **json_find(const struct json *object, struct bytes key)
{
    const struct json_container *container = json_container_of(object);

    if (container->index) {
        uint32_t position = *index_slot(container, key);

        return position ? &container->items[position] : NULL;
    }
    for (size_t i = 0; i < object->size; i += 2) {
        const struct json *candidate = container->items[i];

        if (candidate && candidate->size == key.size && bytes_equal(json_scalar_bytes(candidate), key))
            return &container->items[i + 1];
    }
    return NULL;
}

void json_append(struct json *array, struct json *value)
{
    struct json_container *container = json_container_of(array);

    if (!container->items || array->size == container->capacity)
        set_capacity(container, MAX((size_t)array->size * 2, MIN_CAPACITY));
    container->items[array->size++] = value;
}

void json_set(struct json *object, struct json *key, struct json *value)
{
    struct json_container *container = json_container_of(object);
    struct json **present = json_find(object, json_scalar_bytes(key));

    if (present) {
        *present = value;
        return;
    }
    /* The capacity is even, so only the key can make the object grow. */
    json_append(object, key);
    json_append(object, value);
    if (container->index)
        *index_slot(container, json_scalar_bytes(key)) = object->size - 1;
}
