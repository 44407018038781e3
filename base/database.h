/* An SQLite connection with bound parameters and cached statements. Any thread may call: each call, or each
 * transaction, holds the connection's lock. SQL text must be a constant, since it keys the cache. */
#pragma once

#include "base/arena.h"

struct database;
struct row;

struct db_value {
    enum {
        DB_END,
        DB_INT,
        DB_TEXT,
        DB_BLOB
    } kind;
    int64_t number;
    struct bytes bytes; /* absent for SQL's NULL */
};

struct db_value db_int(int64_t number);
struct db_value db_text(const char *text);
struct db_value db_blob(struct bytes bytes);

/* The values for ?1, ?2 and so on. Pass NULL for a statement that has none. */
#define DB_ARGS(...) ((const struct db_value[]){__VA_ARGS__, {DB_END, 0, {NULL, 0}}})

enum status database_open(const char *path, bool create, struct database **out, struct error *err) MUST_CHECK;
void database_close(struct database *database);

/* Makes a new file, for its owner only, with a database as it is at one instant. Others may be using that
 * database; unless it is in WAL mode, their commits wait. */
enum status database_copy(const char *from, const char *to, struct error *err) MUST_CHECK;

/* Runs several statements that have no parameters. */
enum status database_script(struct database *database, const char *sql, struct error *err) MUST_CHECK;

enum status database_run(struct database *database, const char *sql, const struct db_value *args,
                         struct error *err) MUST_CHECK;

/* Calls `visit` for each row, and stops at its first failure. */
typedef enum status row_visitor(void *context, const struct row *row, struct error *err);
enum status database_query(struct database *database, const char *sql, const struct db_value *args,
                           row_visitor *visit, void *context, struct error *err) MUST_CHECK;

/* The first column of the last row. With no row, *number is left alone. */
enum status database_query_int(struct database *database, const char *sql, const struct db_value *args,
                               int64_t *number, struct error *err) MUST_CHECK;

/* Appends the first column of every row. */
enum status database_query_texts(struct database *database, const char *sql, const struct db_value *args,
                                 struct arena *arena, struct strings *texts, struct error *err) MUST_CHECK;

/* Runs `body` in one write transaction, which is rolled back if it fails. `setup`, unless NULL, is a script
 * that runs first under the same lock, for pragmas that a transaction may not change. */
typedef enum status transaction_body(struct database *database, void *context, struct error *err);
enum status database_transaction(struct database *database, const char *setup, transaction_body *body,
                                 void *context, struct error *err) MUST_CHECK;

/* Text and bytes last until the visitor returns, and are NULL or absent for SQL's NULL. */
int64_t row_int(const struct row *row, int column);
const char *row_text(const struct row *row, int column);
struct bytes row_blob(const struct row *row, int column);

/* A copy of the text, or NULL. */
const char *row_copy_text(const struct row *row, int column, struct arena *arena);
