#include "formats/parquet/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FIRST_SLOT_BITS = 10,
    MAX_SPARSE_SLOT_BITS = 15,
};

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* A value of four bytes is its own tag. Others have a hash. */
struct slot {
    uint32_t tag;
    uint32_t ordinal; /* the value's number plus 1; 0 in a free slot */
};

static struct slot *slots_of(const struct dictionary *dictionary)
{
    return (struct slot *)(void *)dictionary->slots.data;
}

static size_t home_of(uint32_t tag, unsigned slot_bits)
{
    uint64_t mixed = tag * GOLDEN_RATIO;

    return (size_t)((mixed ^ mixed >> 32) * GOLDEN_RATIO >> (64 - slot_bits));
}

static void clear_slots(struct dictionary *dictionary, unsigned slot_bits)
{
    size_t bytes = sizeof(struct slot) << slot_bits;

    buffer_resize(&dictionary->slots, 0);
    memset(buffer_reserve(&dictionary->slots, bytes), 0, bytes);
    dictionary->slot_bits = slot_bits;
}

void dictionary_reset(struct dictionary *dictionary, size_t width)
{
    value_store_reset(&dictionary->store, width);
    clear_slots(dictionary, FIRST_SLOT_BITS);
}

void dictionary_free(struct dictionary *dictionary)
{
    value_store_free(&dictionary->store);
    buffer_free(&dictionary->slots);
}

static void grow(struct dictionary *dictionary)
{
    struct dictionary old = *dictionary;

    dictionary->slots = (struct buffer){0};
    clear_slots(dictionary, old.slot_bits + 1);
    struct slot *slots = slots_of(dictionary);
    size_t mask = ((size_t)1 << dictionary->slot_bits) - 1;

    for (const struct slot *slot = slots_of(&old); slot <= slots_of(&old) + mask / 2; slot++) {
        size_t at = home_of(slot->tag, dictionary->slot_bits);

        if (!slot->ordinal)
            continue;
        while (slots[at].ordinal)
            at = (at + 1) & mask;
        slots[at] = *slot;
    }
    buffer_free(&old.slots);
}

static uint32_t insert(struct dictionary *dictionary, struct slot *slot, uint32_t tag, struct bytes value)
{
    struct value_store *store = &dictionary->store;

    buffer_add(&store->data, value.data, value.size);
    if (!store->width)
        buffer_add_le(&store->starts, store->data.size, sizeof(uint32_t));
    *slot = (struct slot){tag, (uint32_t)++store->count};
    /* The table grows when it is half full. A small one grows at an eighth, which makes collisions rare. */
    if (store->count >> (dictionary->slot_bits - 1) > 0 ||
        (dictionary->slot_bits < MAX_SPARSE_SLOT_BITS && store->count >> (dictionary->slot_bits - 3) > 0))
        grow(dictionary);
    return (uint32_t)store->count - 1;
}

/* For a value that has the same tag as the known one. The tag of four bytes is the value itself. */
static inline __attribute__((always_inline)) bool is_same_value(const struct values *known, uint32_t number,
                                                                struct bytes value, size_t width)
{
    if (width == 4)
        return true;
    if (width == 8)
        return memcmp(known->data + number * width, value.data, width) == 0;
    return bytes_equal(values_range(known, number, number + 1), value);
}

/* With `width` a constant, hashing and comparing take a few instructions. 0 stands for any width. */
static inline __attribute__((always_inline)) void
put(struct dictionary *dictionary, const struct values *values, size_t width, uint32_t *numbers)
{
    for (size_t i = 0; i < values->count; i++) {
        struct bytes value =
            width ? bytes_of(values->data + i * width, width) : values_range(values, i, i + 1);
        struct values known = value_store_values(&dictionary->store);
        struct slot *slots = slots_of(dictionary);
        size_t mask = ((size_t)1 << dictionary->slot_bits) - 1;
        uint64_t word = 0;

        memcpy(&word, value.data, width);
        uint32_t tag;

        if (width == 4)
            tag = (uint32_t)word;
        else if (width == 8)
            tag = (uint32_t)((word ^ word >> 32) * GOLDEN_RATIO >> 32);
        else
            tag = (uint32_t)XXH3_64bits(value.data, value.size);

        for (size_t at = home_of(tag, dictionary->slot_bits);; at = (at + 1) & mask) {
            uint32_t number = slots[at].ordinal - 1;

            if (!slots[at].ordinal) {
                numbers[i] = insert(dictionary, &slots[at], tag, value);
                break;
            }
            if (slots[at].tag == tag && is_same_value(&known, number, value, width)) {
                numbers[i] = number;
                break;
            }
        }
    }
}

void dictionary_put(struct dictionary *dictionary, const struct values *values, uint32_t *numbers)
{
    if (values->width == 4)
        put(dictionary, values, 4, numbers);
    else if (values->width == 8)
        put(dictionary, values, 8, numbers);
    else
        put(dictionary, values, 0, numbers);
}
