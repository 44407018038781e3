/* One post of rows, on its way through the files rows*.c: its body is read, its tables' heads are found, and
 * its rows are checked against those and appended to the log. */
#pragma once

#include "service/api/api.h"
#include "wal/rows/reader.h"

struct destination {
    struct table_name name;
    const struct cached_metadata *metadata;
    struct batch_builder *builder;
};

struct posting {
    struct request *request;
    const struct api *api;
    int64_t start_us;
    const struct catalog_view *catalog;
    struct pool *catalog_pool;
    struct pool *parsers; /* where it goes on after a wait */
    struct bytes body;    /* decompressed */
    enum rows_format format;
    enum empty_rows empty_rows;
    enum repeated_headers repeated_headers;
    bool skips_titles;
    int64_t header_bytes;
    bool dry_run;
    int64_t reserved_bytes;

    /* The table is `before`, the route field's value and `after`; with no field there is one destination. */
    const char *pattern, *before, *route_field, *after;
    struct destination **destinations;
    size_t count;
    struct map *by_route;
    size_t built_bytes;

    struct metadata_search *search; /* NULL while the heads that were at hand serve */
    struct wal_append append;
    struct error failure;
};

/* rows_body.c. These take time in proportion to the body. */

enum status posting_decompress(struct posting *posting, struct error *err) MUST_CHECK;

/* The table's destination, which is added unless the post has it. */
struct destination *posting_add_destination(struct posting *posting, struct table_name name);

/* Adds a destination for each value of the route field. */
enum status posting_learn_routes(struct posting *posting, struct error *err) MUST_CHECK;

/* Makes the append's parts. Every destination must have its head. */
enum status posting_encode(struct posting *posting, struct error *err) MUST_CHECK;

/* rows_heads.c */

/* Gets each destination its head, and goes on to posting_append(). */
request_handler posting_find_metadata;

/* rows_append.c */

/* Whether the log knows the post's Idempotency-Key; then only posting_answer() is left to do. */
enum status posting_recall(struct posting *posting, bool *known, struct error *err) MUST_CHECK;

/* Ends a handler. After a failure nothing has been appended. */
enum status posting_append(struct posting *posting, struct error *err) MUST_CHECK;

request_handler posting_answer;
