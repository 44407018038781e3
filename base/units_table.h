/* The units that units.c prints and units_parse.c reads. */
#pragma once

#include <stdint.h>

struct unit {
    int64_t factor;
    const char *spellings[7]; /* the first is the one that is printed */
};

/* The largest comes first, and a factor of 0 ends each list. */
extern const struct unit size_units[], time_units[];
