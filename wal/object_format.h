/* The objects of a log in object storage. Their names are consecutive numbers. All numbers are little-endian.
 *
 *     fence    "SINTRFNC", its writer (8 bytes)
 *     other    "SINTRWAL", its writer (8), the format version (4), its kind (4), its segment (8), a checksum
 *              of all else, seeded with the object's number (8), the number of the newest manifest (8), the
 *              payload
 *
 * A manifest's payload has the runs of frames below it that the log still needs, in order. Each is two
 * varints: its distance from the end of the run before, and its length. Version 1 has no manifests, and no
 * field for one. */
#pragma once

#include "base/buffer.h"

enum {
    FENCE_BYTES = 16,
    OBJECT_HEADER_BYTES = 48,
    FIRST_VERSION_WITH_MANIFESTS = 2,
};

enum object_kind {
    OBJECT_FRAME,
    OBJECT_PLACEHOLDER, /* only takes up its number, so that a late upload cannot */
    OBJECT_VOID,        /* the object before it was never acknowledged, and does not count */
    OBJECT_MANIFEST,
    OBJECT_KIND_COUNT,
};

struct log_object {
    uint64_t number;
    uint64_t writer;
    enum object_kind kind;
    uint64_t segment;  /* of a frame: the number of the first object in it */
    uint64_t manifest; /* its own number, in a manifest; 0 before the first */
    struct bytes payload;
    uint64_t version; /* of one that was read */
};

/* Consecutive objects. */
struct object_run {
    uint64_t first;
    uint64_t end;
};

const char *object_uri(struct arena *arena, const char *folder, uint64_t number) NEVER_NULL;

/* The number in a name within the folder, or 0 for a name that is not the log's. */
uint64_t object_number(const char *name);

struct bytes fence_encode(struct arena *arena, uint64_t writer);

/* The payload is made of the parts. */
struct bytes object_encode(struct arena *arena, const struct log_object *object, const struct bytes *parts,
                           size_t count);

/* STATUS_CORRUPT for damage, STATUS_UNSUPPORTED for a later format. The payload borrows from the content. */
enum status object_decode(uint64_t number, struct bytes content, struct log_object *object,
                          struct error *err) MUST_CHECK;

/* A manifest's payload. The runs are in order and do not overlap. */
struct bytes manifest_object_encode(struct arena *arena, const struct object_run *runs, size_t count);
enum status manifest_object_decode(struct arena *arena, const struct log_object *manifest,
                                   struct object_run **runs, size_t *count, struct error *err) MUST_CHECK;

/* Of a fence too; 0 where there is none. */
uint64_t object_writer(struct bytes content);
