#include "formats/iceberg/manifest_team.h"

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

struct team {
    const struct table *table;
    struct cancel *cancel;
    size_t count;
    manifest_step *step;
    void *context;
    atomic_size_t next;
};

static enum status take_steps(void *context, size_t member, struct error *err)
{
    struct team *team = context;
    struct arena arena = {0};
    struct manifest_reader reader = manifest_reader_in(&arena, team->table);
    enum status status = STATUS_OK;

    (void)member;
    for (size_t index; status == STATUS_OK && (index = team->next++) < team->count;) {
        status = cancel_check(team->cancel, err);
        if (status == STATUS_OK)
            status = team->step(team->context, &reader, index, err);
    }
    if (status != STATUS_OK)
        team->next = team->count;
    arena_release(&arena);
    return status;
}

size_t manifest_team_size(const struct table *table)
{
    int64_t useful =
        storage_is_remote(table->location) ? REMOTE_THREADS : MIN(core_count(), MAX_LOCAL_THREADS);

    return (size_t)CLAMP(budget_limit() / MIN_LIMIT_PER_THREAD, 1, useful);
}

enum status manifest_team_run(const struct table *table, struct cancel *cancel, size_t count,
                              manifest_step *step, void *context, struct error *err)
{
    struct team team = {table, cancel, count, step, context, 0};
    size_t size = MIN(count, manifest_team_size(table));

    return parallel_run(size, size, take_steps, &team, NULL, err);
}
