#include "tables/saver.h"

#include "base/clock.h"
#include "base/log.h"
#include "tables/runtime.h"

enum {
    GATHER_MS = 100,
    RETRY_MS = 1000,
    BATCH_ROWS = 500
};

/* Marks that events wait for go first. A dropped table goes with them, so that its removal cannot overtake,
 * and undo, the saving of a namesake. */
static void queue(struct runtime *runtime, bool urgent)
{
    struct registry *registry = runtime->catalog->registry;

    if (runtime->unsaved.list == &registry->unsaved_marks || (runtime->unsaved.list && !urgent))
        return;
    runtime->users += !runtime->unsaved.list;
    if (!registry->unsaved.first && !registry->unsaved_marks.first)
        pthread_cond_signal(&registry->saver_changed);
    list_append(urgent ? &registry->unsaved_marks : &registry->unsaved, &runtime->unsaved);
}

void runtime_save(struct runtime *runtime)
{
    queue(runtime, runtime->dropped || (runtime->record.marked && !runtime->mark_saved));
}

void registry_when_saved(struct registry *registry, struct save_waiter *waiter)
{
    pthread_mutex_lock(&registry->mutex);
    list_append(&registry->save_waiters, &waiter->link);
    pthread_cond_signal(&registry->saver_changed);
    pthread_mutex_unlock(&registry->mutex);
}

struct batch {
    struct arena arena;
    struct runtime **runtimes;
    struct table_row *rows;
    size_t count;
    struct list waiters;
};

static void take_batch(struct registry *registry, struct batch *batch)
{
    size_t marks = registry->unsaved_marks.count;

    batch->count = marks + MIN(registry->unsaved.count, BATCH_ROWS);
    batch->runtimes = ARENA_ARRAY(&batch->arena, struct runtime *, batch->count);
    batch->rows = ARENA_ARRAY(&batch->arena, struct table_row, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        struct runtime *runtime =
            CONTAINER_OF(list_take_first(i < marks ? &registry->unsaved_marks : &registry->unsaved),
                         struct runtime, unsaved);

        batch->runtimes[i] = runtime;
        batch->rows[i] =
            (struct table_row){runtime->key, runtime_name(runtime),
                               table_record_copy(&batch->arena, &runtime->record), runtime->dropped};
    }
    while (registry->save_waiters.first)
        list_append(&batch->waiters, registry->save_waiters.first);
}

static void end_batch(struct registry *registry, struct batch *batch, bool saved)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct runtime *runtime = batch->runtimes[i];

        if (saved)
            runtime->mark_saved = batch->rows[i].record.marked && runtime->record.marked;
        /* A row that a failure leaves behind is dropped again after the next start. */
        else if (!runtime->dropped && !registry->closing)
            runtime_save(runtime);
        runtime_release(runtime);
    }
}

static bool save_batch(struct registry *registry)
{
    struct batch batch = {0};
    struct error err;

    take_batch(registry, &batch);
    pthread_mutex_unlock(&registry->mutex);

    bool saved =
        batch.count == 0 || table_rows_save(registry->state, batch.rows, batch.count, &err) == STATUS_OK;
    if (!saved)
        log_error("cannot save the tables' state: %s", err.message);
    pthread_mutex_lock(&registry->mutex);
    end_batch(registry, &batch, saved);
    pthread_mutex_unlock(&registry->mutex);

    for (struct link *link; (link = list_take_first(&batch.waiters));) {
        struct save_waiter *waiter = CONTAINER_OF(link, struct save_waiter, link);

        waiter->saved(waiter, saved ? NULL : &err);
    }
    arena_release(&batch.arena);
    pthread_mutex_lock(&registry->mutex);
    return saved;
}

void *saver_run(void *argument)
{
    struct registry *registry = argument;
    int64_t due_ms = NEVER;

    pthread_mutex_lock(&registry->mutex);
    for (;;) {
        bool any = registry->unsaved.first || registry->unsaved_marks.first;

        if (registry->save_waiters.first || (any && (registry->closing || clock_now_ms() >= due_ms))) {
            bool saved = save_batch(registry);

            due_ms = !saved ? clock_now_ms() + RETRY_MS : registry->unsaved.count >= BATCH_ROWS ? 0 : NEVER;
        } else if (registry->closing) {
            break;
        } else {
            due_ms = !any ? NEVER : due_ms == NEVER ? clock_now_ms() + GATHER_MS : due_ms;
            clock_wait(&registry->saver_changed, &registry->mutex, due_ms);
        }
    }
    pthread_mutex_unlock(&registry->mutex);
    return NULL;
}
