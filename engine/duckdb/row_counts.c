#include "engine/duckdb/row_counts.h"

#include "engine/duckdb/instance.h"

struct row_counts duck_row_counts(const struct duck *duck)
{
    return (struct row_counts){duck->rows_read, duck->rows_deleted};
}

void duck_reset_row_counts(struct duck *duck)
{
    duck->rows_read = duck->rows_deleted = 0;
}

static void count(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output)
{
    struct duck *duck = duckdb_scalar_function_get_extra_info(info);
    const bool *given = duckdb_vector_get_data(duckdb_data_chunk_get_vector(input, 0));
    size_t rows = duckdb_data_chunk_get_size(input);
    int64_t deleted = 0;

    memcpy(duckdb_vector_get_data(output), given, rows);
    for (size_t row = 0; row < rows; row++)
        deleted += given[row];
    duck->rows_read += (int64_t)rows;
    duck->rows_deleted += deleted;
}

enum status row_counts_register(struct duck *duck, struct error *err)
{
    return duck_register(duck, COUNT_FUNCTION,
                         (const duckdb_type[]){DUCKDB_TYPE_BOOLEAN, DUCKDB_TYPE_INVALID}, DUCKDB_TYPE_BOOLEAN,
                         count, err);
}
