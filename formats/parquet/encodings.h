/* Decoding the encodings that have no dictionary (parquet-format, "Encodings.md"). */
#pragma once

#include "formats/parquet/page_header.h"
#include "formats/parquet/values.h"

struct decoding {
    int encoding;
    enum parquet_physical physical;
    size_t width;
    size_t count;
    size_t max_bytes; /* of the result */

    struct buffer *out;
    struct buffer *scratch;

    /* Set for deltas that are wider than their type. DuckDB writes them, and Arrow refuses them. */
    bool irregular;
};

/* Gives the values as values.h has them, in the encoded bytes or in `out`. STATUS_UNSUPPORTED for an unknown
 * encoding, and for a result that is too large. */
enum status parquet_decode(struct decoding *decoding, struct bytes encoded, struct bytes *plain,
                           struct error *err) MUST_CHECK;
