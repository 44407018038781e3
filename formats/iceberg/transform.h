/* Partition transforms (spec, "Partition Transforms" and appendix B). */
#pragma once

#include "formats/iceberg/value.h"

enum transform_kind {
    TRANSFORM_IDENTITY,
    TRANSFORM_YEAR,
    TRANSFORM_MONTH,
    TRANSFORM_DAY,
    TRANSFORM_HOUR,
    TRANSFORM_VOID,
    TRANSFORM_BUCKET,
    TRANSFORM_TRUNCATE,
    TRANSFORM_UNKNOWN,
};

struct transform {
    enum transform_kind kind;
    int parameter; /* buckets, or width */
    const char *name;
};

/* Borrows `name`. */
struct transform transform_parse(const char *name);

/* NULL where the transform is unknown or does not apply to the source type. */
const struct type *transform_result_type(const struct transform *transform, const struct type *source);

/* The transform must apply to the type. The result may borrow from the value. */
struct value transform_apply(const struct transform *transform, const struct type *source,
                             const struct value *value);

/* A result as it stands in a path: a month as "2026-03", a null as "null". */
void transform_format(struct buffer *out, const struct transform *transform, const struct type *result_type,
                      const struct value *result);

/* The type of the results where that is the same for every source, or NULL. */
const struct type *transform_constant_type(const struct transform *transform);
