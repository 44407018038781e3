#include "tables/windows.h"

#include "base/calendar.h"
#include "base/clock.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>

enum {
    WEEK_DAYS = 7,
    EVERY_DAY = 0x7f,
    DAY_NAME_BYTES = 3,
    EPOCH_WEEKDAY = 3, /* 1970-01-01 was a Thursday */
};

static bool take(const char **text, char expected)
{
    if (**text != expected)
        return false;
    ++*text;
    return true;
}

static bool take_day(const char **text, int *day)
{
    static const char *const names[WEEK_DAYS] = {"mon", "tue", "wed", "thu", "fri", "sat", "sun"};

    for (*day = 0; *day < WEEK_DAYS; ++*day) {
        if (strncasecmp(*text, names[*day], DAY_NAME_BYTES) == 0) {
            *text += DAY_NAME_BYTES;
            return true;
        }
    }
    return false;
}

static bool take_days(const char **text, unsigned *days)
{
    do {
        int first, last;

        if (!take_day(text, &first))
            return false;
        last = first;
        if (take(text, '-') && !take_day(text, &last))
            return false;
        for (*days |= 1U << last; first != last; first = (first + 1) % WEEK_DAYS)
            *days |= 1U << first;
    } while (take(text, ','));
    return take(text, ' ');
}

static bool take_two_digits(const char **text, int64_t *number)
{
    if (!isdigit((unsigned char)(*text)[0]) || !isdigit((unsigned char)(*text)[1]))
        return false;
    *number = ((*text)[0] - '0') * 10 + ((*text)[1] - '0');
    *text += 2;
    return true;
}

static bool take_time(const char **text, int64_t *ms)
{
    int64_t hours, minutes;

    if (!take_two_digits(text, &hours) || !take(text, ':') || !take_two_digits(text, &minutes))
        return false;
    *ms = hours * HOUR_MS + minutes * MINUTE_MS;
    return minutes < 60 && *ms <= DAY_MS;
}

static bool parse_window(const char *text, struct window *window)
{
    int64_t end_ms;

    if (isdigit((unsigned char)*text))
        window->days = EVERY_DAY;
    else if (!take_days(&text, &window->days))
        return false;
    if (!take_time(&text, &window->start_ms) || !take(&text, '-') || !take_time(&text, &end_ms))
        return false;
    window->length_ms = end_ms - window->start_ms;
    if (window->length_ms < 0)
        window->length_ms += DAY_MS; /* it closes on the next day */
    return *text == '\0' && end_ms != window->start_ms && window->start_ms != DAY_MS;
}

enum status windows_add(struct windows *windows, const char *text, struct error *err)
{
    struct window window = {0};

    if (!parse_window(text, &window))
        return error_set(err, STATUS_INVALID,
                         "\"%s\" is not a window such as \"22:00-06:00\" or \"Sat,Sun 00:00-24:00\"", text);
    if (windows->count == MAX_WINDOWS)
        return error_set(err, STATUS_INVALID, "there can be at most %d windows", MAX_WINDOWS);
    windows->items[windows->count++] = window;
    return STATUS_OK;
}

int64_t windows_next_open_ms(const struct windows *windows, int64_t now_ms)
{
    int64_t today = floor_divide(now_ms, DAY_MS), next_ms = windows->count ? NEVER : now_ms;

    for (const struct window *window = windows->items; window < windows->items + windows->count; window++) {
        /* Yesterday's window may still be open. */
        for (int64_t day = today - 1; day <= today + WEEK_DAYS; day++) {
            int64_t opens_ms = day * DAY_MS + window->start_ms;
            bool opens = window->days & (1U << ((day + EPOCH_WEEKDAY) % WEEK_DAYS));

            if (opens && now_ms < opens_ms + window->length_ms)
                next_ms = MIN(next_ms, MAX(opens_ms, now_ms));
        }
    }
    return next_ms;
}
