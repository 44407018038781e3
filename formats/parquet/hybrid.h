/* The mixture of runs and packed bits in which levels and dictionary indices are stored (parquet-format,
 * "Encodings.md", RLE). Widths are in bits, up to 32. */
#pragma once

#include "base/buffer.h"

static inline unsigned bit_width(uint64_t max_value)
{
    return max_value ? 64 - (unsigned)__builtin_clzll(max_value) : 0;
}

/* False unless the bytes hold so many numbers, each below `limit`. */
bool hybrid_decode(struct bytes encoded, unsigned width, uint64_t limit, uint32_t *numbers, size_t count);

/* Whether one run makes all of so many numbers `number`. */
bool hybrid_is_run_of(struct bytes encoded, unsigned width, uint32_t number, size_t count);

/* The width is 1 at least. */
void hybrid_encode(struct buffer *out, unsigned width, const uint32_t *numbers, size_t count);
void hybrid_encode_run(struct buffer *out, unsigned width, uint32_t number, size_t count);

/* Levels up to `max_value`, as a data page of the first version has them. With no levels, each is the
 * highest. */
void hybrid_encode_levels(struct buffer *out, uint32_t max_value, const uint32_t *levels, size_t count);

/* A data page's indices into a dictionary of so many values, after their width. */
void hybrid_encode_indices(struct buffer *out, size_t dictionary_count, const uint32_t *indices,
                           size_t count);
