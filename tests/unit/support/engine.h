/* Batches, data files and DuckDB instances for the engine's tests. JSON is written with ' for ". */
#pragma once

#include "engine/batch_writer.h"
#include "engine/duckdb/duck.h"
#include "support/tables.h"

#define TEST_MEMORY_LIMIT (512 * MIB)

/* Also sets the memory limit to TEST_MEMORY_LIMIT. */
const struct configured_table *configured_of(const struct json *metadata);

/* Rows as they are posted, in NDJSON. *built_bytes gets what their builder counted. */
struct wal_part part_of_rows(const struct table *table, const char *rows, size_t *built_bytes);

/* The same, stored in a file of their own as the log stores them. */
struct wal_batch batch_of_rows(const struct table *table, const char *rows);

/* A flush's task for these batches, in the table's sort order. */
struct batch_task task_for_batches(const struct configured_table *configured, const struct wal_batch *batches,
                                   size_t count);

/* Writes and publishes all the batches. */
struct staged_files write_batches(const struct configured_table *configured, const struct wal_batch *batches,
                                  size_t count);

/* These last until the test ends. A user's instance can reach only the scratch folder "duck". */
struct duck *own_duck(void);
struct duck *users_duck(void);

/* The first value of a statement's result, which must be text. */
const char *text_from(struct duck *duck, const char *sql);

/* An expression's value for each row of a data file, in the file's order and with spaces between. */
const char *column_in_file(struct duck *duck, const struct data_file *file, const char *expression);

/* The local path of a file:// URI. */
const char *path_of_uri(const char *uri);
