/* Sizes, durations and switches as people write them. The messages quote the text and show a right form. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Bytes, or a number with a unit: "128MB", "1.5 GiB". MB and MiB are both 2^20. */
enum status units_parse_size(const char *text, int64_t *bytes, struct error *err) MUST_CHECK;

/* "90s", "30min", "12h", "3d". A bare number counts `bare_unit_ms`, or is refused where that is 0. */
enum status units_parse_duration(const char *text, int64_t bare_unit_ms, int64_t *ms,
                                 struct error *err) MUST_CHECK;

/* A duration, or NEVER for "off" and negative numbers. */
enum status units_parse_interval(const char *text, int64_t bare_unit_ms, int64_t *ms,
                                 struct error *err) MUST_CHECK;

enum status units_parse_bool(const char *text, bool *value, struct error *err) MUST_CHECK;
enum status units_parse_count(const char *text, int64_t min, int64_t max, int64_t *value,
                              struct error *err) MUST_CHECK;

struct unit_text {
    char text[32];
};

struct unit_text units_size(int64_t bytes);
struct unit_text units_duration(int64_t ms);
