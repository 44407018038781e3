/* Whole-buffer compression. Output is appended to `out`. */
#pragma once

#include "base/buffer.h"

enum codec {
    CODEC_NONE,
    CODEC_DEFLATE, /* with no header */
    CODEC_GZIP,
    CODEC_SNAPPY,
    CODEC_ZSTD,
};

/* CODEC_GZIP or CODEC_ZSTD if the input begins with that format's magic number; otherwise CODEC_NONE. */
enum codec codec_detect(struct bytes input);

void codec_compress(enum codec codec, struct bytes input, struct buffer *out);

/* STATUS_CORRUPT for damaged or cut input, STATUS_UNSUPPORTED for more than `max_bytes` of output. */
enum status codec_decompress(enum codec codec, struct bytes input, size_t max_bytes, struct buffer *out,
                             struct error *err) MUST_CHECK;

/* Replaces the content of `out`, a buffer of the arena, and reserves its growth there first; see
 * arena_meter.h.
 */
enum status codec_decompress_in(struct arena *arena, enum codec codec, struct bytes input, size_t max_bytes,
                                struct buffer *out, struct error *err) MUST_CHECK;

/* The CRC-32 of gzip, Avro and Parquet. Start with 0. */
uint32_t codec_crc32(uint32_t crc, struct bytes input);
