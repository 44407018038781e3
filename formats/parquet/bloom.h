/* A column chunk's split-block bloom filter (parquet-format, "BloomFilter.md"), as the bytes of its bits. */
#pragma once

#include "formats/parquet/values.h"

/* Makes an empty filter with room for so many distinct values, within `max_bytes`. */
void bloom_start(struct buffer *filter, double value_count, size_t max_bytes);

void bloom_add(struct buffer *filter, const struct values *values);

/* Halves the filter for as long as it keeps within the rate of false positives. */
void bloom_shrink(struct buffer *filter, double error_rate);

/* With its header. */
void bloom_write(struct buffer *out, const struct buffer *filter);
