#include "formats/iceberg/transform.h"

#include "base/calendar.h"
#include "base/text.h"

#include <inttypes.h>
#include <murmurhash.h>
#include <stdlib.h>
#include <strings.h>

enum {
    EPOCH_YEAR = 1970
};

/* In the order of enum transform_kind. */
static const char *const names[] = {"identity", "year", "month",   "day",
                                    "hour",     "void", "bucket[", "truncate["};
static const struct type int_type = {.kind = TYPE_INT, .name = "int"};
static const struct type date_type = {.kind = TYPE_DATE, .name = "date"};

struct transform transform_parse(const char *name)
{
    for (enum transform_kind kind = 0; kind < TRANSFORM_UNKNOWN; kind++) {
        char *end;

        if (strncasecmp(name, names[kind], strlen(names[kind])) != 0)
            continue;
        const char *rest = name + strlen(names[kind]);
        if (kind < TRANSFORM_BUCKET && *rest == '\0')
            return (struct transform){kind, 0, name};
        long parameter = strtol(rest, &end, 10);
        if (kind >= TRANSFORM_BUCKET && text_equal(end, "]") && parameter > 0 && parameter <= INT32_MAX)
            return (struct transform){kind, (int)parameter, name};
    }
    return (struct transform){TRANSFORM_UNKNOWN, 0, name};
}

const struct type *transform_constant_type(const struct transform *transform)
{
    switch (transform->kind) {
    case TRANSFORM_DAY:
        return &date_type;
    case TRANSFORM_YEAR:
    case TRANSFORM_MONTH:
    case TRANSFORM_HOUR:
    case TRANSFORM_BUCKET:
        return &int_type;
    default:
        return NULL;
    }
}

static bool can_be_truncated(enum type_kind kind)
{
    return kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DECIMAL || kind == TYPE_STRING ||
           kind == TYPE_BINARY;
}

const struct type *transform_result_type(const struct transform *transform, const struct type *source)
{
    enum type_kind kind = source->kind;
    bool is_timestamp = type_is_timestamp(source);

    if (value_form(source) == FORM_NONE)
        return NULL;
    switch (transform->kind) {
    case TRANSFORM_IDENTITY:
    case TRANSFORM_VOID:
        return source;
    case TRANSFORM_YEAR:
    case TRANSFORM_MONTH:
        return is_timestamp || kind == TYPE_DATE ? &int_type : NULL;
    case TRANSFORM_DAY:
        return is_timestamp || kind == TYPE_DATE ? &date_type : NULL;
    case TRANSFORM_HOUR:
        return is_timestamp ? &int_type : NULL;
    case TRANSFORM_BUCKET:
        return kind != TYPE_BOOLEAN && value_form(source) != FORM_REAL ? &int_type : NULL;
    case TRANSFORM_TRUNCATE:
        return can_be_truncated(kind) ? source : NULL;
    default:
        return NULL;
    }
}

/* Transforms see nanoseconds as microseconds, so that an instant falls alike in both types. */
static int64_t without_nanos(const struct type *source, const struct value *value)
{
    return type_is_in_nanos(source) ? floor_divide(value->integer, 1000) : value->integer;
}

/* Spec, "Bucket Transform Details". */
static int64_t bucket(const struct type *source, const struct value *value, int buckets)
{
    struct buffer encoded = {0};
    uint32_t hash;

    if (value_form(source) == FORM_INTEGER) /* as a long, so that promoting an int moves no row */
        buffer_add_le(&encoded, (uint64_t)without_nanos(source, value), 8);
    else
        value_encode(&encoded, source, value);
    lmmh_x86_32(buffer_text(&encoded), (unsigned)encoded.size, 0, &hash);
    buffer_free(&encoded);
    return (hash & INT32_MAX) % (uint32_t)buckets;
}

/* Spec, "Truncate Transform Details". */
static struct value truncated(const struct type *source, struct value value, int width)
{
    if (source->kind == TYPE_STRING) {
        value.bytes = utf8_prefix(value.bytes, (size_t)width);
    } else if (source->kind == TYPE_BINARY) {
        value.bytes.size = MIN(value.bytes.size, (size_t)width);
    } else if (source->kind == TYPE_DECIMAL) {
        value.decimal -= (value.decimal % width + width) % width;
    } else {
        /* Near the least value this wraps around, as it does in Java. */
        uint64_t floor = (uint64_t)value.integer - (uint64_t)((value.integer % width + width) % width);

        value.integer = source->kind == TYPE_INT ? (int32_t)floor : (int64_t)floor;
    }
    return value;
}

static int64_t calendar_part(enum transform_kind kind, const struct type *source, int64_t instant)
{
    int64_t days = source->kind == TYPE_DATE ? instant : floor_divide(instant, DAY_US);

    if (kind == TRANSFORM_HOUR)
        return floor_divide(instant, HOUR_US);
    if (kind == TRANSFORM_DAY)
        return days;
    struct date date = calendar_date(days);
    return kind == TRANSFORM_YEAR ? date.year - EPOCH_YEAR : (date.year - EPOCH_YEAR) * 12 + date.month - 1;
}

struct value transform_apply(const struct transform *transform, const struct type *source,
                             const struct value *value)
{
    if (value->is_null || transform->kind == TRANSFORM_VOID)
        return (struct value){.is_null = true};
    switch (transform->kind) {
    case TRANSFORM_IDENTITY:
        return *value;
    case TRANSFORM_BUCKET:
        return (struct value){.integer = bucket(source, value, transform->parameter)};
    case TRANSFORM_TRUNCATE:
        return truncated(source, *value, transform->parameter);
    default:
        return (struct value){.integer =
                                  calendar_part(transform->kind, source, without_nanos(source, value))};
    }
}

void transform_format(struct buffer *out, const struct transform *transform, const struct type *result_type,
                      const struct value *result)
{
    int64_t number = result->integer;

    if (result->is_null) {
        buffer_add_text(out, "null");
    } else if (transform->kind == TRANSFORM_YEAR) {
        buffer_printf(out, "%04" PRId64, EPOCH_YEAR + number);
    } else if (transform->kind == TRANSFORM_MONTH) {
        buffer_printf(out, "%04" PRId64 "-%02" PRId64, EPOCH_YEAR + floor_divide(number, 12),
                      (number % 12 + 12) % 12 + 1);
    } else if (transform->kind == TRANSFORM_HOUR) {
        value_format(out, &date_type, &(struct value){.integer = floor_divide(number, 24)});
        buffer_printf(out, "-%02" PRId64, (number % 24 + 24) % 24);
    } else {
        value_format(out, result_type, result);
    }
}
