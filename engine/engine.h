/* Rewrites the files of a compaction's plan, one group at a time: input files go in, and published files with
 * their statistics come out. Committing them is the caller's work.
 *
 * The splice (formats/parquet/splice.h) copies pages, and is used wherever files are only merged. DuckDB
 * takes over where rows are sorted or deleted, or where a file is not in the table's present form: it lacks a
 * column or field ids, has a narrower type, or has pages too large for the memory. Renamed, moved and dropped
 * columns are no obstacle. Only the files themselves show some of this, so engine_obstacle() may foresee
 * none.
 *
 * Either way each input is checked against its manifest entry, and its columns are selected by field id. The
 * outputs must have exactly as many rows as the manifests count, less those that the scan counts as deleted.
 *
 * The folders below are this layer's parts:
 *
 *   rewrite/   the steps of a rewrite: splicing, sorting, splitting into files, publishing
 *   scan/      SQL that reads data files in the table's schema, without deleted rows; queries use it too
 *   duckdb/    the embedded DuckDB, and the functions that Sinter adds to its SQL
 *   batches/   what batch_writer.h and admission.h need to turn posted rows into files
 *   results/   a query's rows as JSON, CSV or Parquet
 *   spark/     compaction on the user's Spark cluster
 *
 * An engine holds its memory reservation and its scratch folder from opening to closing, and starts a DuckDB
 * instance of its own when a task first needs one. It has no lock: one thread at a time may call. */
#pragma once

#include "base/budget.h"
#include "base/cancel.h"
#include "evaluator/left_alone.h"
#include "evaluator/plan.h"

#define DUCKDB_ENGINE_NAME "duckdb"
#define SPLICE_ENGINE_NAME "splice"

struct engine;

struct engine_options {
    const char *folder; /* the engine's own scratch folder; it is made, and removed again */
    enum budget_use use;
    int64_t memory_bytes;
    int64_t spill_bytes;
    int64_t threads;
    struct cancel *cancel;
};

/* Waits until the memory can be reserved from the budget. The engine borrows the options' folder and token.
 */
enum status engine_open(const struct engine_options *options, struct engine **out,
                        struct error *err) MUST_CHECK;
void engine_close(struct engine *engine);

/* Gives the canonical paths of the data files that position-delete files name, in the arena. Call it only
 * once for an engine, since the fetched files stay in its folder. */
enum status engine_delete_targets(struct engine *engine, struct arena *arena, const struct table *table,
                                  const struct delete_set *deletes, struct map **paths,
                                  struct error *err) MUST_CHECK;

struct rewrite_task {
    const struct configured_table *configured; /* the files are written in its table's current schema */
    struct bytes partition;
    const struct group *group;
    const char *name; /* begins each file's name, and is used for no other task */
    const struct file_recorder *recorder;
    const char *engine; /* the one to use, or NULL for the splice wherever it can */
};

struct rewrite_result {
    struct data_file *files; /* all near the target size, but for one remainder */
    size_t count;
    const char *culprit;  /* after a failure, the input that is damaged or not understood, if any */
    const char *obstacle; /* why DuckDB did the work; NULL if the splice did */

    /* After a failure, the inputs of which a rewrite would lose stored values. The others can be rewritten.
     */
    struct lossy_file *lossy_files;
    size_t lossy_count;
};

/* The result is in `arena`. Files that were published before a failure stay, and the task's recorder knows
 * them. */
enum status engine_rewrite(struct engine *engine, struct arena *arena, const struct rewrite_task *task,
                           struct rewrite_result *result, struct error *err) MUST_CHECK;

/* Why the splice cannot do the task, as far as its plan shows; or NULL. */
const char *engine_obstacle(const struct rewrite_task *task);
