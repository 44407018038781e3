/* The way to an SQL catalog's database, SQLite or PostgreSQL. It connects at its first use and again after a
 * failure, and never changes the schema. Any thread may call. */
#pragma once

#include "catalog-client/outage.h"

enum {
    SQL_MAX_ARGUMENTS = 8
};

/* Texts are constants that both databases understand, with ?1, ?2 and so on for the arguments. */
struct sql_statement {
    const char *untyped; /* for a schema without the iceberg_type column */
    const char *typed;
    int columns;
    bool is_lookup; /* it reads one row by its key, and must not queue behind listings */
};

/* For a statement that is the same with and without the iceberg_type column. */
#define SQL_FOR_ALL(text, columns)                                                                           \
    {                                                                                                        \
        text, text, columns, false                                                                           \
    }

#define SQL_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first member of a driver's own struct. */
struct sql_link {
    const struct sql_driver *driver;
};

struct sql_driver {
    void (*close)(struct sql_link *link);

    /* Appends the cells row by row, with NULL for SQL's NULL. */
    enum status (*select)(struct sql_link *link, const struct sql_statement *statement,
                          const char *const *args, struct arena *arena, struct strings *cells,
                          struct error *err);

    /* Runs a statement that returns a row for each that it changes, and commits it durably. After any
     * failure but STATUS_OUTCOME_UNKNOWN nothing has changed. */
    enum status (*change)(struct sql_link *link, const struct sql_statement *statement,
                          const char *const *args, bool *changed, struct error *err);
};

/* With `create` the database and its tables are made at once where they are missing. The catalog
 * is down while another program keeps it locked. Borrows the outage. */
enum status sqlite_link_open(const char *path, bool create, struct outage *outage, struct sql_link **out,
                             struct error *err) MUST_CHECK;

/* Checks `uri` and the other properties, and contacts nothing. Borrows the outage. */
enum status postgres_link_open(const struct json *properties, struct outage *outage, struct sql_link **out,
                               struct error *err) MUST_CHECK;
