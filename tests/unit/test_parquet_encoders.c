/* The delta encodings and BYTE_STREAM_SPLIT: what is written comes back. */
#include "formats/parquet/encoders.h"
#include "formats/parquet/encodings.h"
#include "support/check.h"

/* Around the ends of miniblocks and blocks, which the first value is not part of. */
static const size_t counts[] = {1, 2, 32, 33, 34, 128, 129, 130, 257, 258, 2048, 2049, 2050, 4500};

static struct bytes encode(enum page_encoding encoding, enum parquet_physical physical, struct values values)
{
    struct buffer *out = buffer_in(&test_arena);

    parquet_encode(out, encoding, physical, &values, buffer_in(&test_arena));
    return buffer_bytes(out);
}

/* Returns the encoded size. */
static size_t assert_round_trip(enum page_encoding encoding, enum parquet_physical physical,
                                struct values values)
{
    struct bytes encoded = encode(encoding, physical, values), plain;
    struct decoding decoding = {.encoding = encoding,
                                .physical = physical,
                                .width = values.width,
                                .count = values.count,
                                .max_bytes = 16 * MIB,
                                .out = buffer_in(&test_arena),
                                .scratch = buffer_in(&test_arena)};

    assert_ok(parquet_decode(&decoding, encoded, &plain, &test_error));
    assert_bytes_equal(plain, values_range(&values, 0, values.count));
    assert_false(decoding.irregular);
    return encoded.size;
}

static size_t assert_integers_come_back(const uint64_t *integers, size_t count, size_t width)
{
    struct buffer *plain = buffer_in(&test_arena);

    for (size_t i = 0; i < count; i++)
        buffer_add_le(plain, integers[i], width);
    return assert_round_trip(ENCODING_DELTA, width == 4 ? PARQUET_INT32 : PARQUET_INT64,
                             (struct values){plain->data, count, width, NULL});
}

static struct values byte_arrays(const struct buffer *plain, size_t count)
{
    struct values values;

    assert_true(values_over(buffer_bytes(plain), 0, count, buffer_in(&test_arena), &values));
    return values;
}

/* The specification's second example, in a block of the smallest size that it allows. */
TEST(deltas_are_laid_out_as_in_the_specification)
{
    static const int32_t numbers[] = {7, 5, 3, 1, 2, 3, 4, 5};

    assert_bytes_equal(
        encode(ENCODING_DELTA, PARQUET_INT32, (struct values){(const uint8_t *)numbers, 8, 4, NULL}),
        BYTES("\x80\x01\x04\x08\x0e\x03\x02\0\0\0\xc0\x3f\0\0\0\0\0\0"));
}

TEST(deltas_of_every_bit_width_come_back)
{
    uint64_t *integers = ARENA_ARRAY(&test_arena, uint64_t, counts[COUNT_OF(counts) - 1]);

    for (size_t width = 4; width <= 8; width += 4) {
        for (unsigned bits = 0; bits <= 8 * width; bits++) {
            for (size_t place = 0; place < COUNT_OF(counts); place++) {
                /* The step is such that the deltas stay within their type. */
                uint64_t step = bits < 8 * width - 1 ? seeded_bits() % 1000 - 500 : 0, value = seeded_bits();

                for (size_t i = 0; i < counts[place]; i++)
                    integers[i] = value += step + (bits > 0 ? seeded_bits() >> (64 - bits) : 0);
                size_t size = assert_integers_come_back(integers, counts[place], width);

                assert_true(size <= 16 + (counts[place] / 128 + 1) * (14 + 16 * bits));
            }
        }
    }
}

TEST(deltas_that_overflow_wrap_around)
{
    uint64_t integers[300];

    for (size_t width = 4; width <= 8; width += 4) {
        uint64_t min = UINT64_C(1) << (8 * width - 1);
        const uint64_t extremes[] = {min, min + 1, min - 1, min - 2, 0, 1, UINT64_MAX};

        for (int round = 0; round < 300; round++) {
            size_t count = 1 + seeded_below(round % 2 ? 4 : COUNT_OF(integers));

            for (size_t i = 0; i < count; i++)
                integers[i] = extremes[seeded_below(COUNT_OF(extremes))];
            assert_integers_come_back(integers, count, width);
        }
    }
}

TEST(the_size_of_blocks_suits_the_values)
{
    uint64_t integers[4097];

    for (size_t i = 0; i < COUNT_OF(integers); i++)
        integers[i] = i;
    assert_true(assert_integers_come_back(integers, COUNT_OF(integers), 8) < 30);
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        integers[i] = i + (i / 1000 << 40);
    assert_true(assert_integers_come_back(integers, COUNT_OF(integers), 8) < 1000);
}

TEST(byte_arrays_come_back)
{
    for (size_t place = 0; place < COUNT_OF(counts); place++) {
        struct buffer *plain = buffer_in(&test_arena);
        uint8_t value[40] = {0};

        for (size_t i = 0; i < counts[place]; i++) {
            size_t size = seeded_below(4) ? seeded_below(sizeof value + 1) : 0;

            value[seeded_below(sizeof value)] = (uint8_t)seeded_bits();
            buffer_add_le(plain, size, LENGTH_BYTES);
            buffer_add(plain, value, size);
        }
        struct values values = byte_arrays(plain, counts[place]);

        assert_round_trip(ENCODING_DELTA_LENGTHS, PARQUET_BYTE_ARRAY, values);
        assert_round_trip(ENCODING_DELTA_BYTES, PARQUET_BYTE_ARRAY, values);
        assert_round_trip(ENCODING_DELTA_BYTES, PARQUET_BYTE_ARRAY,
                          values_slice(values, values.count / 2, values.count));
    }
}

TEST(values_of_a_fixed_width_come_back)
{
    for (size_t place = 0; place < COUNT_OF(counts); place++) {
        size_t count = counts[place];
        uint8_t *data = ARENA_ARRAY(&test_arena, uint8_t, 17 * count);

        for (size_t i = 0; i < 17 * count; i++)
            data[i] = seeded_below(10) ? 0 : (uint8_t)seeded_bits();
        assert_round_trip(ENCODING_BYTE_SPLIT, PARQUET_FLOAT, (struct values){data, count, 4, NULL});
        assert_round_trip(ENCODING_BYTE_SPLIT, PARQUET_DOUBLE, (struct values){data, count, 8, NULL});
        for (size_t width = 1; width <= 17; width += 4)
            assert_round_trip(ENCODING_DELTA_BYTES, PARQUET_FIXED, (struct values){data, count, width, NULL});
    }
}

/* Readers take the header before they know that they need no value. */
TEST(a_page_of_nulls_has_only_headers)
{
    struct values numbers = {(const uint8_t *)"", 0, 8, NULL}, texts = byte_arrays(buffer_in(&test_arena), 0);

    assert_bytes_equal(encode(ENCODING_DELTA, PARQUET_INT64, numbers), BYTES("\x80\x01\x04\0\0"));
    assert_bytes_equal(encode(ENCODING_DELTA_LENGTHS, PARQUET_BYTE_ARRAY, texts), BYTES("\x80\x01\x04\0\0"));
    assert_bytes_equal(encode(ENCODING_DELTA_BYTES, PARQUET_BYTE_ARRAY, texts),
                       BYTES("\x80\x01\x04\0\0\x80\x01\x04\0\0"));
    assert_int_equal(encode(ENCODING_BYTE_SPLIT, PARQUET_DOUBLE, numbers).size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(deltas_are_laid_out_as_in_the_specification),
        CASE(deltas_of_every_bit_width_come_back),
        CASE(deltas_that_overflow_wrap_around),
        CASE(the_size_of_blocks_suits_the_values),
        CASE(byte_arrays_come_back),
        CASE(values_of_a_fixed_width_come_back),
        CASE(a_page_of_nulls_has_only_headers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
