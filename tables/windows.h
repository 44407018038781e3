/* The times of the week, in UTC, at which automatic jobs may start. A zeroed struct is always open. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_WINDOWS = 32
};

struct windows {
    struct window {
        unsigned days; /* bit 0 is Monday */
        int64_t start_ms;
        int64_t length_ms;
    } items[MAX_WINDOWS];
    size_t count;
};

/* "22:00-06:00", "Sat,Sun 00:00-24:00" or "Mon-Fri 01:00-05:00". Days are those on which the window opens. */
enum status windows_add(struct windows *windows, const char *text, struct error *err) MUST_CHECK;

/* `now_ms` while a window is open, and else when the next one opens. */
int64_t windows_next_open_ms(const struct windows *windows, int64_t now_ms);
