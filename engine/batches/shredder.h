/* Shreds rows, as Dremel calls it: turns the rows of batches into Parquet's repetition levels, definition
 * levels and plain values, one leaf column at a time. A column that a batch lacks gets its initial default,
 * and one that has been widened since is converted. */
#pragma once

#include "engine/batches/arrange.h"
#include "formats/parquet/page_reader.h"

struct shredder;

/* The batches are loaded, and fit the schema. The shredder borrows them, and lasts as long as the arena. */
struct shredder *shredder_new(struct arena *arena, const struct schema *schema,
                              const struct batch_column *batches, size_t count) NEVER_NULL;

struct shredding {
    const struct parquet_column *column; /* of a layout of that schema */
    const struct row_ref *rows;
    size_t row_count;

    bool stop;        /* a visitor may set it */
    size_t rows_done; /* including the row that is being visited */
};

/* The visitor's pages have only their entries, and may end within a row. */
enum status shredder_visit(struct shredder *shredder, struct shredding *shredding, page_visitor *visit,
                           void *context, struct error *err) MUST_CHECK;
