/* The distinct values of a column chunk, numbered in the order in which they come. Values are the same only
 * if their bytes are, so zeros keep their signs and NaNs their bits. */
#pragma once

#include "formats/parquet/values.h"

/* It starts zeroed, and keeps its memory from one reset to the next. */
struct dictionary {
    struct value_store store;
    struct buffer slots;
    unsigned slot_bits;
};

void dictionary_reset(struct dictionary *dictionary, size_t width);
void dictionary_free(struct dictionary *dictionary);

/* Adds those that are new, and gives each value's number. */
void dictionary_put(struct dictionary *dictionary, const struct values *values, uint32_t *numbers);
