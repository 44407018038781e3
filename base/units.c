#include "base/units.h"

#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The first spelling is the one printed. Largest first. */
struct unit {
    int64_t factor;
    const char *spellings[7];
};

static const struct unit size_units[] = {
    {1024 * GIB, {"TiB", "TB", "T", "terabyte", "terabytes"}},
    {GIB, {"GiB", "GB", "G", "gigabyte", "gigabytes"}},
    {MIB, {"MiB", "MB", "M", "megabyte", "megabytes"}},
    {KIB, {"KiB", "KB", "K", "kilobyte", "kilobytes"}},
    {1, {"B", "byte", "bytes"}},
    {0, {0}},
};

static const struct unit time_units[] = {
    {DAY_MS, {"d", "day", "days"}},
    {HOUR_MS, {"h", "hr", "hour", "hours"}},
    {MINUTE_MS, {"min", "m", "mins", "minute", "minutes"}},
    {SECOND_MS, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "millis", "millisecond", "milliseconds"}},
    {0, {0}},
};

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
    if (end != text + strspn(text, "0123456789."))
        return false;

    const char *name = end + strspn(end, " ");
    size_t size = strcspn(name, " ");
    int64_t factor = size ? find_factor(units, name, size) : bare_factor;
    if (name[size + strspn(name + size, " ")] != '\0' || (factor == 0 && (size || number != 0)))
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
    if (strcasecmp(text, "off") == 0 || strcasecmp(text, "false") == 0 ||
        (text_to_int64(text, ms) && *ms < 0)) {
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

enum status units_parse_count(const char *text, int64_t least, int64_t most, int64_t *value,
                              struct error *err)
{
    if (!text_to_int64(text, value) || *value < least || *value > most)
        return error_set(err, STATUS_INVALID, "\"%s\" is not a whole number from %" PRId64 " to %" PRId64,
                         text, least, most);
    return STATUS_OK;
}

static struct unit_text format(int64_t value, const struct unit *unit, const char *gap)
{
    struct unit_text out;

    while (unit->factor > 1 && value < unit->factor)
        unit++;
    snprintf(out.text, sizeof out.text, "%.*f%s%s", value % unit->factor ? 1 : 0,
             (double)value / (double)unit->factor, gap, unit->spellings[0]);
    return out;
}

struct unit_text units_size(int64_t bytes)
{
    return format(bytes, size_units, " ");
}

struct unit_text units_duration(int64_t ms)
{
    return format(ms, time_units, "");
}
