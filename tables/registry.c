/* Starting from state.db, and stopping. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/random.h"
#include "tables/catalogs.h"
#include "tables/pins.h"

#include <stdlib.h>

struct loading {
    struct registry *registry;
    int64_t now_ms;
    struct arena arena;
    struct table_row *strays; /* of catalogs that are configured no more */
    size_t unreferenced_count;
};

static void load_row(void *context, const struct table_row *row)
{
    struct loading *loading = context;
    struct catalog_slot *catalog = catalog_slot_find(loading->registry, row->catalog);

    if (!catalog) {
        struct arena *arena = &loading->arena;

        *ARENA_PUSH(arena, loading->strays, loading->unreferenced_count) = (struct table_row){
            arena_strdup(arena, row->catalog),
            {arena_strdup(arena, row->name.namespace), arena_strdup(arena, row->name.table)},
            .dropped = true};
        return;
    }
    struct runtime *runtime = runtime_add(catalog, row->name);
    int64_t interval_ms = row->record.fallback_interval_ms;

    runtime_assign(runtime, &row->record);
    /* Under another configuration, such as one with Spark, a job may be able to take these files. */
    if (row->record.evaluation.left_alone && row->record.config_hash == catalog->view->hash)
        left_alone_restore(row->record.evaluation.left_alone);
    if (row->record.marked)
        runtime_note_outdated(runtime);
    runtime->wants = runtime->mark_saved = row->record.marked;
    runtime->lane = row->record.marked ? LANE_RECHECK : LANE_SWEEP;
    /* The time of the last check is not kept, so the checks are spread over one interval. */
    runtime->sweep_ms =
        interval_ms == NEVER ? NEVER : clock_after(loading->now_ms, random_below(MAX(interval_ms, 1)));
}

static enum status load(struct registry *registry, const struct registry_config *config, struct error *err)
{
    struct loading loading = {.registry = registry, .now_ms = clock_now_ms()};

    TRY(registry_configure(registry, config, err));
    TRY(pauses_load(registry, err));

    enum status status = table_rows_read(registry->state, load_row, &loading, err);
    if (status == STATUS_OK && loading.unreferenced_count > 0)
        status = table_rows_save(registry->state, loading.strays, loading.unreferenced_count, err);
    arena_release(&loading.arena);
    return status;
}

enum status registry_open(struct database *state, const struct registry_config *config, struct registry **out,
                          struct error *err)
{
    struct registry *registry = memory_zeroed(sizeof *registry);

    pthread_mutex_init(&registry->mutex, NULL);
    pthread_mutex_init(&registry->control_mutex, NULL);
    pthread_cond_init(&registry->refreshed, NULL);
    pthread_cond_init(&registry->timer_changed, NULL);
    pthread_cond_init(&registry->saver_changed, NULL);
    registry->state = state;
    registry->pins = pins_new();
    registry->saver_thread = thread_start("saver", saver_run, registry);
    if (load(registry, config, err) != STATUS_OK) {
        registry_close(registry);
        return err->status;
    }
    *out = registry;
    return STATUS_OK;
}

void registry_start(struct registry *registry, void (*on_pending)(void *context), void *context)
{
    pthread_mutex_lock(&registry->mutex);
    registry->on_pending = on_pending;
    registry->pending_context = context;
    registry->started = true;
    registry_reschedule_all(registry);
    registry->timer_thread = thread_start("timers", timing_run, registry);
    pthread_mutex_unlock(&registry->mutex);
}

void registry_stop(struct registry *registry)
{
    pthread_mutex_lock(&registry->mutex);
    bool running = registry->started && !registry->stopping;

    registry->stopping = true;
    pthread_cond_signal(&registry->timer_changed);
    pthread_mutex_unlock(&registry->mutex);
    if (running)
        pthread_join(registry->timer_thread, NULL);
}

static void free_runtimes(struct registry *registry)
{
    HASH_CLEAR(hh, registry->by_uuid.head);
    HASH_CLEAR(hh, registry->by_location.head);
    HASH_CLEAR(hh, registry->by_import.head);
    FOR_EACH_RUNTIME(runtime, registry)
    {
        map_remove(&registry->by_name, &runtime->by_name);
        runtime_release(runtime);
    }
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    registry_stop(registry);
    for (size_t i = 0; i < registry->catalog_count; i++)
        pool_destroy(registry->catalogs[i]->pool);

    pthread_mutex_lock(&registry->mutex);
    registry->closing = true;
    pthread_cond_signal(&registry->saver_changed);
    pthread_mutex_unlock(&registry->mutex);
    pthread_join(registry->saver_thread, NULL);

    free_runtimes(registry);
    for (size_t i = 0; i < registry->catalog_count; i++) {
        catalog_view_release(registry->catalogs[i]->view);
        free(registry->catalogs[i]->name);
        free(registry->catalogs[i]->discovery_error);
        free(registry->catalogs[i]);
    }
    pauses_free(registry);
    pins_free(registry->pins);
    timers_free(&registry->timers);
    arena_release(&registry->rules_arena);
    free(registry);
}
