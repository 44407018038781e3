/* How much memory the process may have, as Linux tells it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct machine_memory {
    int64_t bytes;     /* INT64_MAX if it is not known */
    bool is_container; /* a control group allows less than the machine has */
};

/* The least of the machine's memory and the limits of the process's control group and those above it, in
 * version 1 or 2. `root` is put before every path, and is "" except in tests. */
struct machine_memory machine_memory_read(const char *root);
