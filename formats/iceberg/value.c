#include "formats/iceberg/value.h"

#include "base/calendar.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "floats are copied as they lie in memory");

enum value_form value_form(const struct type *type)
{
    if (type->kind <= TYPE_TIMESTAMPTZ_NS)
        return FORM_INTEGER;
    if (type->kind <= TYPE_DOUBLE)
        return FORM_REAL;
    if (type->kind == TYPE_DECIMAL)
        return FORM_DECIMAL;
    return type->kind <= TYPE_BINARY ? FORM_BYTES : FORM_NONE;
}

static int compare_reals(double a, double b)
{
    if (isnan(a) || isnan(b))
        return COMPARE(isnan(a) != 0, isnan(b) != 0);
    return a == b ? COMPARE(!signbit(a), !signbit(b)) : COMPARE(a, b);
}

int value_compare(const struct type *type, const struct value *a, const struct value *b)
{
    switch (value_form(type)) {
    case FORM_INTEGER:
        return COMPARE(a->integer, b->integer);
    case FORM_REAL:
        return compare_reals(a->real, b->real);
    case FORM_DECIMAL:
        return COMPARE(a->decimal, b->decimal);
    default:
        return bytes_compare(a->bytes, b->bytes);
    }
}

bool value_bounds_are_portable(const struct type *type, const struct value *least,
                               const struct value *greatest)
{
    if (type->kind != TYPE_UUID)
        return true;
    if (least->is_null || greatest->is_null || least->bytes.size != 16 || greatest->bytes.size != 16)
        return false;

    const uint8_t *low = least->bytes.data, *high = greatest->bytes.data;
    /* With equal first halves, the second halves must have the same sign. Otherwise the first halves must,
     * and in Java's order each bound's second half must also cover every value that shares its first half. */
    if (memcmp(low, high, 8) == 0)
        return !((low[8] ^ high[8]) & 0x80);
    return !((low[0] ^ high[0]) & 0x80) && (low[8] & 0x80) && !(high[8] & 0x80);
}

void decimal_encode(struct buffer *out, int128 unscaled, size_t size)
{
    if (size == 0) {
        /* The bytes suffice once all the bits above them repeat the sign. */
        for (size = 1; size < 16 && unscaled >> (8 * size - 1) != -(unscaled < 0);)
            size++;
    }
    while (size-- > 0)
        buffer_add_byte(out, (uint8_t)(unscaled >> (8 * size)));
}

bool decimal_decode(struct bytes encoded, int128 *unscaled)
{
    if (encoded.size == 0)
        return false;

    uint8_t sign = encoded.data[0] & 0x80 ? 0xff : 0;
    uint128 bits = sign ? ~(uint128)0 : 0;
    for (size_t i = 0; i < encoded.size; i++) {
        if (i + 16 < encoded.size && encoded.data[i] != sign)
            return false;
        bits = bits << 8 | encoded.data[i];
    }
    *unscaled = (int128)bits;
    return (*unscaled < 0) == (sign != 0);
}

static size_t integer_width(const struct type *type)
{
    if (type->kind == TYPE_BOOLEAN)
        return 1;
    return type->kind == TYPE_INT || type->kind == TYPE_DATE ? 4 : 8;
}

void value_encode(struct buffer *out, const struct type *type, const struct value *value)
{
    if (value_form(type) == FORM_INTEGER)
        buffer_add_le(out, (uint64_t)value->integer, integer_width(type));
    else if (type->kind == TYPE_FLOAT)
        buffer_add(out, &(float){(float)value->real}, sizeof(float));
    else if (type->kind == TYPE_DOUBLE)
        buffer_add(out, &value->real, sizeof(double));
    else if (type->kind == TYPE_DECIMAL)
        decimal_encode(out, value->decimal, 0);
    else
        buffer_add(out, value->bytes.data, value->bytes.size);
}

bool value_decode(const struct type *type, struct bytes encoded, struct value *value)
{
    float narrow;

    *value = (struct value){.bytes = encoded};
    switch (value_form(type)) {
    case FORM_INTEGER:
        if (encoded.size != integer_width(type) && (type->kind != TYPE_LONG || encoded.size != 4))
            return false;
        value->integer = (int64_t)bytes_read_le(encoded.data, encoded.size);
        if (encoded.size < 8)
            value->integer = encoded.size == 4 ? (int32_t)value->integer : value->integer != 0;
        return true;
    case FORM_REAL:
        if (encoded.size == sizeof narrow)
            value->real = *(float *)memcpy(&narrow, encoded.data, sizeof narrow);
        else if (encoded.size == sizeof value->real && type->kind == TYPE_DOUBLE)
            memcpy(&value->real, encoded.data, sizeof value->real);
        else
            return false;
        return true;
    case FORM_DECIMAL:
        return decimal_decode(encoded, &value->decimal);
    default:
        return value_form(type) == FORM_BYTES;
    }
}

static void format_date(struct buffer *out, int64_t days)
{
    struct date date = calendar_date(days);

    buffer_printf(out, "%04" PRId64 "-%02d-%02d", date.year, date.month, date.day);
}

static void format_time(struct buffer *out, int64_t micros)
{
    int64_t seconds = micros / SECOND_US;

    buffer_printf(out, "%02" PRId64 ":%02" PRId64 ":%02" PRId64, seconds / 3600, seconds / 60 % 60,
                  seconds % 60);
    if (micros % SECOND_US)
        buffer_printf(out, ".%06lld", micros % SECOND_US);
}

static void format_timestamp(struct buffer *out, const struct type *type, int64_t count)
{
    int64_t nanos = type_is_in_nanos(type) ? (count % 1000 + 1000) % 1000 : 0;
    int64_t micros = type_is_in_nanos(type) ? floor_divide(count, 1000) : count;

    format_date(out, floor_divide(micros, DAY_US));
    buffer_add_byte(out, 'T');
    format_time(out, (micros % DAY_US + DAY_US) % DAY_US);
    if (nanos)
        buffer_printf(out, "%s%03" PRId64, micros % SECOND_US ? "" : ".000000", nanos);
    buffer_add_text(out, type_is_in_utc(type) ? "+00:00" : "");
}

static void format_decimal(struct buffer *out, int128 unscaled, int scale)
{
    uint128 rest = unscaled < 0 ? 0 - (uint128)unscaled : (uint128)unscaled;
    char digits[48];
    size_t at = sizeof digits;

    for (int place = 0; rest || place <= scale; place++, rest /= 10) {
        if (place == scale && scale > 0)
            digits[--at] = '.';
        digits[--at] = (char)('0' + rest % 10);
    }
    if (unscaled < 0)
        digits[--at] = '-';
    buffer_add(out, digits + at, sizeof digits - at);
}

/* The fewest digits that read back as the same number. */
static void format_real(struct buffer *out, double real, bool narrow)
{
    size_t start = out->size;

    if (!isfinite(real)) {
        const char *infinity = real > 0 ? "Infinity" : "-Infinity";

        buffer_add_text(out, isnan(real) ? "NaN" : infinity);
        return;
    }
    for (int digits = 6; digits <= 17; digits++) {
        buffer_resize(out, start);
        buffer_printf(out, "%.*g", digits, real);

        const char *text = buffer_text(out) + start;
        double read_back = narrow ? strtof(text, NULL) : strtod(text, NULL);

        if (read_back == real)
            break;
    }
}

static void format_uuid(struct buffer *out, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(out, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes.data[i]);
}

void value_format(struct buffer *out, const struct type *type, const struct value *value)
{
    switch (type->kind) {
    case TYPE_BOOLEAN:
        buffer_add_text(out, value->integer ? "true" : "false");
        break;
    case TYPE_INT:
    case TYPE_LONG:
        buffer_printf(out, "%" PRId64, value->integer);
        break;
    case TYPE_DATE:
        format_date(out, value->integer);
        break;
    case TYPE_TIME:
        format_time(out, value->integer);
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        format_timestamp(out, type, value->integer);
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        format_real(out, value->real, type->kind == TYPE_FLOAT);
        break;
    case TYPE_DECIMAL:
        format_decimal(out, value->decimal, type->scale);
        break;
    case TYPE_STRING:
        buffer_add(out, value->bytes.data, value->bytes.size);
        break;
    case TYPE_UUID:
        format_uuid(out, value->bytes);
        break;
    default:
        buffer_add_hex(out, value->bytes);
    }
}

void value_add_json(struct buffer *out, const struct type *type, const struct value *value)
{
    bool bare = type->kind <= TYPE_LONG || (value_form(type) == FORM_REAL && isfinite(value->real));

    if (value->is_null) {
        buffer_add_text(out, "null");
    } else if (type->kind == TYPE_STRING) {
        text_add_json(out, value->bytes);
    } else {
        buffer_add_text(out, bare ? "" : "\"");
        value_format(out, type, value);
        /* Many parsers read "-0" as an integer, and so lose its sign. */
        if (bare && value_form(type) == FORM_REAL && value->real == 0)
            buffer_add_text(out, ".0");
        buffer_add_text(out, bare ? "" : "\"");
    }
}

static bool parse_decimal(const char *text, const struct type *type, int128 *unscaled)
{
    bool negative = *text == '-';
    const char *digits = text + (negative || *text == '+');
    size_t size = strspn(digits, "0123456789.");
    const char *point = memchr(digits, '.', size);
    int64_t exponent = 0;

    bool has_digits = size > (point ? 1U : 0U);

    if (!has_digits)
        return false;
    if (digits[size] && (tolower(digits[size]) != 'e' || !text_to_int64(digits + size + 1, &exponent)))
        return false;
    if (exponent < -1000 || exponent > 1000)
        return false;

    /* `place` is the power of ten that the next digit has in the unscaled value. */
    int64_t place = (point ? point - digits : (int64_t)size) - 1 + exponent + type->scale;
    *unscaled = 0;
    for (size_t i = 0; i < size; i++) {
        if (digits + i == point)
            continue;

        bool is_outside_type = place < 0 || place >= type->precision;

        if (digits[i] == '.' || (digits[i] != '0' && is_outside_type))
            return false;
        if (place-- >= 0)
            *unscaled = *unscaled * 10 + (digits[i] - '0');
    }
    for (; place >= 0; place--)
        *unscaled *= 10;
    *unscaled = negative ? -*unscaled : *unscaled;
    return true;
}

static bool parse_real(const char *text, const struct type *type, double *real)
{
    char *end;

    errno = 0;
    *real = type->kind == TYPE_FLOAT ? strtof(text, &end) : strtod(text, &end);
    /* ERANGE also comes with a subnormal number, which is a value like any other. */
    return end != text && *end == '\0' && (errno != ERANGE || (*real != 0 && isfinite(*real)));
}

static bool parse_hex(struct arena *arena, const char *text, const struct type *type, struct bytes *bytes)
{
    uint8_t *data = arena_alloc(arena, strlen(text));
    size_t size = 0;

    for (; *text; text += 2) {
        text += type->kind == TYPE_UUID && *text == '-';
        if (text_hex_digit(text[0]) < 0 || text_hex_digit(text[1]) < 0)
            return false;
        data[size++] = (uint8_t)(text_hex_digit(text[0]) * 16 + text_hex_digit(text[1]));
    }
    *bytes = bytes_of(data, size);
    return type->kind == TYPE_BINARY || size == (size_t)type->length;
}

bool value_parse(struct arena *arena, const struct type *type, struct bytes given, struct value *value)
{
    const char *text = arena_strndup(arena, given.data, given.size);

    *value = (struct value){.bytes = bytes_of(text, given.size)};
    if (type->kind != TYPE_STRING && strlen(text) != given.size)
        return false;
    switch (type->kind) {
    case TYPE_BOOLEAN:
        value->integer = strcasecmp(text, "true") == 0;
        return value->integer || strcasecmp(text, "false") == 0;
    case TYPE_INT:
    case TYPE_LONG:
        return text_to_int64(text, &value->integer) &&
               (type->kind == TYPE_LONG || value->integer == (int32_t)value->integer);
    case TYPE_DATE:
        return calendar_parse_date(text, &value->integer);
    case TYPE_TIME:
        return calendar_parse_time(text, &value->integer);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return calendar_parse_timestamp(text, &value->integer);
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return calendar_parse_timestamp_ns(text, &value->integer);
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return parse_real(text, type, &value->real);
    case TYPE_DECIMAL:
        return parse_decimal(text, type, &value->decimal);
    case TYPE_STRING:
        return true;
    default:
        return value_form(type) == FORM_BYTES && parse_hex(arena, text, type, &value->bytes);
    }
}

bool value_initial_default(struct arena *arena, const struct field *field, struct value *value)
{
    const struct json *initial = field->initial_default;
    const char *scalar = json_scalar_text(initial);
    struct bytes text =
        json_kind(initial) == JSON_STRING || !scalar ? json_bytes(initial) : bytes_of_text(scalar);

    *value = (struct value){.is_null = true};
    return !initial ||
           (text.data && !type_is_nested(&field->type) && value_parse(arena, &field->type, text, value));
}
