/* Avro schemas, as far as decoding needs them, and reading values by them (Avro 1.11, "Binary Encoding"). */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/json.h"

enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_FIXED,
    AVRO_ENUM,
    AVRO_RECORD,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

enum {
    AVRO_NO_ID = -1
};

struct avro_field {
    const char *name; /* NULL for a union's branch */
    int id;           /* Iceberg's `field-id`, or AVRO_NO_ID */
    const struct avro_type *type;
};

struct avro_type {
    enum avro_kind kind;
    bool in_millis;                /* of a long whose logical type is timestamp-millis */
    size_t size;                   /* of a fixed */
    bool has_logical_type;         /* likewise */
    bool has_length;               /* likewise: see avro_with_fixed_lengths() */
    const struct avro_type *items; /* of an array or map */
    struct avro_field *fields;     /* of a record, or a union's branches */
    size_t field_count;
    size_t weight; /* how many types it holds, itself included, with named types written out */
};

/* Gives an id to a field that has none, from its name; AVRO_NO_ID if the name means nothing. */
typedef int avro_id_finder(const char *name);

/* A recursive schema is refused, so reading by a schema always ends. So is one with more than 64 levels of
 * JSON or more than 20,000 types. */
enum status avro_schema_parse(struct arena *arena, struct bytes text, avro_id_finder *find_id,
                              const struct avro_type **out, struct error *err) MUST_CHECK;

/* A variant of the type, for files whose writer put a length before each fixed that has no logical type, as
 * if it were bytes. It is the same pointer where the type holds no such fixed. */
const struct avro_type *avro_with_fixed_lengths(struct arena *arena, const struct avro_type *type);

/* Appends a name with all that Avro forbids escaped as Iceberg does: "a.b" is a_x2Eb and "9a" is _9a. */
void avro_sanitize_name(struct buffer *out, const char *name, bool keep_non_ascii);

/* The readers below fail the cursor when the data is cut or the type is not of the kind they read. */

/* Steps into a union and returns the type of the value that follows, or NULL for a null. */
static inline const struct avro_type *avro_resolve(struct cursor *in, const struct avro_type *type)
{
    if (type->kind == AVRO_UNION) {
        uint64_t branch = (uint64_t)cursor_zigzag(in);

        if (branch >= type->field_count) {
            cursor_fail(in);
            return NULL;
        }
        type = type->fields[branch].type;
    }
    return type->kind == AVRO_NULL ? NULL : type;
}

/* These take a resolved type. */
int64_t avro_read_integer(struct cursor *in, const struct avro_type *type); /* boolean, int or long */
int32_t avro_read_int32(struct cursor *in, const struct avro_type *type);
double avro_read_real(struct cursor *in, const struct avro_type *type);
struct bytes avro_read_bytes(struct cursor *in, const struct avro_type *type); /* bytes, string or fixed */

/* Whether a resolved type has this kind; fails the cursor if not. */
static inline bool avro_expect(struct cursor *in, const struct avro_type *type, enum avro_kind kind)
{
    if (!type || type->kind != kind)
        cursor_fail(in);
    return type && !in->failed;
}

/* Steps through an array's or map's items: for (int64_t left = 0; avro_next_item(in, &left);) */
bool avro_next_item(struct cursor *in, int64_t *left);

void avro_skip(struct cursor *in, const struct avro_type *type);
