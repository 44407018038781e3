/* Changes that libFuzzer's own rarely make: one JSON value for another, and a byte for a long varint. */
#include "base/json_scanner.h"
#include "support/target.h"

#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_bytes, unsigned seed);

static const char *const values[] = {
    "null",
    "true",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "1.5",
    "1e308",
    "\"\"",
    "\"\\u0000\"",
    "[]",
    "{}",
    "[null]",
    "[{}]",
    "2147483647",
    "-2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "\"0\"",
    "\"-1\"",
    "\"2147483647\"",
    "\"9223372036854775807\"",
    "\"-9223372036854775808\"",
};
static const int64_t numbers[] = {-1, 128, INT32_MAX, INT32_MIN, 1LL << 32, 1LL << 62, INT64_MAX, INT64_MIN};

static size_t draw(unsigned *seed, size_t bound)
{
    return (size_t)rand_r(seed) % bound;
}

/* The JSON value that follows the next colon, comma or bracket from a random place; or absent. */
static struct bytes some_value(struct bytes input, unsigned *seed)
{
    struct buffer unescaped = {0};
    struct json_scanner in = {
        .at = input.data + draw(seed, input.size), .end = input.data + input.size, .unescaped = &unescaped};

    while (in.at < in.end && !strchr(":,[", *in.at++))
        continue;
    const uint8_t *start = in.at;
    bool found = scanner_skip(&in, &fuzz_error) == STATUS_OK;

    buffer_free(&unescaped);
    return found ? bytes_of(start, (size_t)(in.at - start)) : bytes_of(NULL, 0);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_bytes, unsigned seed)
{
    if (size == 0 || draw(&seed, 2))
        return LLVMFuzzerMutate(data, size, max_bytes);
    struct bytes input = bytes_of(data, size), old = some_value(input, &seed),
                 other = some_value(input, &seed);
    struct buffer new = {0};

    if (!old.data && draw(&seed, 4) == 0) {
        old = bytes_of(data + draw(&seed, size), 1);
        buffer_add_zigzag(&new, numbers[draw(&seed, COUNT_OF(numbers))]);
    } else if (other.data && draw(&seed, 2)) {
        buffer_add(&new, other.data, other.size);
    } else {
        buffer_add_text(&new, values[draw(&seed, COUNT_OF(values))]);
    }
    if (old.data && size - old.size + new.size <= max_bytes) {
        size_t at = (size_t)(old.data - data);

        memmove(data + at + new.size, data + at + old.size, size - at - old.size);
        memcpy(data + at, new.data, new.size);
        size = size - old.size + new.size;
    } else {
        size = LLVMFuzzerMutate(data, size, max_bytes);
    }
    buffer_free(&new);
    return size;
}
