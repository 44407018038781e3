/* Runs a plan on data files: a group goes in, and published files with their statistics come
 * out. One thread at a time. */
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

/* Gives the canonical paths of the data files that position-delete files name, in the arena. Once for an
 * engine, whose folder keeps the files. */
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

/* The files hold exactly as many rows as the input has by its manifests, less those that are deleted. They
 * are described in `arena`. */
enum status engine_rewrite(struct engine *engine, struct arena *arena, const struct rewrite_task *task,
                           struct rewrite_result *result, struct error *err) MUST_CHECK;

/* Why the splice cannot do the task, as far as its plan shows; or NULL. */
const char *engine_obstacle(const struct rewrite_task *task);
