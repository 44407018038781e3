/* Compression, and Avro's containers and schemas. */
#include "formats/avro/container.h"
#include "formats/avro/schema.h"
#include "support/check.h"

static const enum codec all_codecs[] = {CODEC_NONE, CODEC_DEFLATE, CODEC_GZIP, CODEC_SNAPPY, CODEC_ZSTD};
static const enum codec avro_codecs[] = {CODEC_NONE, CODEC_DEFLATE, CODEC_SNAPPY, CODEC_ZSTD};

static struct bytes some_text(size_t size)
{
    uint8_t *data = arena_alloc(&test_arena, size);

    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)('a' + seeded_below(4));
    return bytes_of(data, size);
}

static struct bytes compressed(enum codec codec, struct bytes plain)
{
    struct buffer *out = buffer_in(&test_arena);

    codec_compress(codec, plain, out);
    return buffer_bytes(out);
}

static enum status expand(enum codec codec, struct bytes stored, size_t max_bytes)
{
    return codec_decompress(codec, stored, max_bytes, buffer_in(&test_arena), &test_error);
}

TEST(codecs_round_trip_and_append)
{
    static const size_t sizes[] = {0, 1, 65535, 65536, 65537, 200000};

    for (size_t i = 0; i < COUNT_OF(all_codecs); i++) {
        for (size_t j = 0; j < COUNT_OF(sizes); j++) {
            struct bytes plain = some_text(sizes[j]), stored = compressed(all_codecs[i], plain);
            struct buffer *out = buffer_in(&test_arena);

            assert_ok(codec_decompress(all_codecs[i], stored, plain.size, out, &test_error));
            assert_ok(codec_decompress(all_codecs[i], stored, SIZE_MAX, out, &test_error));
            assert_bytes_equal(bytes_of(buffer_text(out), plain.size), plain);
            assert_bytes_equal(bytes_of(buffer_text(out) + plain.size, out->size - plain.size), plain);
        }
    }
}

TEST(codecs_tell_too_much_from_cut_short)
{
    for (size_t i = 0; i < COUNT_OF(all_codecs); i++) {
        struct bytes stored = compressed(all_codecs[i], some_text(300));

        assert_fails(expand(all_codecs[i], stored, 299), STATUS_UNSUPPORTED, "299 B");
        for (size_t size = 0; all_codecs[i] != CODEC_NONE && size < stored.size; size++)
            assert_fails(expand(all_codecs[i], bytes_of(stored.data, size), 300), STATUS_CORRUPT, "damaged");
    }
}

TEST(gzip_members_and_zstd_frames_are_joined)
{
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec += CODEC_ZSTD - CODEC_GZIP) {
        struct buffer *stored = buffer_in(&test_arena), *out = buffer_in(&test_arena);

        codec_compress(codec, BYTES("ab"), stored);
        codec_compress(codec, BYTES("cd"), stored);
        assert_ok(codec_decompress(codec, buffer_bytes(stored), 4, out, &test_error));
        assert_string_equal(buffer_text(out), "abcd");
    }
}

TEST(checksums_continue)
{
    uint32_t start = codec_crc32(codec_crc32(0, BYTES("1234")), (struct bytes){0});

    assert_int_equal(codec_crc32(start, BYTES("56789")), 0xcbf43926);
}

TEST(zigzag_encoding)
{
    static const int64_t numbers[] = {0, -1, 1, -64, 64, INT64_MAX, INT64_MIN};
    struct buffer *out = buffer_in(&test_arena);

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_add_zigzag(out, numbers[i]);
    assert_memory_equal(out->data, "\x00\x01\x02\x7f\x80\x01", 6);
    struct cursor in = cursor_over(buffer_bytes(out));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_int_equal(cursor_zigzag(&in), numbers[i]);
    assert_false(in.failed);

    in = cursor_over(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"));
    cursor_zigzag(&in);
    assert_true(in.failed);
}

/* Holds the longs from 0 to count - 1. */
static struct bytes counting_file(enum codec codec, int64_t count)
{
    struct avro_writer writer;

    avro_writer_open(&test_arena, "\"long\"", codec, (const char *[]){"k", "v", NULL}, &writer);
    for (int64_t i = 0; i < count; i++) {
        buffer_add_zigzag(writer.record, i);
        avro_writer_end_record(&writer);
    }
    return avro_writer_finish(&writer);
}

/* Counts the records that have the value which counting_file() gives them. */
static enum status count_right(struct bytes file, int64_t *count)
{
    struct avro_reader reader;
    bool more;

    *count = 0;
    TRY(avro_reader_open(&test_arena, file, &reader, &test_error));
    for (int64_t i = 0;; i++) {
        TRY(avro_reader_next(&reader, &more, &test_error));
        if (!more)
            return STATUS_OK;
        *count += cursor_zigzag(&reader.record) == i;
    }
}

TEST(containers_round_trip_over_several_blocks)
{
    for (size_t i = 0; i < COUNT_OF(avro_codecs); i++) {
        struct bytes file = counting_file(avro_codecs[i], 60000);
        struct avro_reader reader;
        int64_t count;

        assert_ok(count_right(file, &count));
        assert_int_equal(count, 60000);
        assert_ok(avro_reader_open(&test_arena, file, &reader, &test_error));
        assert_int_equal(reader.codec, avro_codecs[i]);
        assert_bytes_equal(avro_reader_metadata(&reader, "k"), BYTES("v"));
        assert_null(avro_reader_metadata(&reader, "other").data);
    }
}

#define SYNC "0123456789abcdef"

TEST(containers_from_other_writers)
{
    int64_t count;

    /* A map block with a negative count and a size, and no codec named. */
    assert_ok(count_right(BYTES("Obj\x01\x01\x08\x02k\x02v\x00" SYNC "\x04\x04\x00\x02" SYNC), &count));
    assert_int_equal(count, 2);
    /* Snappy's checksum is big-endian. */
    assert_ok(count_right(BYTES("Obj\x01\x02\x14"
                                "avro.codec\x0csnappy\x00" SYNC "\x02\x0e\x01\x00\x00\xd2\x02\xef\x8d" SYNC),
                          &count));
    assert_int_equal(count, 1);
    assert_fails(count_right(BYTES("Obj\x01\x02\x14"
                                   "avro.codec\x04xz\x00" SYNC),
                             &count),
                 STATUS_UNSUPPORTED, "xz");
    assert_fails(count_right(BYTES("Obj\x01\x00" SYNC "\x02\x04\x00\x02" SYNC), &count), STATUS_CORRUPT,
                 "schema");
}

TEST(a_container_cut_within_a_block_is_corrupt)
{
    for (size_t i = 0; i < COUNT_OF(avro_codecs); i++) {
        struct bytes file = counting_file(avro_codecs[i], 50);
        size_t header_bytes = counting_file(avro_codecs[i], 0).size;
        int64_t count;

        for (size_t size = 0; size < file.size; size++)
            assert_int_equal(count_right(bytes_of(file.data, size), &count),
                             size == header_bytes ? STATUS_OK : STATUS_CORRUPT);
    }
}

TEST(damaged_blocks_are_read_within_bounds)
{
    for (size_t i = 0; i < COUNT_OF(avro_codecs); i++) {
        struct bytes file = counting_file(avro_codecs[i], 300);
        size_t header_bytes = counting_file(avro_codecs[i], 0).size;
        bool has_checksum = avro_codecs[i] == CODEC_SNAPPY || avro_codecs[i] == CODEC_ZSTD;

        for (int round = 0; round < 300; round++) {
            int64_t count;

            if (count_right(seeded_damage(file, header_bytes), &count) != STATUS_OK)
                assert_int_equal(test_error.status, STATUS_CORRUPT);
            else if (has_checksum)
                assert_int_equal(count, 300);
        }
    }
}

static int no_id(const char *name)
{
    (void)name;
    return AVRO_NO_ID;
}

static enum status parse_schema(const char *text, const struct avro_type **type)
{
    return avro_schema_parse(&test_arena, bytes_of_text(double_quoted(text)), no_id, type, &test_error);
}

TEST(every_kind_of_value_is_skipped)
{
    const struct avro_type *type;
    struct cursor in = cursor_over(BYTES("\x02\x01"
                                         "ffff"
                                         "dddddddd"
                                         "\x04ss"
                                         "xx"
                                         "yy"
                                         "\x02"
                                         "\x03\x04\x02\x04\x00"
                                         "\x02\x02k\x00\x00"
                                         "!"));

    assert_ok(parse_schema(
        "{'type':'record','name':'r','fields':[{'name':'a','type':['null','boolean'],'field-id':7},"
        "{'name':'b','type':'float'},{'name':'c','type':'double'},{'name':'d','type':'string'},"
        "{'name':'e','type':{'type':'fixed','name':'two','namespace':'n','size':2}},"
        "{'name':'f','type':'n.two'},{'name':'g','type':{'type':'enum','name':'e'}},"
        "{'name':'h','type':{'type':'array','items':'int'}},"
        "{'name':'i','type':{'type':'map','values':['null','long']}}]}",
        &type));
    assert_int_equal(type->fields[0].id, 7);
    avro_skip(&in, type);
    assert_int_equal(cursor_byte(&in), '!');
}

TEST(malformed_schemas_are_refused)
{
    static const char *const bad[] = {
        "",
        "'what'",
        "'array'",
        "{'type':'fixed'}",
        "[['int']]",
        "{'type':'record'}",
        "{'type':'record','name':'r','fields':[{'name':'next','type':['null','r']}]}"};
    const struct avro_type *type;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(parse_schema(bad[i], &type), STATUS_CORRUPT, "Avro schema");
}

TEST(names_are_sanitized)
{
    static const char *const cases[][2] = {
        {"a.b", "a_x2Eb"}, {"9a", "_9a"}, {"a b", "a_x20b"}, {"é", "_xE9"}, {"_a9", "_a9"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer *out = buffer_in(&test_arena);

        avro_sanitize_name(out, cases[i][0], false);
        assert_string_equal(buffer_text(out), cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(codecs_round_trip_and_append),
        CASE(codecs_tell_too_much_from_cut_short),
        CASE(gzip_members_and_zstd_frames_are_joined),
        CASE(checksums_continue),
        CASE(zigzag_encoding),
        CASE(containers_round_trip_over_several_blocks),
        CASE(containers_from_other_writers),
        CASE(a_container_cut_within_a_block_is_corrupt),
        CASE(damaged_blocks_are_read_within_bounds),
        CASE(every_kind_of_value_is_skipped),
        CASE(malformed_schemas_are_refused),
        CASE(names_are_sanitized),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
