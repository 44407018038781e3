/* Printing sizes and durations. Errors and the memory budget use this, so it calls no other module. */
#include "base/units.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/units_table.h"

#include <stdio.h>

const struct unit size_units[] = {
    {1024 * GIB, {"TiB", "TB", "T", "terabyte", "terabytes"}},
    {GIB, {"GiB", "GB", "G", "gigabyte", "gigabytes"}},
    {MIB, {"MiB", "MB", "M", "megabyte", "megabytes"}},
    {KIB, {"KiB", "KB", "K", "kilobyte", "kilobytes"}},
    {1, {"B", "byte", "bytes"}},
    {0, {0}},
};

const struct unit time_units[] = {
    {DAY_MS, {"d", "day", "days"}},
    {HOUR_MS, {"h", "hr", "hour", "hours"}},
    {MINUTE_MS, {"min", "m", "mins", "minute", "minutes"}},
    {SECOND_MS, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "millis", "millisecond", "milliseconds"}},
    {0, {0}},
};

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
