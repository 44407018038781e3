/* Where DuckDB, left to itself, would not give the values that a Parquet file stores. Any thread may call. */
#pragma once

#include "formats/parquet/footer.h"

enum column_flaw {
    FLAW_STATISTICS = 1,  /* it would skip rows, or answer, by bounds or a bloom filter that mislead it */
    FLAW_NANOSECONDS = 2, /* an INT96 has digits beyond the microsecond */
    FLAW_RANGE = 4,       /* a value lies outside the range of its type, and would be read as another */
    FLAW_UNCHECKED = 8,   /* only the pages can tell whether it has either of the last two */
    FLAW_ENCODING = 16,   /* it lacks the codec or an encoding of the pages */
};

/* A byte of flaws for each of the footer's leaves, as far as the footer shows them. */
uint8_t *column_flaws_in_footer(struct arena *arena, const struct parquet_footer *footer) NEVER_NULL;

/* Adds to *flaws what the pages of a leaf with FLAW_UNCHECKED show. The outcome is remembered while the file
 * stays the same. */
enum status column_flaws_in_pages(struct arena *arena, const char *uri, const char *path,
                                  struct parquet_footer *footer, size_t leaf, uint8_t *flaws,
                                  struct error *err) MUST_CHECK;
