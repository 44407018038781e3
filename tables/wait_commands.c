/* The calls that change why a table waits, and then reschedule it. */
#include "tables/wait_reasons.h"

#include "base/clock.h"
#include "tables/runtime.h"

/* Each load delays compaction by the first of these, and a series of loads by at most the second. */
#define LOAD_DELAY_MS MINUTE_MS
#define MAX_LOAD_DELAY_MS (5 * MINUTE_MS)

void delay_compaction_for_load(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t now_ms = clock_now_ms();

    registry_lock(registry);
    /* A new series begins once a compaction has started, or has had a minute in which it could. */
    bool is_new_series = runtime->record.planned_ms > runtime->load_delay_began_ms ||
                         now_ms > runtime->load_delay_until_ms + LOAD_DELAY_MS;

    if (is_new_series)
        runtime->load_delay_began_ms = now_ms;
    runtime->load_delay_until_ms =
        MIN(now_ms + LOAD_DELAY_MS, runtime->load_delay_began_ms + MAX_LOAD_DELAY_MS);
    runtime_reschedule(runtime, now_ms);
    registry_unlock(registry);
}

static void end_backoffs(struct runtime *table)
{
    struct table_record record = table->record;

    record.backoff = (struct backoff){0};
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++) {
        if (record.housekeeping[i].failures)
            record.housekeeping[i].began_ms = 0;
    }
    runtime_assign(table, &record);
    runtime_save(table);
}

/* `table` is NULL for a wider scope. */
static void apply_pause(struct registry *registry, struct runtime *table, const struct pause_row *row)
{
    bool resumes = row->until_ms <= clock_now_ms();

    pauses_put(registry, row);
    if (!table) {
        registry_reschedule_all(registry);
        return;
    }
    if (resumes && !table->dropped)
        end_backoffs(table);
    runtime_reschedule(table, clock_now_ms());
}

enum status pause_set(struct registry *registry, struct pause_scope scope, int64_t until_ms,
                      const char *reason, struct error *err)
{
    struct arena arena = {0};

    pthread_mutex_lock(&registry->control_mutex);
    registry_lock(registry);
    struct pause_row row = {pause_key(&arena, scope), until_ms, reason};
    registry_unlock(registry);

    /* A pause by UUID replaces any that was set under the table's name before the UUID was known. */
    struct pause_row by_name = {scope.table ? pause_key_by_name(&arena, scope.table) : row.scope, 0, NULL};
    bool ends_pause_by_name = strcmp(by_name.scope, row.scope) != 0;
    enum status status = pause_row_save(registry->state, &row, err);

    if (status == STATUS_OK && ends_pause_by_name)
        status = pause_row_save(registry->state, &by_name, err);
    if (status == STATUS_OK) {
        registry_lock(registry);
        if (ends_pause_by_name)
            pauses_put(registry, &by_name);
        apply_pause(registry, scope.table, &row);
        registry_unlock(registry);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    arena_release(&arena);
    return status;
}
