/* Jobs that are asked for. */
#include "jobs/scheduler/scheduling.h"

#include "base/text.h"
#include "jobs/compaction/compact.h"
#include "jobs/flush/flush.h"
#include "jobs/housekeeping/housekeeping.h"
#include "jobs/scheduler/kinds.h"

/* A table has only one first job, so only the jobs behind another need a limit. Each table may queue a few
 * even beyond that limit, so that the jobs of a table that has stalled keep no other table from queueing. */
enum {
    MAX_BEHIND = 1000,
    MIN_BEHIND_PER_TABLE = 4,
};

/* Sets *id where an earlier job has the key. */
static enum status find_earlier(struct scheduler *scheduler, struct arena *arena, const struct job_row *row,
                                const char **id, struct error *err)
{
    struct job_query query = {
        .catalog = row->catalog, .name = row->name, .idempotency_key = row->idempotency_key};
    struct job_list earlier = {0};

    if (row->idempotency_key)
        TRY(job_rows_find(scheduler->context.state, arena, &query, &earlier, err));
    if (earlier.count > 0 && !text_equal(earlier.rows[0].request, row->request))
        return error_set(err, STATUS_CONFLICT,
                         "job %s has this Idempotency-Key and another request; use a new key",
                         earlier.rows[0].id);
    *id = earlier.count > 0 ? earlier.rows[0].id : NULL;
    return STATUS_OK;
}

static enum status check_room(struct scheduler *scheduler, const struct job *job, struct error *err)
{
    const struct job_entry *first = queue_first_on(worker_group_of(scheduler, job->kind), job->table_key);

    if (!first || first->behind.count < MIN_BEHIND_PER_TABLE || scheduler->behind_count < MAX_BEHIND)
        return STATUS_OK;
    return error_set(err, STATUS_OVERLOADED, "%zu jobs are queued already for this table, behind job %s",
                     first->behind.count, first->id);
}

static enum status store(struct scheduler *scheduler, struct job *job, struct error *err)
{
    TRY(check_room(scheduler, job, err));
    return job_save(job, err);
}

static enum status submit(struct scheduler *scheduler, struct arena *arena, struct job *job,
                          const char *idempotency_key, const char **id, struct error *err)
{
    job->row.idempotency_key = idempotency_key ? arena_strdup(&job->arena, idempotency_key) : NULL;
    pthread_mutex_lock(&scheduler->mutex);
    enum status status = find_earlier(scheduler, arena, &job->row, id, err);
    bool is_new = status == STATUS_OK && !*id;

    if (is_new)
        status = store(scheduler, job, err);
    if (is_new && status == STATUS_OK) {
        *id = arena_strdup(arena, job->row.id);
        queue_add(scheduler, job);
    } else {
        job_free(job);
    }
    pthread_mutex_unlock(&scheduler->mutex);
    return status;
}

enum status scheduler_submit(struct scheduler *scheduler, struct arena *arena, struct runtime *table,
                             const struct compact_request *request, const char *idempotency_key,
                             const char **id, struct error *err)
{
    return submit(scheduler, arena, compact_new(&scheduler->context, table, request), idempotency_key, id,
                  err);
}

enum status scheduler_housekeeping(struct scheduler *scheduler, struct arena *arena, struct runtime *table,
                                   const char *uuid, const struct housekeeping_request *request,
                                   const char *idempotency_key, const char **id, struct error *err)
{
    const struct job_kind *kind = kinds_find(housekeeping_type_names[request->type]);
    struct job *job = housekeeping_new(&scheduler->context, kind, table, uuid, request);

    return submit(scheduler, arena, job, idempotency_key, id, err);
}

enum status scheduler_flush(struct scheduler *scheduler, struct arena *arena, const struct stream_name *table,
                            const char *idempotency_key, const char **id, struct error *err)
{
    return submit(scheduler, arena, flush_new(&scheduler->context, table, NULL), idempotency_key, id, err);
}
