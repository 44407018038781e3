/* Compressing and decompressing pages (parquet-format, "Compression.md"). */
#pragma once

#include "formats/parquet/footer.h"

/* What the libraries keep from page to page. It starts zeroed. One thread at a time. */
struct page_codecs {
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
};

void page_codecs_free(struct page_codecs *codecs);

bool page_codec_is_known(enum parquet_codec codec);

/* Appends. Only zstd has a level. The input is under 2 GB. */
void page_compress(struct page_codecs *codecs, enum parquet_codec codec, int level, struct bytes input,
                   struct buffer *out);

/* The result must have exactly `size` bytes, or it is STATUS_CORRUPT. It is the input, or lies
 * in `scratch`. */
enum status page_decompress(struct page_codecs *codecs, enum parquet_codec codec, struct bytes input,
                            size_t size, struct buffer *scratch, struct bytes *plain,
                            struct error *err) MUST_CHECK;
