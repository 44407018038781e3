/* Single values of primitive types, and their encodings (spec, appendix D). */
#pragma once

#include "base/buffer.h"
#include "formats/iceberg/schema.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

/* Which member of struct value a type uses. */
enum value_form {
    FORM_INTEGER, /* boolean, int, long, and dates and times in days or microseconds */
    FORM_REAL,
    FORM_DECIMAL, /* unscaled */
    FORM_BYTES,   /* borrowed */
    FORM_NONE,    /* nested and unknown types */
};

struct value {
    bool is_null;
    int64_t integer;
    double real;
    int128 decimal;
    struct bytes bytes;
};

enum value_form value_form(const struct type *type);

/* Orders values that are not null. -0.0 is below +0.0, and NaN above all. */
int value_compare(const struct type *type, const struct value *a, const struct value *b);

/* Whether every reader takes all values from `least` to `greatest` to lie between them. The spec orders UUIDs
 * by their bytes, and Java as two signed longs; bounds on which the two disagree would have Java skip rows
 * that match. */
bool value_bounds_are_portable(const struct type *type, const struct value *least,
                               const struct value *greatest);

/* The binary single-value encoding. Decoding accepts the encodings of the types that promote to this one. */
void value_encode(struct buffer *out, const struct type *type, const struct value *value);
bool value_decode(const struct type *type, struct bytes encoded, struct value *value);

/* Two's complement and big-endian, in `size` bytes or, where that is 0, in as few as will do. */
void decimal_encode(struct buffer *out, int128 unscaled, size_t size);
bool decimal_decode(struct bytes encoded, int128 *unscaled);

/* The text forms of the JSON single-value encoding: ISO 8601 for times and hexadecimal for bytes. Parsing
 * fails for a value that the type cannot hold exactly. */
void value_format(struct buffer *out, const struct type *type, const struct value *value);
bool value_parse(struct arena *arena, const struct type *type, struct bytes text, struct value *value);

/* A field's initial default; null where it has none. False for one that is nested or cannot be read. */
bool value_initial_default(struct arena *arena, const struct field *field, struct value *value);

/* As JSON: booleans, integers and finite reals bare, and all else as a string of that text. */
void value_add_json(struct buffer *out, const struct type *type, const struct value *value);
