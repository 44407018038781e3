/* Copies of runtimes' state, for the API and for jobs. Nothing here waits on I/O.
 *
 * A listing and the totals visit the tables in slices, so they do not describe a single instant. Each report
 * does. */
#pragma once

#include "state/table_rows.h"
#include "tables/wait_reasons.h"

enum table_status {
    TABLE_IDLE,
    TABLE_PENDING,
    TABLE_RUNNING,
    TABLE_BLOCKED,
    TABLE_STATUS_COUNT,
};

/* Ends with NULL. */
extern const char *const table_status_names[TABLE_STATUS_COUNT + 1];

/* All of it lives in the arena that it was got with. */
struct table_report {
    const char *catalog;
    struct table_name name;
    struct table_record record;
    enum table_status status;
    bool managed;
    struct wait_reason pause; /* the one of `pauses` that ends last */
    struct pauses pauses;
    struct wait_reason wait_reason; /* the first that keeps an automatic job away */
    const char *refresh_error;      /* while the last refresh has failed */
    struct bytes position;          /* in a listing */
};

struct table_report runtime_report(struct runtime *runtime, struct arena *arena);

enum table_order {
    BY_NAME,
    BY_HEALTH,     /* the least healthy first */
    BY_DATA_FILES, /* the most first */
    BY_BYTES,      /* likewise */
};

/* Ends with NULL. */
extern const char *const table_order_names[];

/* Members that are NULL select everything. */
struct table_query {
    const char *catalog;
    const char *status;
    const char *name;   /* a pattern, for the table's name alone or after its dotted namespace */
    const char *search; /* words that catalog.namespace.table must all contain, in either case of ASCII */
    const char *uuid;
    const char *location;
    enum table_order order;
    struct bytes after; /* the position of the last table of the page before */
    size_t limit;
};

struct table_report *registry_list(struct registry *registry, struct arena *arena,
                                   const struct table_query *query, size_t *count);

enum {
    HEALTH_BAND_COUNT = 10
};

struct registry_totals {
    int64_t by_status[TABLE_STATUS_COUNT];
    int64_t with_problems;
    int64_t by_health[HEALTH_BAND_COUNT]; /* 0 to 9, 10 to 19, and last 90 to 100 */
    int64_t data_files;
    int64_t delete_files;
    int64_t bytes;
};

struct registry_totals registry_add_up(struct registry *registry);
