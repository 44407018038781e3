/* The values of the `write.metadata.metrics.*` properties, which say what a manifest records of a column. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct metrics_mode {
    enum {
        METRICS_NONE,
        METRICS_COUNTS,
        METRICS_BOUNDS
    } kind;
    size_t length; /* of a string's or binary's bounds; SIZE_MAX for `full` */
};

enum status metrics_mode_parse(const char *text, struct metrics_mode *mode, struct error *err) MUST_CHECK;
