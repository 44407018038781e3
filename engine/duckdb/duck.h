/* An embedded DuckDB instance, and quoting for its SQL. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"

/* Below this DuckDB cannot even scan. */
#define MIN_DUCKDB_BYTES (32 * MIB)

struct duck;

struct duck_options {
    const char *folder; /* for spilling */
    int64_t memory_bytes;
    int64_t spill_bytes;
    int64_t threads;
    struct cancel *cancel; /* breaks off a running statement */

    /* For users' SQL: the only folders, beside `folder`, whose files it can reach. NULL for Sinter's own. */
    const struct strings *confined_to;
};

/* The instance loads no extension and reaches no network. */
enum status duck_open(const struct duck_options *options, struct duck **out, struct error *err) MUST_CHECK;
void duck_close(struct duck *duck);

/* Runs a statement. `numbers` gets the first row's first `count` values, which must be BIGINT or DOUBLE; a
 * NULL is NaN. STATUS_OVERLOADED is a lack of memory. Any other failure is STATUS_UNAVAILABLE, or in users'
 * SQL STATUS_INVALID. */
enum status duck_run(struct duck *duck, const char *sql, double *numbers, size_t count,
                     struct error *err) MUST_CHECK;

/* Likewise, for a statement whose first value is text. */
enum status duck_run_for_text(struct duck *duck, struct arena *arena, const char *sql, const char **text,
                              struct error *err) MUST_CHECK;

void sql_add_text(struct buffer *sql, const char *text);
void sql_add_name(struct buffer *sql, const char *name);

/* DuckDB takes every path for a pattern. This adds the one that matches just this path. */
void duck_add_pattern(struct buffer *pattern, const char *path);

/* The call that reads these local Parquet files, which must have one layout. */
void sql_add_read(struct buffer *sql, const char *const *paths, size_t count);
