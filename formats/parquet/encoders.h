/* Writing the encodings that have no dictionary (parquet-format, "Encodings.md"). */
#pragma once

#include "formats/parquet/page_header.h"
#include "formats/parquet/values.h"

/* Not every reader has these, so a column gets one only where its inputs have it. */
#define ADVANCED_ENCODINGS                                                                                   \
    (encoding_bit(ENCODING_DELTA) | encoding_bit(ENCODING_DELTA_LENGTHS) |                                   \
     encoding_bit(ENCODING_DELTA_BYTES) | encoding_bit(ENCODING_BYTE_SPLIT))

/* Those of them that Sinter writes for the type. */
unsigned parquet_advanced_encodings(enum parquet_physical physical);

/* How many bytes DELTA_BYTE_ARRAY leaves out of the values from `first` on. */
size_t parquet_shared_prefix_bytes(const struct values *values, size_t first);

/* Appends the values, which may be none, as plain or in one of their type's advanced encodings. */
void parquet_encode(struct buffer *out, enum page_encoding encoding, enum parquet_physical physical,
                    const struct values *values, struct buffer *scratch);
