/* Batches of the log become a table's data files, for a flush or a fresh view. All files are first written to
 * scratch, so that only their entries are in memory while a storage or a catalog is waited for. */
#pragma once

#include "base/budget.h"
#include "engine/row_parquet.h"
#include "wal/wal.h"

struct row_task {
    const struct configured_table *configured;
    const struct sort_order *order;
    const struct wal_batch *batches; /* one at least; they fit the table's schema */
    size_t count;
    enum budget_use use;
    int64_t scratch_bytes;
    struct cancel *cancel;
};

/* It starts zeroed, but for the arena, folder and name of `staged`. The folder is made, and removed again. */
struct row_files {
    struct staged_files staged;
    size_t batch_count; /* the first so many of the task's */
    bool first_is_bad;  /* after a failure: that batch is damaged, or too large for the memory limit */

    enum budget_use use;
    int64_t reserved_bytes;
};

/* Writes as many of the batches as a part of the flushes' share allows, and one at least. Waits for the
 * memory. STATUS_UNSUPPORTED where no row of the table can be written. */
enum status row_files_write(const struct row_task *task, struct row_files *files,
                            struct error *err) MUST_CHECK;

/* Moves the files into the table. */
enum status row_files_publish(const struct row_files *files, const struct storage *storage,
                              const struct file_recorder *recorder, struct error *err) MUST_CHECK;

/* Needed whatever has failed. The entries stay in their arena, but no longer count against the budget. */
void row_files_close(struct row_files *files);
