#include "base/calendar.h"

#include <ctype.h>

enum {
    DAYS_BEFORE_1970 = 719468, /* since 0000-03-01 */
    DAYS_IN_400_YEARS = 146097,
};

int64_t floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

/* Not gmtime() and timegm(): under a time zone that counts leap seconds, they put midnight in the day before.
 * Years here begin on 1 March, so that a leap day is the last of its year. */
static int64_t first_of_march(int64_t year)
{
    return year * 365 + floor_divide(year, 4) - floor_divide(year, 100) + floor_divide(year, 400) -
           DAYS_BEFORE_1970;
}

/* From March on, every five months have 153 days. */
static int days_before_month(int months_since_march)
{
    return (153 * months_since_march + 2) / 5;
}

struct date calendar_date(int64_t days)
{
    /* Starts from a year and a month that are not too early, and steps back. */
    int64_t year = floor_divide((days + DAYS_BEFORE_1970) * 400, DAYS_IN_400_YEARS) + 1;
    int months = 11;

    while (first_of_march(year) > days)
        year--;
    int day_of_year = (int)(days - first_of_march(year));
    while (days_before_month(months) > day_of_year)
        months--;
    return (struct date){year + (months >= 10), (months + 2) % 12 + 1,
                         day_of_year - days_before_month(months) + 1};
}

static bool take(const char **text, char expected)
{
    if (**text != expected)
        return false;
    ++*text;
    return true;
}

static bool take_number(const char **text, int digits, int max, int *value)
{
    for (*value = 0; digits > 0; digits--, ++*text) {
        if (!isdigit((unsigned char)**text))
            return false;
        *value = *value * 10 + (**text - '0');
    }
    return *value <= max;
}

static bool take_date(const char **text, int64_t *days)
{
    int year, month, day;

    if (!take_number(text, 4, 9999, &year) || !take(text, '-'))
        return false;
    if (!take_number(text, 2, 12, &month) || !take(text, '-') || !take_number(text, 2, 31, &day))
        return false;

    *days = first_of_march(year - (month < 3)) + days_before_month((month + 9) % 12) + day - 1;
    return calendar_date(*days).month == month; /* 30 February comes back as a day in March */
}

/* Digits beyond the nanosecond must be zeros. */
static bool take_fraction(const char **text, int64_t *nanos)
{
    if (!isdigit((unsigned char)**text))
        return false;
    for (int64_t unit = SECOND_US * 100; isdigit((unsigned char)**text); unit /= 10, ++*text) {
        if (unit == 0 && **text != '0')
            return false;
        *nanos += unit * (**text - '0');
    }
    return true;
}

static bool take_time(const char **text, int64_t *nanos)
{
    int hour, minute, second = 0;

    if (!take_number(text, 2, 23, &hour) || !take(text, ':') || !take_number(text, 2, 59, &minute))
        return false;
    bool has_seconds = take(text, ':');
    if (has_seconds && !take_number(text, 2, 59, &second))
        return false;
    *nanos = ((hour * 60 + minute) * 60 + second) * SECOND_US * 1000;
    return !has_seconds || !take(text, '.') || take_fraction(text, nanos);
}

static bool take_offset(const char **text, int64_t *micros)
{
    int sign = **text == '-' ? -1 : 1;
    int hours, minutes = 0;

    if (**text == '\0' || take(text, 'Z') || take(text, 'z'))
        return true;
    bool has_sign = take(text, '+') || take(text, '-');

    if (!has_sign || !take_number(text, 2, 23, &hours))
        return false;
    bool has_minutes = take(text, ':') || **text;

    if (has_minutes && !take_number(text, 2, 59, &minutes))
        return false;
    *micros = SECOND_US * sign * (hours * 60 + minutes) * 60;
    return true;
}

bool calendar_parse_date(const char *text, int64_t *days)
{
    return take_date(&text, days) && *text == '\0';
}

bool calendar_parse_time(const char *text, int64_t *micros)
{
    int64_t nanos = 0;
    bool whole = take_time(&text, &nanos) && *text == '\0';

    *micros = nanos / 1000;
    return whole && nanos % 1000 == 0;
}

/* `nanos` is what lies beyond the last whole microsecond. */
static bool parse_instant(const char *text, int64_t *micros, int64_t *nanos)
{
    int64_t days, time = 0, offset = 0;

    if (!take_date(&text, &days))
        return false;
    bool has_time = take(&text, 'T') || take(&text, 't') || take(&text, ' ');

    if (has_time && !(take_time(&text, &time) && take_offset(&text, &offset)))
        return false;
    *micros = days * DAY_US + time / 1000 - offset;
    *nanos = time % 1000;
    return *text == '\0';
}

bool calendar_parse_timestamp(const char *text, int64_t *micros)
{
    int64_t nanos;

    return parse_instant(text, micros, &nanos) && nanos == 0;
}

bool calendar_parse_timestamp_ns(const char *text, int64_t *nanos)
{
    int64_t micros, rest;

    return parse_instant(text, &micros, &rest) && !__builtin_mul_overflow(micros, 1000, nanos) &&
           !__builtin_add_overflow(*nanos, rest, nanos);
}
