#include "formats/avro/container.h"

#include "base/arena_meter.h"
#include "base/random.h"
#include "formats/avro/schema.h"

#define MAGIC "Obj\x01"

enum {
    BLOCK_BYTES = 64 * KIB,
    MAX_BLOCK_BYTES = 256 * MIB,
    SNAPPY_CHECKSUM_BYTES = 4,
};

static const char *const codec_names[] = {
    [CODEC_NONE] = "null",
    [CODEC_DEFLATE] = "deflate",
    [CODEC_SNAPPY] = "snappy",
    [CODEC_ZSTD] = "zstandard",
};

static struct bytes take_bytes(struct cursor *in)
{
    return cursor_take(in, (uint64_t)cursor_zigzag(in));
}

/* Reads through the whole metadata map. */
static struct bytes find_metadata(struct cursor *in, const char *key)
{
    struct bytes found = {0};

    for (int64_t left = 0; avro_next_item(in, &left);) {
        bool wanted = bytes_equal(take_bytes(in), bytes_of_text(key));
        struct bytes value = take_bytes(in);

        if (wanted)
            found = value;
    }
    return found;
}

struct bytes avro_reader_metadata(const struct avro_reader *reader, const char *key)
{
    struct cursor in = reader->header;

    return find_metadata(&in, key);
}

enum status avro_reader_open(struct arena *arena, struct bytes file, struct avro_reader *reader,
                             struct error *err)
{
    struct cursor in = cursor_over(file);

    if (!bytes_equal(cursor_take(&in, strlen(MAGIC)), bytes_of_text(MAGIC)))
        return error_set(err, STATUS_CORRUPT, "it is not an Avro file");
    arena_meter(arena);
    *reader = (struct avro_reader){.arena = arena, .header = in, .block = buffer_in(arena)};

    struct bytes codec = find_metadata(&in, "avro.codec");
    reader->sync = cursor_take(&in, AVRO_SYNC_BYTES);
    reader->rest = in;
    if (in.failed)
        return error_set(err, STATUS_CORRUPT, "its Avro header is cut short or damaged");
    /* A file that names no codec has the first, "null". */
    for (size_t i = 0; i < COUNT_OF(codec_names); i++) {
        reader->codec = (enum codec)i;
        if (!codec.data || (codec_names[i] && bytes_equal(codec, bytes_of_text(codec_names[i]))))
            return STATUS_OK;
    }
    return error_set(err, STATUS_UNSUPPORTED, "the Avro codec \"%.*s\" is not supported",
                     (int)MIN(codec.size, 40), codec.data);
}

static uint32_t snappy_checksum(struct bytes plain)
{
    return __builtin_bswap32(codec_crc32(0, plain)); /* stored big-endian */
}

static enum status read_block(struct avro_reader *reader, struct error *err)
{
    size_t trailer = reader->codec == CODEC_SNAPPY ? SNAPPY_CHECKSUM_BYTES : 0;

    reader->left_in_block = cursor_zigzag(&reader->rest);
    struct bytes stored = take_bytes(&reader->rest);
    if (!bytes_equal(cursor_take(&reader->rest, AVRO_SYNC_BYTES), reader->sync) || stored.size < trailer)
        return error_set(err, STATUS_CORRUPT, "an Avro block is cut short or damaged");

    stored.size -= trailer;
    /* Callers keep what they make of the records. */
    TRY(reservation_check(err));
    TRY(codec_decompress_in(reader->arena, reader->codec, stored, MAX_BLOCK_BYTES, reader->block, err));
    struct bytes plain = buffer_bytes(reader->block);
    if (trailer && bytes_read_le(stored.data + stored.size, trailer) != snappy_checksum(plain))
        return error_set(err, STATUS_CORRUPT, "an Avro block fails its checksum");
    if ((uint64_t)reader->left_in_block > plain.size)
        return error_set(err, STATUS_CORRUPT, "an Avro block claims more records than it can hold");
    reader->record = cursor_over(plain);
    return STATUS_OK;
}

enum status avro_reader_next(struct avro_reader *reader, bool *more, struct error *err)
{
    for (*more = false;;) {
        bool has_surplus_bytes = reader->left_in_block == 0 && cursor_left(&reader->record) > 0;

        if (reader->record.failed || has_surplus_bytes)
            return error_set(err, STATUS_CORRUPT, "an Avro record does not match its schema");
        if (reader->left_in_block > 0)
            break;
        if (cursor_left(&reader->rest) == 0)
            return STATUS_OK;
        TRY(read_block(reader, err));
    }
    reader->left_in_block--;
    reader->record_offset = reader->block->size - cursor_left(&reader->record);
    *more = true;
    return STATUS_OK;
}

bool avro_reader_filled_block(const struct avro_reader *reader)
{
    /* The defaults of Avro's library for Rust and of fastavro, of its library for Java, and of Sinter. */
    static const size_t block_sizes[] = {16000, 64000, BLOCK_BYTES};

    for (size_t i = 0; i < COUNT_OF(block_sizes); i++) {
        if (reader->record_offset < block_sizes[i] && block_sizes[i] <= reader->block->size)
            return true;
    }
    return false;
}

void avro_write_bytes(struct buffer *out, struct bytes bytes)
{
    buffer_add_zigzag(out, (int64_t)bytes.size);
    buffer_add(out, bytes.data, bytes.size);
}

bool avro_write_optional(struct buffer *out, bool present)
{
    buffer_add_zigzag(out, present);
    return present;
}

void avro_write_optional_long(struct buffer *out, bool present, int64_t value)
{
    if (avro_write_optional(out, present))
        buffer_add_zigzag(out, value);
}

void avro_write_optional_bytes(struct buffer *out, struct bytes bytes)
{
    if (avro_write_optional(out, bytes.data != NULL))
        avro_write_bytes(out, bytes);
}

void avro_writer_open(struct arena *arena, const char *schema, enum codec codec, const char *const *metadata,
                      struct avro_writer *writer)
{
    const char *const own[] = {"avro.schema", schema, "avro.codec", codec_names[codec]};
    size_t count = 0;

    *writer = (struct avro_writer){
        .record = buffer_in(arena), .file = buffer_in(arena), .scratch = buffer_in(arena), .codec = codec};
    for (size_t i = 0; i < AVRO_SYNC_BYTES; i++)
        writer->sync[i] = (uint8_t)random_below(256);
    while (metadata[count])
        count++;

    buffer_add_text(writer->file, MAGIC);
    buffer_add_zigzag(writer->file, (int64_t)(count + COUNT_OF(own)) / 2);
    for (size_t i = 0; i < count + COUNT_OF(own); i++)
        avro_write_bytes(writer->file, bytes_of_text(i < count ? metadata[i] : own[i - count]));
    buffer_add_zigzag(writer->file, 0);
    buffer_add(writer->file, writer->sync, AVRO_SYNC_BYTES);
}

static void write_block(struct avro_writer *writer)
{
    buffer_resize(writer->scratch, 0);
    codec_compress(writer->codec, buffer_bytes(writer->record), writer->scratch);
    if (writer->codec == CODEC_SNAPPY)
        buffer_add_le(writer->scratch, snappy_checksum(buffer_bytes(writer->record)), SNAPPY_CHECKSUM_BYTES);

    buffer_add_zigzag(writer->file, writer->in_block);
    avro_write_bytes(writer->file, buffer_bytes(writer->scratch));
    buffer_add(writer->file, writer->sync, AVRO_SYNC_BYTES);
    buffer_resize(writer->record, 0);
    writer->in_block = 0;
}

void avro_writer_end_record(struct avro_writer *writer)
{
    writer->in_block++;
    if (writer->record->size >= BLOCK_BYTES)
        write_block(writer);
}

struct bytes avro_writer_finish(struct avro_writer *writer)
{
    if (writer->in_block > 0)
        write_block(writer);
    return buffer_bytes(writer->file);
}
