#include "base/codec.h"

#include "base/arena_meter.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define GZIP_MAGIC "\x1f\x8b"

enum {
    STEP_BYTES = 64 * KIB,
    DEFLATE_LEVEL = 6,
    MAX_TRUSTED_RATIO = 32,         /* of a size that damaged input may state */
    AT_ONCE_BYTES = 2 * STEP_BYTES, /* twice what Java puts in an Avro block */

    /* zlib takes the kind of header in the same argument as the size of the window. */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    RAW_WINDOW_BITS = -MAX_WBITS,
};

enum codec codec_detect(struct bytes input)
{
    if (bytes_start_with(input, GZIP_MAGIC))
        return CODEC_GZIP;
    if (input.size >= sizeof(uint32_t) && bytes_read_le(input.data, sizeof(uint32_t)) == ZSTD_MAGICNUMBER)
        return CODEC_ZSTD;
    return CODEC_NONE;
}

uint32_t codec_crc32(uint32_t crc, struct bytes input)
{
    return input.size ? libdeflate_crc32(crc, input.data, input.size) : crc; /* it restarts at a NULL */
}

static size_t deflate_compress(enum codec codec, struct bytes input, struct buffer *out)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(DEFLATE_LEVEL);

    if (!compressor)
        abort();
    size_t size = libdeflate_gzip_compress_bound(compressor, input.size);
    uint8_t *room = buffer_reserve(out, size);

    if (codec == CODEC_GZIP)
        size = libdeflate_gzip_compress(compressor, input.data, input.size, room, size);
    else
        size = libdeflate_deflate_compress(compressor, input.data, input.size, room, size);
    if (size == 0)
        abort();
    libdeflate_free_compressor(compressor);
    return size;
}

static size_t zstd_compress(struct bytes input, struct buffer *out)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    size_t size = ZSTD_compressBound(input.size);

    if (!context || ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1)))
        abort();
    size = ZSTD_compress2(context, buffer_reserve(out, size), size, input.data, input.size);
    if (ZSTD_isError(size))
        abort();
    ZSTD_freeCCtx(context);
    return size;
}

/* With room for the worst case, these libraries fail only for want of memory. */
void codec_compress(enum codec codec, struct bytes input, struct buffer *out)
{
    size_t size = 0;

    switch (codec) {
    case CODEC_NONE:
        buffer_add(out, input.data, input.size);
        break;
    case CODEC_DEFLATE:
    case CODEC_GZIP:
        size = deflate_compress(codec, input, out);
        break;
    case CODEC_SNAPPY:
        size = snappy_max_compressed_length(input.size);
        if (snappy_compress((const char *)input.data, input.size, (char *)buffer_reserve(out, size), &size) !=
            SNAPPY_OK)
            abort();
        break;
    case CODEC_ZSTD:
        size = zstd_compress(input, out);
        break;
    }
    buffer_resize(out, out->size + size);
}

/* Each decoder stops early once `out` is larger than `limit`, and returns what is wrong or NULL. One that
 * knows the size beforehand returns this instead of filling `out`. */
static const char too_large[] = "it is too large";

/* libdeflate is much faster than zlib, but cannot go on when its output is full, nor say what is wrong. */
static bool inflated_at_once(struct bytes input, struct buffer *out)
{
    if (input.size == 0 || input.size >= AT_ONCE_BYTES / 2)
        return false;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    size_t size;

    if (!decompressor)
        return false;
    bool done = libdeflate_deflate_decompress(decompressor, input.data, input.size,
                                              buffer_reserve(out, AT_ONCE_BYTES), AT_ONCE_BYTES,
                                              &size) == LIBDEFLATE_SUCCESS;

    buffer_resize(out, out->size + (done ? size : 0));
    libdeflate_free_decompressor(decompressor);
    return done;
}

static const char *zlib_decompress(enum codec codec, struct bytes input, size_t limit, struct buffer *out)
{
    z_stream stream = {.next_in = input.data, .avail_in = (uInt)input.size};
    int result = inflateInit2(&stream, codec == CODEC_GZIP ? GZIP_WINDOW_BITS : RAW_WINDOW_BITS);

    while (result == Z_OK && out->size <= limit) {
        stream.next_out = buffer_reserve(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
        buffer_resize(out, out->size + STEP_BYTES - stream.avail_out);
        if (result == Z_STREAM_END && codec == CODEC_GZIP && stream.avail_in > 0)
            result = inflateReset(&stream); /* a gzip file may have several members */
    }
    const char *problem = stream.msg ? stream.msg : "it ends too early";
    inflateEnd(&stream);
    return result == Z_STREAM_END ? NULL : problem;
}

static const char *zstd_decompress(struct bytes input, size_t limit, struct buffer *out)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer in = {input.data, input.size, 0};
    const char *problem = NULL;

    for (size_t more = 1; !problem && (more || in.pos < in.size) && out->size <= limit;) {
        ZSTD_outBuffer step = {buffer_reserve(out, STEP_BYTES), STEP_BYTES, 0};

        more = ZSTD_decompressStream(context, &step, &in);
        buffer_resize(out, out->size + step.pos);
        if (ZSTD_isError(more))
            problem = ZSTD_getErrorName(more);
        else if (more && in.pos == in.size && step.pos < step.size)
            problem = "it ends too early";
    }
    ZSTD_freeDCtx(context);
    return problem;
}

static const char *snappy_decompress(struct bytes input, size_t limit, struct buffer *out)
{
    const char *data = (const char *)input.data;
    size_t size;

    if (snappy_uncompressed_length(data, input.size, &size) != SNAPPY_OK)
        return "its length is malformed";
    if (size > limit - out->size) {
        bool is_sound = snappy_validate_compressed_buffer(data, input.size) == SNAPPY_OK;

        return is_sound ? too_large : "its length is not plausible";
    }
    if (snappy_uncompress(data, input.size, (char *)buffer_reserve(out, size), &size) != SNAPPY_OK)
        return "it is not valid snappy";
    buffer_resize(out, out->size + size);
    return NULL;
}

enum status codec_decompress(enum codec codec, struct bytes input, size_t max_bytes, struct buffer *out,
                             struct error *err)
{
    size_t limit = out->size + MIN(max_bytes, SIZE_MAX - out->size);
    const char *problem = NULL;

    if (codec == CODEC_NONE)
        buffer_add(out, input.data, input.size);
    else if (codec == CODEC_SNAPPY)
        problem = snappy_decompress(input, limit, out);
    else if (codec == CODEC_ZSTD)
        problem = zstd_decompress(input, limit, out);
    else if (codec == CODEC_GZIP || !inflated_at_once(input, out))
        problem = zlib_decompress(codec, input, limit, out);

    if (out->size > limit || problem == too_large)
        return error_too_large(err, "compressed data expands to more than", (int64_t)max_bytes);
    return problem ? error_set(err, STATUS_CORRUPT, "compressed data is damaged: %s", problem) : STATUS_OK;
}

/* A gzip file ends with the size of its last member. */
static size_t probable_size(enum codec codec, struct bytes input)
{
    if (codec != CODEC_GZIP || input.size < sizeof(uint32_t))
        return input.size;
    size_t stated = bytes_read_le(input.data + input.size - sizeof(uint32_t), sizeof(uint32_t));

    return MIN(stated, input.size * MAX_TRUSTED_RATIO);
}

enum status codec_decompress_in(struct arena *arena, enum codec codec, struct bytes input, size_t max_bytes,
                                struct buffer *out, struct error *err)
{
    size_t counted = out->capacity, probable = probable_size(codec, input);

    /* The size is unknown, so this starts again with twice the room until the output fits. */
    for (size_t bound = MAX(probable, MAX(counted, AT_ONCE_BYTES));; bound *= 2) {
        bound = MIN(bound, max_bytes);
        if (bound > counted)
            TRY(arena_reserve(arena, bound - counted, err));
        buffer_resize(out, 0);
        enum status status = codec_decompress(codec, input, bound, out, err);

        if (status == STATUS_UNSUPPORTED && bound < max_bytes)
            continue;
        if (out->size > counted)
            arena_charge(arena, out->size - counted);
        arena_trim_reserve(arena);
        return status;
    }
}
