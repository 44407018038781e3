#include "engine/duckdb/ordering.h"

#include "engine/duckdb/instance.h"

#define RANGE_FUNCTION "sinter_range"

enum {
    SAMPLES_PER_RANGE = 32
};

/* The greatest key of an even range. A frequent key is not in that range, but has the next odd one to itself.
 */
struct divider {
    struct bytes key;
    bool frequent;
};

struct sample {
    struct arena *arena;
    struct bytes *keys;
    size_t count;
};

static void take_keys(void *context, duckdb_data_chunk chunk)
{
    struct sample *sample = context;

    for (size_t row = 0, rows = duckdb_data_chunk_get_size(chunk); row < rows; row++)
        *ARENA_PUSH(sample->arena, sample->keys, sample->count) =
            arena_copy(sample->arena, duck_string_at(duckdb_data_chunk_get_vector(chunk, 0), row));
}

static void choose_dividers(struct orderer *orderer, const struct sample *sample, size_t count)
{
    struct arena *arena = orderer->columns->arena;

    orderer->dividers = ARENA_ARRAY(arena, struct divider, count);
    orderer->divider_count = 0;
    for (size_t i = 1; i < count && sample->count > 0; i++) {
        size_t at = i * sample->count / count;
        struct bytes key = sample->keys[at];
        size_t half_range = sample->count / count / 2;
        bool is_frequent = bytes_equal(key, sample->keys[at - half_range]) ||
                           bytes_equal(key, sample->keys[at + half_range]);
        bool is_repeated =
            orderer->divider_count > 0 && bytes_equal(orderer->dividers[orderer->divider_count - 1].key, key);

        if (!is_repeated)
            orderer->dividers[orderer->divider_count++] =
                (struct divider){arena_copy(arena, key), is_frequent};
    }
}

enum status orderer_divide(struct orderer *orderer, struct duck *duck, const char *rows, int64_t row_count,
                           size_t count, struct error *err)
{
    struct arena scratch = {0};
    struct sample sample = {.arena = &scratch};
    const char *sql = arena_printf(&scratch, "SELECT %s FROM (%s) WHERE random() < %g ORDER BY 1",
                                   orderer_key(orderer, orderer->ordering->by.count), rows,
                                   (double)(count * SAMPLES_PER_RANGE) / (double)row_count);
    enum status status = duck_visit(duck, sql, take_keys, &sample, err);

    choose_dividers(orderer, &sample, count);
    arena_release(&scratch);
    return status;
}

size_t orderer_range_count(const struct orderer *orderer)
{
    return 2 * orderer->divider_count + 1;
}

const char *orderer_range(const struct orderer *orderer)
{
    return arena_printf(orderer->columns->arena, RANGE_FUNCTION "(%s)",
                        orderer_key(orderer, orderer->ordering->by.count));
}

static size_t range_of(const struct orderer *orderer, struct bytes key)
{
    size_t below = 0, above = orderer->divider_count;

    while (below < above) {
        size_t middle = (below + above) / 2;

        if (bytes_compare(orderer->dividers[middle].key, key) < 0)
            below = middle + 1;
        else
            above = middle;
    }
    bool is_frequent = below < orderer->divider_count && orderer->dividers[below].frequent &&
                       bytes_equal(orderer->dividers[below].key, key);

    return is_frequent ? 2 * below + 1 : 2 * below;
}

static void find_ranges(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output)
{
    const struct orderer *orderer =
        ((const struct duck *)duckdb_scalar_function_get_extra_info(info))->orderer;
    int32_t *ranges = duckdb_vector_get_data(output);

    for (size_t row = 0, rows = duckdb_data_chunk_get_size(input); row < rows; row++)
        ranges[row] = (int32_t)range_of(orderer, duck_string_at(duckdb_data_chunk_get_vector(input, 0), row));
}

enum status key_ranges_register(struct duck *duck, struct error *err)
{
    return duck_register(duck, RANGE_FUNCTION, (const duckdb_type[]){DUCKDB_TYPE_BLOB, DUCKDB_TYPE_INVALID},
                         DUCKDB_TYPE_INTEGER, find_ranges, err);
}
