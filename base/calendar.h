/* The proleptic Gregorian calendar, and ISO 8601 text. Days count from 1970-01-01. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECOND_US 1000000LL
#define HOUR_US (3600 * SECOND_US)
#define DAY_US (24 * HOUR_US)

struct date {
    int64_t year;
    int month;
    int day;
};

/* Division that rounds down, so that instants before 1970 fall in the right day. */
int64_t floor_divide(int64_t value, int64_t divisor);

struct date calendar_date(int64_t days);

/* "2026-03-04" */
bool calendar_parse_date(const char *text, int64_t *days);

/* "22:31", "22:31:08" or "22:31:08.123456" */
bool calendar_parse_time(const char *text, int64_t *micros);

/* A date, then optionally 'T' or a space, a time, and 'Z' or an offset. Without an offset it is UTC. */
bool calendar_parse_timestamp(const char *text, int64_t *micros);

/* The same to the nanosecond, which reaches from 1677 to 2262. */
bool calendar_parse_timestamp_ns(const char *text, int64_t *nanos);
