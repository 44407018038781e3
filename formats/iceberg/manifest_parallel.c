#include "formats/iceberg/manifest_parallel.h"

#include "base/budget.h"
#include "base/parallel.h"
#include "base/pool.h"

#include <stdatomic.h>

/* Each thread holds one file in memory. */
enum {
    MAX_LOCAL_THREADS = 4,
    REMOTE_THREADS = 12,
    MIN_LIMIT_PER_THREAD = 64 * MIB,
};

struct run {
    const struct table *table;
    struct cancel *cancel;
    size_t count;
    manifest_step *step;
    void *context;
    atomic_size_t next;
};

static enum status take_steps(void *context, size_t thread, struct error *err)
{
    struct run *run = context;
    struct arena arena = {0};
    struct manifest_reader reader = manifest_reader_in(&arena, run->table);
    enum status status = STATUS_OK;

    (void)thread;
    for (size_t index; status == STATUS_OK && (index = run->next++) < run->count;) {
        status = cancel_check(run->cancel, err);
        if (status == STATUS_OK)
            status = run->step(run->context, &reader, index, err);
    }
    if (status != STATUS_OK)
        run->next = run->count;
    arena_release(&arena);
    return status;
}

size_t manifest_thread_count(const struct table *table)
{
    int64_t useful =
        storage_is_remote(table->location) ? REMOTE_THREADS : MIN(core_count(), MAX_LOCAL_THREADS);

    return (size_t)CLAMP(budget_limit() / MIN_LIMIT_PER_THREAD, 1, useful);
}

enum status manifest_run_parallel(const struct table *table, struct cancel *cancel, size_t count,
                                  manifest_step *step, void *context, struct error *err)
{
    struct run run = {table, cancel, count, step, context, 0};
    size_t size = MIN(count, manifest_thread_count(table));

    return parallel_run(size, size, take_steps, &run, NULL, err);
}
