/* Random numbers and identifiers from the kernel's generator. Any thread may call. */
#pragma once

#include <stdint.h>

struct uuid {
    char text[37];
};

/* Version 4, in lower case. Each costs a few system calls. */
struct uuid random_uuid(void);

/* From 0 to bound - 1. */
int64_t random_below(int64_t bound);
