/* Posted rows, as NDJSON, a JSON array or CSV, into batches. Whatever is ambiguous or would lose data is
 * STATUS_INVALID, and the message names the row, the column and the cause. */
#pragma once

#include "wal/rows/builder.h"

enum rows_format {
    ROWS_JSON,
    ROWS_CSV,
};

/* By the media type, which may be NULL, or where that does not tell by the body's first character. */
enum rows_format rows_format_of(const char *content_type, struct bytes body);

/* What a CSV line with no value means. Spreadsheets write a blank line just as databases write a row of
 * nulls. */
enum empty_rows {
    EMPTY_ROWS_UNSTATED, /* delimiters alone are refused where the table could take them for a row */
    EMPTY_ROWS_SKIP,
    EMPTY_ROWS_KEEP,
};

/* What a later CSV line that names the columns means, where it could also be a row. */
enum repeated_headers {
    REPEATED_HEADERS_UNSTATED, /* it is refused */
    REPEATED_HEADERS_SKIP,
    REPEATED_HEADERS_KEEP, /* every line below the header is a row */
};

/* Of a CSV. */
struct skipped_lines {
    uint32_t titles;
    uint32_t headers; /* after the first */
};

struct rows_sink {
    /* Unless NULL, the field of each row that chooses its table. It need not be a column of that table. */
    const char *route_field;

    /* Finds the batch for a row; `route` is the field's text, or absent where there is no such field. With
     * *builder left NULL the row is skipped, which serves a pass that only learns the routes. */
    enum status (*choose)(void *context, struct bytes route, struct batch_builder **builder,
                          struct error *err);
    void *context;

    const size_t *total_bytes; /* of the builders */
    size_t max_bytes;          /* beyond which reading stops with STATUS_OVERLOADED */
    enum empty_rows empty_rows;
    enum repeated_headers repeated_headers;
    bool skips_titles;             /* also those that could be rows, which are otherwise refused */
    struct skipped_lines *skipped; /* unless NULL, set once a CSV has been read */
    size_t header_bytes; /* unless 0, a CSV's header is looked for in only so many, after a byte order mark */
};

enum status rows_read(struct arena *arena, enum rows_format format, struct bytes body,
                      const struct rows_sink *sink, struct error *err) MUST_CHECK;
