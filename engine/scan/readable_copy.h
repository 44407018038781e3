/* Scratch copies of the data files that DuckDB cannot read as they are. A copy has the same rows in the same
 * order, so positions stay valid. One thread at a time. */
#pragma once

#include "base/cancel.h"
#include "formats/parquet/transcode.h"

struct readable_copies {
    struct arena *arena; /* they are removed with it */
    const char *folder;
    int64_t max_bytes; /* of all that are transcoded; 0 for no limit */
    struct cancel *cancel;

    int64_t bytes;
    bool is_full; /* a copy was refused for that limit, which is no file's fault */
};

struct original {
    struct arena *arena;           /* the footer's */
    struct parquet_footer *footer; /* its tree may be changed into the copy's */
    /* By leaf. A column that is to be omitted does not by itself make a copy necessary. */
    const enum column_action *actions;
    const bool *reads_bytes; /* by leaf, as in projection.h */
};

/* If the file at *path needs a copy, makes it and sets *path to that. With NULL for `copies` it does nothing.
 */
enum status readable_copy_make(struct readable_copies *copies, const struct original *original,
                               const char **path, struct error *err) MUST_CHECK;
