#include "jobs/compaction/idle_memory.h"

#include "storage/backend.h"

struct watched_storage {
    struct storage storage;
    struct storage_backend remote;
    const struct storage_backend *backends[3];
    const struct storage *inner;
    const struct storage_backend *inner_remote;
    struct job *job;
    int64_t memory_bytes;
};

/* The engine releases its whole reservation when it closes. So after a failure the memory is charged again,
 * without waiting for it. */
static enum status end_wait(struct job *job, int64_t memory_bytes, enum status status, struct error *err)
{
    bool was_reclaimed = atomic_exchange(&job->step.idle_bytes, 0) == 0;

    if (was_reclaimed && status == STATUS_OK)
        status = budget_reserve(BUDGET_JOBS, memory_bytes, &job->cancel, err);
    if (was_reclaimed && status != STATUS_OK)
        budget_charge(BUDGET_JOBS, memory_bytes);
    return status;
}

static struct watched_storage *watched_of(const struct storage *storage)
{
    return CONTAINER_OF(storage->backends, struct watched_storage, backends);
}

static enum status fetch(const struct storage *storage, const struct transfer *files, size_t count,
                         size_t *failed, struct error *err)
{
    struct watched_storage *watched = watched_of(storage);

    watched->job->step.idle_bytes = watched->memory_bytes;
    enum status status = watched->inner_remote->fetch(watched->inner, files, count, failed, err);

    return end_wait(watched->job, watched->memory_bytes, status, err);
}

static enum status publish(const struct storage *storage, const struct transfer *file, struct error *err)
{
    struct watched_storage *watched = watched_of(storage);

    watched->job->step.idle_bytes = watched->memory_bytes;
    enum status status = watched->inner_remote->publish(watched->inner, file, err);

    return end_wait(watched->job, watched->memory_bytes, status, err);
}

const struct storage *idle_memory_storage(struct step *step, const struct engine_options *options,
                                          struct transfer_queue *transfers)
{
    struct watched_storage *watched = ARENA_NEW(&step->arena, struct watched_storage);
    const struct storage *inner = transfer_queue_storage(transfers);
    const struct storage_backend *local = inner->backends[0], *remote = inner->backends[1];

    *watched = (struct watched_storage){.storage = *inner,
                                        .remote = *remote,
                                        .backends = {local, &watched->remote, NULL},
                                        .inner = inner,
                                        .inner_remote = remote,
                                        .job = step->job,
                                        .memory_bytes = options->memory_bytes};
    watched->storage.backends = watched->backends;
    watched->remote.fetch = fetch;
    watched->remote.publish = publish;
    return &watched->storage;
}

enum status idle_memory_finish(struct step *step, const struct engine_options *options,
                               struct transfer_queue *transfers, struct error *err)
{
    step->job->step.idle_bytes = options->memory_bytes;
    return end_wait(step->job, options->memory_bytes, transfer_queue_finish(transfers, err), err);
}
