/* Runs a user's SELECT, and streams its rows to a sink in pieces of about 64 KiB. */
#pragma once

#include "engine/duckdb/duck.h"

enum result_format {
    RESULT_JSON, /* the members "columns" and "rows" of an object, without its braces */
    RESULT_CSV,
    RESULT_PARQUET,
    RESULT_SPREADSHEET_CSV, /* with an apostrophe before any text that a spreadsheet would run as a formula */
};

struct result_sink {
    enum status (*write)(void *context, struct bytes bytes, struct error *err);
    void *context;
};

/* A Parquet result is made whole at `scratch_path` first, and removed again. */
enum status duck_stream(struct duck *duck, const char *sql, enum result_format format,
                        const char *scratch_path, const struct result_sink *sink,
                        struct error *err) MUST_CHECK;
