#include "jobs/writer_check.h"

#include "base/clock.h"
#include "tables/reports.h"

/* The job keeps the times that it began with, because its own first commit restarts the table's max-deferral.
 */
static struct writer_wait judge(struct step *step, struct writer_check *check, struct arena *arena,
                                const struct configured_table *configured)
{
    struct writer_memory latest = runtime_report(step->job->table, arena).record.writer_wait.memory;

    if (!check->has_memory) {
        check->memory = latest;
        check->has_memory = true;
    }
    check->memory.statement_began_ms = latest.statement_began_ms;
    return writer_wait_judge(arena, configured, check->work, check->memory, clock_now_ms());
}

enum status writer_check(struct step *step, struct writer_check *check,
                         const struct configured_table *configured, struct error *err)
{
    struct arena arena = {0};
    enum status status = STATUS_OK;

    if (step->job->row.request)
        return STATUS_OK;
    struct writer_wait wait = judge(step, check, &arena, configured);

    if (wait.kind != WAIT_NONE && wait.kind != WAIT_SAFEST_MOMENT) {
        struct wait_reason reason = wait_reason_for_writers(&wait);

        check->gave_way = true;
        status = error_set(err, STATUS_CANCELLED, "%s", wait_reason_explain(&arena, &reason));
    }
    arena_release(&arena);
    return status;
}

enum status writer_check_latest(struct step *step, struct writer_check *check, struct error *err)
{
    struct job *job = step->job;
    struct table *head;

    if (job->row.request)
        return STATUS_OK;
    TRY(catalog_load(step->catalog->client, &step->arena, job->row.name, check->checked_version, &head, err));
    if (!head)
        return STATUS_OK;
    struct configured_table configured = job_configured_table(step, &step->arena, head);

    check->checked_version = catalog_version_of(head->metadata_location);
    return writer_check(step, check, &configured, err);
}

/* *again_ms is when to look again, or 0 once there is no moment to wait for. */
static enum status look_for_moment(struct step *step, struct writer_check *check, struct arena *arena,
                                   int64_t *again_ms, struct error *err)
{
    struct table *head;

    TRY(step_load_head(step, arena, &head, err));
    struct configured_table configured = job_configured_table(step, arena, head);
    struct writer_wait wait = judge(step, check, arena, &configured);

    *again_ms = wait.kind == WAIT_SAFEST_MOMENT ? wait.until_ms : 0;
    return STATUS_OK;
}

enum status writer_check_await_moment(struct step *step, struct writer_check *check, struct error *err)
{
    struct job *job = step->job;

    if (job->row.request || !check->memory.deferred_since_ms)
        return STATUS_OK;
    for (;;) {
        struct arena arena = {0};
        int64_t again_ms = 0;
        enum status status = look_for_moment(step, check, &arena, &again_ms, err);

        arena_release(&arena);
        if (status != STATUS_OK || !again_ms)
            return status;
        TRY(cancel_sleep(&job->cancel, MAX(again_ms - clock_now_ms(), 1), err));
    }
}
