#include "tables/wait_reasons.h"

#include "base/clock.h"
#include "tables/runtime.h"

const char *wait_reason_code(enum wait_reason_kind kind)
{
    static const char *const codes[] = {
        [WAIT_REASON_OBSERVED] = "observed",
        [WAIT_REASON_PAUSED] = "paused",
        [WAIT_REASON_WINDOW] = "outside-window",
        [WAIT_REASON_BACK_OFF] = "back-off",
        [WAIT_REASON_STATEMENTS] = "row-level-statements",
        [WAIT_REASON_BRANCH] = "unpublished-branch",
        [WAIT_REASON_STAGED] = "staged-snapshot",
        [WAIT_REASON_PLAN_INTERVAL] = "min-plan-interval",
    };

    return codes[kind];
}

const char *wait_reason_explain(struct arena *arena, const struct wait_reason *reason)
{
    static const char *const texts[] = {
        [WAIT_REASON_OBSERVED] =
            "Sinter only observes this table; see the catalog's manage list, and --observe",
        [WAIT_REASON_PAUSED] = "automatic work is paused",
        [WAIT_REASON_WINDOW] = "no time window is open",
        [WAIT_REASON_BACK_OFF] = "backing off after the last job",
        [WAIT_REASON_STATEMENTS] = "a rewrite could fail another engine's MERGE, UPDATE or DELETE",
        [WAIT_REASON_BRANCH] = "main has to stay where it is for a fast-forward to this branch",
        [WAIT_REASON_STAGED] = "main has to stay where it is until this staged snapshot is published",
        [WAIT_REASON_PLAN_INTERVAL] =
            "self-optimizing.min-plan-interval has not passed since the last job began",
    };

    if (!reason->detail)
        return texts[reason->kind];
    return arena_printf(arena, "%s: %s", texts[reason->kind], reason->detail);
}

struct wait_reason wait_reason_for_writers(const struct writer_wait *wait)
{
    struct wait_reason reason = {WAIT_REASON_STATEMENTS, wait->until_ms, wait->detail};

    if (wait->kind == WAIT_BRANCH)
        reason.kind = WAIT_REASON_BRANCH;
    if (wait->kind == WAIT_STAGED)
        reason.kind = WAIT_REASON_STAGED;
    return reason;
}

struct wait_reason runtime_wait_reason(const struct runtime *runtime, int64_t now_ms)
{
    const struct table_record *record = &runtime->record;
    const struct catalog_view *view = runtime->catalog->view;
    const struct pause_row *pause = runtime_pause(runtime, now_ms);
    int64_t open_ms = windows_next_open_ms(&runtime->catalog->registry->windows, now_ms);
    /* A clock that is set back must not stretch the interval. */
    int64_t plan_ms =
        record->planned_ms > now_ms ? 0 : clock_after(record->planned_ms, record->min_plan_interval_ms);

    if (!view || !catalog_view_manages(view, runtime_name(runtime)))
        return (struct wait_reason){WAIT_REASON_OBSERVED, NEVER, NULL};
    if (pause)
        return (struct wait_reason){WAIT_REASON_PAUSED, pause->until_ms, pause->reason};
    if (open_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_WINDOW, open_ms, NULL};
    if (record->backoff.until_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_BACK_OFF, record->backoff.until_ms, record->backoff.message};
    if (record->writer_wait.kind != WAIT_NONE)
        return wait_reason_for_writers(&record->writer_wait);
    if (runtime->load_delay_until_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_STATEMENTS, runtime->load_delay_until_ms,
                                    "one may have begun with the load that has flushed the table"};
    if (record->planned_ms && plan_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_PLAN_INTERVAL, plan_ms, NULL};
    return (struct wait_reason){WAIT_REASON_NONE, NEVER, NULL};
}
