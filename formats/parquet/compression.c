#include "formats/parquet/compression.h"

#include "base/codec.h"
#include "base/cursor.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <lz4.h>
#include <stdlib.h>
#include <zstd.h>

enum {
    BROTLI_QUALITY = 5
};

void page_codecs_free(struct page_codecs *codecs)
{
    ZSTD_freeCCtx(codecs->compressor);
    ZSTD_freeDCtx(codecs->decompressor);
    *codecs = (struct page_codecs){0};
}

bool page_codec_is_known(enum parquet_codec codec)
{
    return codec == PARQUET_UNCOMPRESSED || codec == PARQUET_SNAPPY || codec == PARQUET_GZIP ||
           codec == PARQUET_BROTLI || codec == PARQUET_LZ4_HADOOP || codec == PARQUET_ZSTD ||
           codec == PARQUET_LZ4_RAW;
}

static enum codec common_codec(enum parquet_codec codec)
{
    if (codec == PARQUET_SNAPPY)
        return CODEC_SNAPPY;
    return codec == PARQUET_GZIP ? CODEC_GZIP : CODEC_NONE;
}

/* With room for the worst case, these libraries fail only for want of memory. */
void page_compress(struct page_codecs *codecs, enum parquet_codec codec, int level, struct bytes input,
                   struct buffer *out)
{
    size_t size = 0;
    bool done = true;

    if (codec == PARQUET_ZSTD) {
        if (!codecs->compressor && !(codecs->compressor = ZSTD_createCCtx()))
            abort();
        size = ZSTD_compressBound(input.size);
        size = ZSTD_compressCCtx(codecs->compressor, buffer_reserve(out, size), size, input.data, input.size,
                                 level);
        done = !ZSTD_isError(size);
    } else if (codec == PARQUET_LZ4_RAW) {
        int room = LZ4_compressBound((int)input.size);

        size = (size_t)LZ4_compress_default((const char *)input.data,
                                            (char *)buffer_reserve(out, (size_t)room), (int)input.size, room);
        done = size > 0;
    } else if (codec == PARQUET_BROTLI) {
        size = BrotliEncoderMaxCompressedSize(input.size);
        done = BrotliEncoderCompress(BROTLI_QUALITY, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, input.size,
                                     input.data, &size, buffer_reserve(out, size));
    } else {
        codec_compress(common_codec(codec), input, out);
    }
    if (!done)
        abort();
    buffer_resize(out, out->size + size);
}

/* The size of the result, or a negative number. */
static int expand_lz4(struct bytes input, uint8_t *data, size_t room)
{
    return LZ4_decompress_safe((const char *)input.data, (char *)data, (int)input.size, (int)room);
}

static size_t take_big_endian(struct cursor *in)
{
    struct bytes number = cursor_take(in, sizeof(uint32_t));

    return __builtin_bswap32((uint32_t)bytes_read_le(number.data, number.size));
}

/* Hadoop's blocks each have their plain size, and then chunks that each have their stored size. */
static bool expand_hadoop_lz4(struct bytes input, uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(input);
    size_t done = 0;

    while (cursor_left(&in) > 0) {
        size_t end = done + take_big_endian(&in);

        while (done < end) {
            struct bytes chunk = cursor_take(&in, take_big_endian(&in));

            if (in.failed || end > size)
                return false;

            int made = expand_lz4(chunk, data + done, end - done);

            if (made < 0)
                return false;
            done += (size_t)made;
        }
    }
    return !in.failed && done == size;
}

/* Whether the input gave exactly so many bytes. */
static bool expand(struct page_codecs *codecs, enum parquet_codec codec, struct bytes input, size_t size,
                   struct buffer *out)
{
    uint8_t *data = buffer_reserve(out, size);
    size_t made = size;
    struct error err;

    switch (codec) {
    case PARQUET_ZSTD:
        if (!codecs->decompressor && !(codecs->decompressor = ZSTD_createDCtx()))
            abort();
        return ZSTD_decompressDCtx(codecs->decompressor, data, size, input.data, input.size) == size;
    case PARQUET_LZ4_RAW:
        return expand_lz4(input, data, size) == (int)size;
    case PARQUET_LZ4_HADOOP: /* under which old versions of Arrow stored raw blocks */
        return expand_hadoop_lz4(input, data, size) || expand_lz4(input, data, size) == (int)size;
    case PARQUET_BROTLI:
        return BrotliDecoderDecompress(input.size, input.data, &made, data) ==
                   BROTLI_DECODER_RESULT_SUCCESS &&
               made == size;
    default:
        return codec_decompress(common_codec(codec), input, size, out, &err) == STATUS_OK &&
               out->size == size;
    }
}

enum status page_decompress(struct page_codecs *codecs, enum parquet_codec codec, struct bytes input,
                            size_t size, struct buffer *scratch, struct bytes *plain, struct error *err)
{
    /* Some writers store nothing at all for a page that has no values. */
    bool as_stored = codec == PARQUET_UNCOMPRESSED || input.size == 0;

    buffer_resize(scratch, 0);

    bool has_size = as_stored && input.size == size;

    if (!as_stored)
        has_size = expand(codecs, codec, input, size, scratch);
    if (!has_size)
        return error_set(err, STATUS_CORRUPT, "it does not decompress to the %zu bytes that its header says",
                         size);
    *plain = as_stored ? input : bytes_of(scratch->data, size);
    return STATUS_OK;
}
