/* Chooses a chunk's encoding by measuring. A sample from the start of the column is compressed plain, with a
 * dictionary and in each advanced encoding that the column may have, and the sizes are projected to the whole
 * chunk. */
#pragma once

#include "formats/parquet/column_writer.h"

enum {
    PAGE_OVERHEAD_BYTES = 48 /* its header and index entries */
};

/* How much larger a chunk may get for the sake of less work. */
#define SIZE_TOLERANCE 1.06

struct sample {
    struct column_writer *writer; /* lends its buffers, and so must be between chunks */
    const struct parquet_column *column;
    bool *is_full; /* set once it wants no more pages */
    double entry_count;
    bool was_dictionary; /* in the input */
};

static inline bool sample_is_needed(const struct parquet_column *column)
{
    return column->node->physical != PARQUET_BOOLEAN;
}

/* Iceberg's Java reader compares a dictionary's UUIDs as signed, and so skips rows that a range matches. */
static inline bool forbids_dictionary(const struct parquet_column *column)
{
    return column->node->meaning == MEANS_UUID;
}

struct sample sample_begin(struct column_writer *writer, const struct parquet_column *column, bool *is_full);

/* Its context is the sample. */
page_visitor sample_take;

struct sample_result {
    struct column_plan best;
    double ratio; /* of stored to uncompressed bytes in its encoding; 0 for an empty sample */

    /* For a column with advanced encodings: the best plan with one if `best` is without, and the reverse. */
    struct column_plan alternative;
};

/* For a chunk of so many entries. */
struct sample_result sample_choose(const struct sample *sample, double entry_count);

/* The column's first advanced encoding, or else plain: the choice where there is no sample. */
enum page_encoding default_encoding(const struct parquet_column *column);
