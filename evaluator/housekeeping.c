#include "evaluator/housekeeping.h"

#include "base/backoff.h"
#include "base/clock.h"

static const struct backoff_policy failure_backoff = {5 * MINUTE_MS, DAY_MS, JITTER_NONE};

/* A time that has long passed. */
#define AT_ONCE_MS 1

struct block housekeeping_block(const struct configured_table *configured, enum housekeeping_type type)
{
    return configured_table_housekeeping_block(configured, housekeeping_bit(type));
}

struct retention_policy housekeeping_retention(const struct settings *settings)
{
    return (struct retention_policy){settings->keep_ms,        settings->keep_count,  settings->min_keep_ms,
                                     settings->marker_keep_ms, settings->min_keep_ms, settings->marker_keys};
}

int64_t housekeeping_orphan_age_ms(const struct settings *settings)
{
    return MAX(settings->orphan_age_ms, MIN_ORPHAN_AGE_MS);
}

/* Retention that cannot be judged is due at once, so that a job says why. */
static int64_t expiry_due_ms(const struct configured_table *configured, int64_t now_ms)
{
    struct retention_policy policy = housekeeping_retention(&configured->settings);
    struct retention retention;
    struct arena arena = {0};
    struct error err;
    enum status status = retention_compute(&arena, configured->table, &policy, now_ms, &retention, &err);

    arena_release(&arena);
    return status == STATUS_OK ? retention.next_ms : now_ms;
}

static void enable(struct housekeeping_timing *timing, int64_t interval_ms, int64_t due_ms)
{
    timing->interval_s = (int32_t)CLAMP(interval_ms / SECOND_MS, 1, INT32_MAX);
    timing->due_ms = due_ms;
}

void housekeeping_assess(const struct configured_table *configured, const struct evaluation *evaluation,
                         int64_t now_ms, struct housekeeping_timing timings[HOUSEKEEPING_TYPE_COUNT])
{
    const struct settings *settings = &configured->settings;
    struct error err;

    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++)
        timings[i].interval_s = 0;
    if (!configured->readable)
        return;
    /* A property that stops compaction says nothing of the manifests. */
    bool is_understood = !reason_blocks(evaluation->reason) || evaluation->reason == REASON_BAD_PROPERTY;
    bool wants_manifests = settings->enabled && settings->manifest_trigger_count > 0;

    if (wants_manifests && is_understood && !housekeeping_block(configured, HOUSEKEEPING_MANIFESTS).reason)
        enable(&timings[HOUSEKEEPING_MANIFESTS], settings->min_plan_interval_ms,
               evaluation_needs_manifest_rewrite(evaluation, settings) ? now_ms : NEVER);
    if (retention_check_gc(configured->table, &err) != STATUS_OK)
        return;
    if (settings->expiry_enabled && !housekeeping_block(configured, HOUSEKEEPING_EXPIRY).reason)
        enable(&timings[HOUSEKEEPING_EXPIRY], settings->expiry_interval_ms,
               expiry_due_ms(configured, now_ms));
    if (settings->orphans_enabled && !housekeeping_block(configured, HOUSEKEEPING_ORPHANS).reason)
        enable(&timings[HOUSEKEEPING_ORPHANS], settings->orphans_interval_ms,
               clock_after(MAX(configured->table->last_updated_ms, 0), housekeeping_orphan_age_ms(settings)));
}

/* Until a run has begun after the last commit's files became old enough, each interval gets one. Then another
 * is needed only for a file that the last run found too young. */
static int64_t orphans_due_ms(const struct housekeeping_timing *timing)
{
    if (timing->began_ms < timing->due_ms)
        return AT_ONCE_MS;
    return timing->again_hours ? timing->began_ms + timing->again_hours * HOUR_MS : NEVER;
}

int64_t housekeeping_next_ms(enum housekeeping_type type, const struct housekeeping_timing *timing)
{
    if (timing->interval_s == 0)
        return NEVER;
    /* A failed expiry or orphan removal may have left files to delete, even if nothing new is due. */
    bool has_work_left = type != HOUSEKEEPING_MANIFESTS || timing->due_ms != NEVER;

    if (timing->failures > 0 && has_work_left)
        return timing->began_ms + backoff_wait_ms(failure_backoff, timing->failures - 1);
    int64_t due_ms = type == HOUSEKEEPING_ORPHANS ? orphans_due_ms(timing) : timing->due_ms;

    if (!timing->began_ms)
        return due_ms;
    return MAX(due_ms, clock_after(timing->began_ms, timing->interval_s * SECOND_MS));
}
