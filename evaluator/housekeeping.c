#include "evaluator/housekeeping.h"

#include "base/clock.h"
#include "base/text.h"

/* The first wait doubles with each failure in a row. */
#define FAILURE_WAIT_MS (5 * MINUTE_MS)
#define MOST_FAILURE_WAIT_MS DAY_MS

const char *const chore_types[CHORE_COUNT + 1] = {MANIFESTS_TYPE, EXPIRY_TYPE, ORPHANS_TYPE, NULL};

enum chore chore_of_type(const char *type)
{
    enum chore chore = 0;

    while (chore < CHORE_COUNT && !text_equal(chore_types[chore], type))
        chore++;
    return chore;
}

unsigned chore_bit(enum chore chore)
{
    static const unsigned bits[CHORE_COUNT] = {
        [CHORE_MANIFESTS] = FOR_MANIFESTS, [CHORE_EXPIRY] = FOR_EXPIRY, [CHORE_ORPHANS] = FOR_ORPHANS};

    return bits[chore];
}

struct block chore_block(const struct subject *subject, enum chore chore)
{
    return subject_chore_block(subject, chore_bit(chore));
}

struct retention_policy chore_retention(const struct settings *settings)
{
    return (struct retention_policy){settings->keep_ms,       settings->keep_count,
                                     settings->least_keep_ms, settings->marker_keep_ms,
                                     settings->least_keep_ms, settings->marker_keys};
}

int64_t chore_orphan_age_ms(const struct settings *settings)
{
    return MAX(settings->orphan_age_ms, LEAST_ORPHAN_AGE_MS);
}

/* Retention that cannot be judged is due at once, so that a job says why. */
static int64_t expiry_due_ms(const struct subject *subject, int64_t now_ms)
{
    struct retention_policy policy = chore_retention(&subject->settings);
    struct retention retention;
    struct arena arena = {0};
    struct error err;
    enum status status = retention_judge(&arena, subject->table, &policy, now_ms, &retention, &err);

    arena_release(&arena);
    return status == STATUS_OK ? retention.next_ms : now_ms;
}

static void turn_on(struct chore_timing *timing, int64_t interval_ms, int64_t due_ms)
{
    timing->interval_s = (int32_t)CLAMP(interval_ms / SECOND_MS, 1, INT32_MAX);
    timing->due_ms = due_ms;
}

void chores_assess(const struct subject *subject, const struct evaluation *evaluation, int64_t now_ms,
                   struct chore_timing timings[CHORE_COUNT])
{
    const struct settings *settings = &subject->settings;
    struct error err;

    for (size_t i = 0; i < CHORE_COUNT; i++)
        timings[i].interval_s = 0;
    if (!subject->readable)
        return;
    /* A property that stops compaction says nothing of the manifests. */
    bool is_understood = !reason_blocks(evaluation->reason) || evaluation->reason == REASON_BAD_PROPERTY;

    if (settings->enabled && settings->manifest_trigger_count > 0 && is_understood &&
        !chore_block(subject, CHORE_MANIFESTS).reason)
        turn_on(&timings[CHORE_MANIFESTS], settings->min_plan_interval_ms,
                evaluation_has_manifest_pile(evaluation, settings) ? now_ms : NEVER);
    if (retention_check_gc(subject->table, &err) != STATUS_OK)
        return;
    if (settings->expiry_enabled && !chore_block(subject, CHORE_EXPIRY).reason)
        turn_on(&timings[CHORE_EXPIRY], settings->expiry_interval_ms, expiry_due_ms(subject, now_ms));
    if (settings->orphans_enabled && !chore_block(subject, CHORE_ORPHANS).reason)
        turn_on(&timings[CHORE_ORPHANS], settings->orphans_interval_ms,
                clock_after(MAX(subject->table->last_updated_ms, 0), chore_orphan_age_ms(settings)));
}

int64_t chore_next_ms(enum chore chore, const struct chore_timing *timing)
{
    int64_t due_ms = timing->due_ms;

    if (timing->interval_s == 0)
        return NEVER;
    /* A failed expiry may have left files to delete, though no snapshot is due. */
    if (timing->failures > 0 && (chore != CHORE_MANIFESTS || due_ms != NEVER))
        return timing->began_ms + MIN(FAILURE_WAIT_MS << MIN(timing->failures - 1, 20), MOST_FAILURE_WAIT_MS);
    if (chore == CHORE_ORPHANS)
        due_ms = timing->began_ms < due_ms ? 1
                 : timing->again_hours     ? timing->began_ms + timing->again_hours * HOUR_MS
                                           : NEVER;
    return timing->began_ms ? MAX(due_ms, clock_after(timing->began_ms, timing->interval_s * SECOND_MS))
                            : due_ms;
}
