/* Reading the values of settings. */
#include "base/units.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units_table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

static int64_t find_factor(const struct unit *units, const char *name, size_t size)
{
    for (; units->factor; units++) {
        for (const char *const *spelling = units->spellings; *spelling; spelling++) {
            if (strlen(*spelling) == size && strncasecmp(*spelling, name, size) == 0)
                return units->factor;
        }
    }
    return 0;
}

static bool parse_quantity(const char *text, const struct unit *units, int64_t bare_factor, int64_t *value)
{
    char *end;

    text += strspn(text, " ");
    if (!isdigit((unsigned char)*text))
        return false;
    long double number = strtold(text, &end);
    /* strtold() also takes exponents and hexadecimal numbers. */
    if (end != text + strspn(text, "0123456789."))
        return false;

    const char *name = end + strspn(end, " ");
    size_t size = strcspn(name, " ");
    int64_t factor = size ? find_factor(units, name, size) : bare_factor;
    bool has_more_words = name[size + strspn(name + size, " ")] != '\0';
    bool is_bare_zero = size == 0 && number == 0; /* which needs no unit */

    if (has_more_words || (factor == 0 && !is_bare_zero))
        return false;
    number = number * (long double)factor + 0.5L;
    *value = number < (long double)INT64_MAX ? (int64_t)number : INT64_MAX;
    return number < (long double)INT64_MAX + 1;
}

enum status units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
    if (!parse_quantity(text, size_units, 1, bytes))
        return error_set(err, STATUS_INVALID, "\"%s\" is not a size; write bytes, or a form like 128MB",
                         text);
    return STATUS_OK;
}

enum status units_parse_duration(const char *text, int64_t bare_unit_ms, int64_t *ms, struct error *err)
{
    if (!parse_quantity(text, time_units, bare_unit_ms, ms))
        return error_set(err, STATUS_INVALID,
                         "\"%s\" is not a duration; write a form like 90s, 30min, 12h or 3d", text);
    return STATUS_OK;
}

enum status units_parse_interval(const char *text, int64_t bare_unit_ms, int64_t *ms, struct error *err)
{
    bool is_off = strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0;
    bool is_negative = text_to_int64(text, ms) && *ms < 0;

    if (is_off || is_negative) {
        *ms = NEVER;
        return STATUS_OK;
    }
    return units_parse_duration(text, bare_unit_ms, ms, err);
}

enum status units_parse_bool(const char *text, bool *value, struct error *err)
{
    *value = strcasecmp(text, "true") == 0;
    if (!*value && strcasecmp(text, "false") != 0)
        return error_set(err, STATUS_INVALID, "\"%s\" is neither true nor false", text);
    return STATUS_OK;
}

enum status units_parse_count(const char *text, int64_t min, int64_t max, int64_t *value, struct error *err)
{
    if (!text_to_int64(text, value) || *value < min || *value > max)
        return error_set(err, STATUS_INVALID, "\"%s\" is not a whole number from %" PRId64 " to %" PRId64,
                         text, min, max);
    return STATUS_OK;
}
