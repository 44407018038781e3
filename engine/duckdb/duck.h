/* An embedded, in-memory DuckDB instance, and quoting for its SQL.
 *
 * An instance is either Sinter's own, for rewrites, or runs users' SQL and is confined to some folders. That
 * is settled when it is opened. It has one connection and no lock, so one thread at a time may call. The
 * cancel token may be set from any thread. */
#pragma once

#include "base/buffer.h"
#include "base/cancel.h"

/* Below this DuckDB cannot even scan. */
#define MIN_DUCKDB_BYTES (32 * MIB)

/* The most digits of a decimal that DuckDB holds in an integer of each width. */
enum {
    DUCK_INT16_DIGITS = 4,
    DUCK_INT32_DIGITS = 9,
    DUCK_INT64_DIGITS = 18,
};

/* Sinter's SQL raises errors with these texts, and gets them back as CAUSE_DUCKDB_OUT_OF_RANGE and
 * CAUSE_DUCKDB_NEGATIVE_ZERO. */
#define OUT_OF_RANGE "holds a value outside the range that can be read exactly"
#define NEGATIVE_ZERO "a negative zero"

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

/* open.c. The instance loads no extension and reaches no network. */
enum status duck_open(const struct duck_options *options, struct duck **out, struct error *err) MUST_CHECK;
void duck_close(struct duck *duck);

/* Runs a statement. `numbers` gets the first row's first `count` values, which must be BIGINT or DOUBLE; a
 * NULL is NaN. STATUS_OVERLOADED is a lack of memory. Any other failure is STATUS_UNAVAILABLE, or in users'
 * SQL STATUS_INVALID. A failure in DuckDB has one of the CAUSE_DUCKDB causes. */
enum status duck_run(struct duck *duck, const char *sql, double *numbers, size_t count,
                     struct error *err) MUST_CHECK;

/* Likewise, for a statement whose first value is text. */
enum status duck_run_for_text(struct duck *duck, struct arena *arena, const char *sql, const char **text,
                              struct error *err) MUST_CHECK;

/* Whether the error has any of those causes. */
bool duck_caused(const struct error *err);

/* Whether DuckDB's text in such a failure names the file. */
bool duck_error_names_file(const struct error *err, const char *path);

/* Takes the file's quoted name out of that text, where it would mean nothing to a reader. */
void duck_error_omit_file(struct error *err, const char *path);

/* Add a string literal, and a quoted identifier. */
void sql_add_text(struct buffer *sql, const char *text);
void sql_add_name(struct buffer *sql, const char *name);

/* DuckDB takes every path for a glob pattern. This adds the pattern that matches only this path. */
void duck_add_pattern(struct buffer *pattern, const char *path);

/* The call that reads these local Parquet files, which must have one layout. */
void sql_add_read(struct buffer *sql, const char *const *paths, size_t count);
