#include "tables/reports.h"

#include "base/clock.h"
#include "tables/runtime.h"

const char *const table_status_names[TABLE_STATUS_COUNT + 1] = {"idle", "pending", "running", "blocked",
                                                                NULL};

enum table_status runtime_status(const struct runtime *runtime)
{
    const struct evaluation *evaluation = &runtime->record.evaluation;

    if (reason_blocks(evaluation->reason))
        return TABLE_BLOCKED;
    if (runtime->job_lock == JOB_LOCK_RUNNING)
        return TABLE_RUNNING;
    if (runtime->job_lock == JOB_LOCK_QUEUED || evaluation->pending_count > 0)
        return TABLE_PENDING;
    return TABLE_IDLE;
}

static const char *copy_text(struct arena *arena, const char *text)
{
    return text ? arena_strdup(arena, text) : NULL;
}

/* A refresh that waits for a silent storage fails only after minutes, so the silence is reported meanwhile.
 */
static const char *refresh_error_of(const struct runtime *runtime, struct arena *arena)
{
    const struct catalog_view *view = runtime->catalog->view;
    bool is_waiting = (runtime->refreshing || runtime->refresh_wanted) && runtime->record.location && view;

    if (runtime->refresh_error || !is_waiting)
        return copy_text(arena, runtime->refresh_error);
    return storage_silence(arena, catalog_storage(view->client), runtime->record.location);
}

struct table_report runtime_report_locked(const struct runtime *runtime, struct arena *arena, int64_t now_ms)
{
    struct table_name name = runtime_name(runtime);
    struct table_report report = {
        .catalog = copy_text(arena, runtime->key),
        .name = {copy_text(arena, name.namespace), copy_text(arena, name.table)},
        .record = table_record_copy(arena, &runtime->record),
        .status = runtime_status(runtime),
        .wait_reason = runtime_wait_reason(runtime, now_ms),
        .refresh_error = refresh_error_of(runtime, arena),
    };
    const struct pause_row *pause = runtime_pause(runtime, now_ms);

    if (pause) {
        struct pause_scope scope = {runtime->catalog->name, (struct runtime *)runtime, NULL};

        report.pause =
            (struct wait_reason){WAIT_REASON_PAUSED, pause->until_ms, copy_text(arena, pause->reason)};
        report.pauses = pauses_find(runtime->catalog->registry, arena, scope);
    }
    report.managed = report.wait_reason.kind != WAIT_REASON_OBSERVED;
    report.wait_reason.detail = copy_text(arena, report.wait_reason.detail);
    return report;
}

struct table_report runtime_report(struct runtime *runtime, struct arena *arena)
{
    registry_lock(runtime->catalog->registry);
    struct table_report report = runtime_report_locked(runtime, arena, clock_now_ms());
    registry_unlock(runtime->catalog->registry);
    return report;
}

/* A table's figures come from its metadata, and may be absurdly large. */
static void add_capped(int64_t *total, int64_t amount)
{
    if (__builtin_add_overflow(*total, amount, total))
        *total = INT64_MAX;
}

struct registry_totals registry_add_up(struct registry *registry)
{
    struct registry_totals totals = {0};
    struct runtime_scan scan;

    registry_lock(registry);
    runtime_scan_begin(&scan, registry);
    for (const struct runtime *runtime; (runtime = runtime_scan_next(&scan));) {
        const struct evaluation *evaluation = &runtime->record.evaluation;
        int band = evaluation_health(evaluation) * HEALTH_BAND_COUNT / 100;

        totals.by_status[runtime_status(runtime)]++;
        totals.with_problems += evaluation->problems != NULL;
        totals.by_health[CLAMP(band, 0, HEALTH_BAND_COUNT - 1)]++;
        add_capped(&totals.data_files, evaluation->data_files);
        add_capped(&totals.delete_files, evaluation->delete_files);
        add_capped(&totals.bytes, evaluation->bytes);
    }
    runtime_scan_end(&scan);
    registry_unlock(registry);
    return totals;
}
