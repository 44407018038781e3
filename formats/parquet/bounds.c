#include "formats/parquet/bounds.h"

#include "base/text.h"

#include <endian.h>
#include <math.h>

enum {
    MAX_KEPT_BYTES = 8 * KIB /* more than any path, on which delete files need whole bounds */
};

void bounds_free(struct bounds *bounds)
{
    buffer_free(&bounds->least);
    buffer_free(&bounds->greatest);
}

#define COMPARE_AS(type)                                                                                     \
    do {                                                                                                     \
        type x, y;                                                                                           \
        memcpy(&x, a.data, sizeof x);                                                                        \
        memcpy(&y, b.data, sizeof y);                                                                        \
        return COMPARE(x, y);                                                                                \
    } while (0)

int bounds_compare(const struct parquet_node *leaf, struct bytes a, struct bytes b)
{
    if (leaf->physical == PARQUET_INT32)
        COMPARE_AS(int32_t);
    if (leaf->physical == PARQUET_INT64)
        COMPARE_AS(int64_t);
    if (leaf->physical == PARQUET_FLOAT)
        COMPARE_AS(float);
    if (leaf->physical == PARQUET_DOUBLE)
        COMPARE_AS(double);
    if (leaf->meaning == MEANS_DECIMAL && (a.data[0] ^ b.data[0]) & 0x80)
        return a.data[0] & 0x80 ? -1 : 1;
    return bytes_compare(a, b);
}

static void replace(struct buffer *bound, struct bytes value)
{
    buffer_resize(bound, 0);
    buffer_add(bound, value.data, value.size);
}

static void widen(struct bounds *bounds, const struct parquet_node *leaf, struct bytes least,
                  struct bytes greatest)
{
    if (!bounds->known || bounds_compare(leaf, least, buffer_bytes(&bounds->least)) < 0)
        replace(&bounds->least, least);
    if (!bounds->known || bounds_compare(leaf, greatest, buffer_bytes(&bounds->greatest)) > 0)
        replace(&bounds->greatest, greatest);
    bounds->known = true;
}

/* No comparison holds for a NaN, which is how it is counted and left out. */
#define DEFINE_ADD(name, type, lowest, highest, low_zero)                                                    \
    static size_t name(struct bounds *bounds, const struct parquet_node *leaf, const struct values *values)  \
    {                                                                                                        \
        type least = highest, greatest = lowest;                                                             \
        size_t numbers = 0;                                                                                  \
                                                                                                             \
        for (size_t i = 0; i < values->count; i++) {                                                         \
            type value;                                                                                      \
                                                                                                             \
            memcpy(&value, values->data + i * sizeof value, sizeof value);                                   \
            least = value < least ? value : least;                                                           \
            greatest = value > greatest ? value : greatest;                                                  \
            numbers += value >= (lowest);                                                                    \
        }                                                                                                    \
        least = least == 0 ? (low_zero) : least;                                                             \
        greatest = greatest == 0 ? 0 : greatest;                                                             \
        if (numbers > 0)                                                                                     \
            widen(bounds, leaf, bytes_of(&least, sizeof least), bytes_of(&greatest, sizeof greatest));       \
        return values->count - numbers;                                                                      \
    }

DEFINE_ADD(add_int32s, int32_t, INT32_MIN, INT32_MAX, 0)
DEFINE_ADD(add_int64s, int64_t, INT64_MIN, INT64_MAX, 0)
DEFINE_ADD(add_floats, float, -INFINITY, INFINITY, -0.0F)
DEFINE_ADD(add_doubles, double, -HUGE_VAL, HUGE_VAL, -0.0)

/* The first eight bytes as a number, which orders most values without a call. */
static uint64_t leading(struct bytes value, uint64_t sign)
{
    uint64_t word = 0;

    if (value.size >= sizeof word)
        memcpy(&word, value.data, sizeof word);
    else
        word = htole64(bytes_read_le(value.data, value.size));
    return be64toh(word) ^ sign;
}

static size_t character_start(const uint8_t *text, size_t at)
{
    while (at > 0 && (text[at] & 0xc0) == 0x80)
        at--;
    return at;
}

/* Each page, chunk and file keeps its bounds, so a long value would be in memory many times over. */
static struct bytes shortened(const struct parquet_node *leaf, struct bytes value, bool upper,
                              struct buffer *cut)
{
    bool is_text = leaf->meaning == MEANS_TEXT;

    if (value.size <= MAX_KEPT_BYTES || leaf->physical != PARQUET_BYTE_ARRAY)
        return value;
    replace(cut,
            bytes_of(value.data, is_text ? character_start(value.data, MAX_KEPT_BYTES) : MAX_KEPT_BYTES));
    if (is_text && !utf8_is_valid(buffer_bytes(cut)))
        return value;
    if (upper && !bound_round_up(cut, is_text))
        return value;
    /* Rounding up can drop many bytes. A result that short would be marked as exact in the footer. */
    return cut->size > MAX_KEPT_BYTES / 2 ? buffer_bytes(cut) : value;
}

static void add_bytes(struct bounds *bounds, const struct parquet_node *leaf, const struct values *values)
{
    uint64_t sign = (uint64_t)(leaf->meaning == MEANS_DECIMAL) << 63;
    struct bytes least = values_content(values, 0), greatest = least;
    uint64_t low = leading(least, sign), high = low;

    for (size_t i = 1; i < values->count; i++) {
        struct bytes value = values_content(values, i);
        uint64_t lead = leading(value, sign);

        if (lead < low || (lead == low && bytes_compare(value, least) < 0))
            least = value, low = lead;
        else if (lead > high || (lead == high && bytes_compare(value, greatest) > 0))
            greatest = value, high = lead;
    }
    struct bounds cut = {0};

    widen(bounds, leaf, shortened(leaf, least, false, &cut.least),
          shortened(leaf, greatest, true, &cut.greatest));
    bounds_free(&cut);
}

size_t bounds_add_values(struct bounds *bounds, const struct parquet_node *leaf, const struct values *values)
{
    switch (leaf->physical) {
    case PARQUET_INT32:
        return add_int32s(bounds, leaf, values);
    case PARQUET_INT64:
        return add_int64s(bounds, leaf, values);
    case PARQUET_FLOAT:
        return add_floats(bounds, leaf, values);
    case PARQUET_DOUBLE:
        return add_doubles(bounds, leaf, values);
    default:
        if (values->count > 0)
            add_bytes(bounds, leaf, values);
        return 0;
    }
}

void bounds_add(struct bounds *bounds, const struct parquet_node *leaf, const struct bounds *other)
{
    if (other->known)
        widen(bounds, leaf, buffer_bytes(&other->least), buffer_bytes(&other->greatest));
}

enum {
    MAX_CODE_POINT = 0x10ffff,
    BEFORE_SURROGATES = 0xd7ff,
    AFTER_SURROGATES = 0xe000,
};

static bool round_up_text(struct buffer *text)
{
    while (text->size > 0) {
        size_t start = character_start(text->data, text->size - 1);
        uint32_t last;

        utf8_decode(bytes_of(text->data + start, text->size - start), &last);
        buffer_resize(text, start);
        if (last < MAX_CODE_POINT) {
            utf8_append(text, last == BEFORE_SURROGATES ? AFTER_SURROGATES : last + 1);
            return true;
        }
    }
    return false;
}

bool bound_round_up(struct buffer *cut, bool is_text)
{
    if (is_text)
        return round_up_text(cut);
    while (cut->size > 0 && cut->data[cut->size - 1] == 0xff)
        buffer_resize(cut, cut->size - 1);
    return cut->size > 0 && ++cut->data[cut->size - 1];
}

/* Whether it had to be cut. */
static bool copy_cut(struct buffer *to, const struct buffer *from, size_t max_bytes, bool is_text)
{
    size_t size = from->size;

    if (size > max_bytes)
        size = is_text ? character_start(from->data, max_bytes) : max_bytes;

    replace(to, bytes_of(from->data, size));
    return size < from->size;
}

void bounds_for_storing(const struct bounds *bounds, const struct parquet_node *leaf, size_t max_bytes,
                        struct bounds *stored)
{
    bool is_text = leaf->meaning == MEANS_TEXT;

    stored->known = bounds->known && leaf->meaning != MEANS_UUID && parquet_width(leaf) <= max_bytes;
    if (!stored->known)
        return;
    copy_cut(&stored->least, &bounds->least, max_bytes, is_text);
    if (copy_cut(&stored->greatest, &bounds->greatest, max_bytes, is_text))
        stored->known = bound_round_up(&stored->greatest, is_text);
}
