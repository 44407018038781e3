/* How much scratch space DuckDB's copy of a rewrite's rows takes. DuckDB writes no delta encodings, so that
 * can be many times the inputs' size. A sample tells, and lets a job fail early if the copy would not fit. */
#include "engine/rewrite/rewrite.h"

#include <unistd.h>

enum {
    MAX_SAMPLE_ROWS = 16384,
    MIN_SAMPLE_ROWS = 2048,
    ROWS_PER_SAMPLED_ROW = 16,
};

/* DuckDB writes no deltas, and without them the rows can take a hundred times their inputs' bytes. How many
 * depends on the codec, so the first rows are written to see. */
static enum status measure_row_bytes(struct rewrite *rewrite, int64_t row_count, double *row_bytes,
                                     struct error *err)
{
    struct arena *arena = rewrite->columns.arena;
    const char *rows = arena_printf(arena, "FROM (%s) LIMIT %lld", scan_sql(rewrite->scan, 0, row_count),
                                    (long long)row_count);
    struct parquet_footer footer;
    double bytes;

    TRY(output_copy(rewrite, &(struct copy){.rows = rows, .end = row_count}, &bytes, err));
    TRY(parquet_read_footer(arena, rewrite->path, &footer, err));
    unlink(rewrite->path);

    /* The scan may add a row's file and position, after the table's columns. */
    *row_bytes = 0;
    for (size_t i = 0; i < footer.row_group_count; i++) {
        for (size_t j = 0; j < MIN(rewrite->layout.column_count, footer.leaf_count); j++)
            *row_bytes += (double)footer.row_groups[i].chunks[j].stored_bytes / (double)row_count;
    }
    return STATUS_OK;
}

enum status output_estimate_bytes(struct rewrite *rewrite, double *bytes, struct error *err)
{
    int64_t row_count = rewrite->scan->row_count;
    int64_t sample_rows = MIN(row_count / ROWS_PER_SAMPLED_ROW, MAX_SAMPLE_ROWS);
    double row_bytes = 0;

    if (output_is_reencoded(rewrite) && sample_rows >= MIN_SAMPLE_ROWS)
        TRY(measure_row_bytes(rewrite, sample_rows, &row_bytes, err));
    *bytes = MAX(scan_bytes(rewrite->scan, 0, row_count), row_bytes * (double)row_count);
    return STATUS_OK;
}
