#include "simulation.h"

#include "base/clock.h"
#include "evaluator/evaluation.h"
#include "evaluator/plan.h"
#include "writer.h"

/* Longer than any trigger waits, so that expiry changes no verdict. It only keeps commits cheap. */
#define HISTORY_MS (3 * HOUR_MS)

struct simulation {
    struct arena arena; /* holds the table */
    struct table *table;
    int64_t now_ms;
    int64_t planned_ms;
    struct simulated *result;
};

static enum status commit(struct simulation *simulation, const struct file_change *change, struct error *err)
{
    struct arena next = {0};
    enum status status = writer_commit(&next, simulation->table, change, simulation->now_ms,
                                       simulation->now_ms - HISTORY_MS, &simulation->table, err);

    arena_release(&simulation->arena);
    simulation->arena = next;
    return status;
}

static enum status merge(struct simulation *simulation, struct arena *scratch, const struct group *group,
                         int64_t target_bytes, struct error *err)
{
    struct data_file *outputs = NULL;
    size_t count = 0;

    for (int64_t left = group->bytes; left > 0; left -= target_bytes)
        *ARENA_PUSH(scratch, outputs, count) =
            writer_describe(scratch, simulation->table, 0, MIN(left, target_bytes), 1);
    simulation->result->rewritten_bytes += group->bytes;
    return commit(simulation,
                  &(struct file_change){.operation = "replace",
                                        .added = outputs,
                                        .added_count = count,
                                        .added_sequence_number = simulation->table->last_sequence_number,
                                        .removed = group->files,
                                        .removed_count = group->count},
                  err);
}

/* Does what the server would do now, and says when it would look again. */
static enum status act(struct simulation *simulation, struct arena *scratch, int64_t *next_ms,
                       struct error *err)
{
    struct configured_table configured =
        configured_table_of(scratch, simulation->table, &(struct setting_layers){0});
    struct evaluation evaluation;
    struct plan plan;

    TRY(evaluate(scratch, &configured, &(struct evaluation){0}, USE_CACHE, simulation->now_ms, &evaluation,
                 &(const char *){0}, err));
    if (reason_blocks(evaluation.reason))
        return error_set(err, STATUS_UNSUPPORTED, "%s", evaluation.explanation);
    simulation->result->files_left = evaluation.data_files;
    *next_ms = evaluation.pending_count > 0
                   ? simulation->planned_ms + configured.settings.min_plan_interval_ms
                   : evaluation.due_ms;
    if (*next_ms > simulation->now_ms)
        return STATUS_OK;

    TRY(plan_make(scratch, &configured, &(struct plan_request){.scope = PLAN_TRIGGERED}, simulation->now_ms,
                  &plan, err));
    simulation->planned_ms = *next_ms = simulation->now_ms;
    simulation->result->jobs++;
    for (size_t i = 0; i < plan.group_count; i++)
        TRY(merge(simulation, scratch, &plan.groups[i], configured.settings.target_bytes, err));
    return STATUS_OK;
}

static enum status run_until(struct simulation *simulation, int64_t until_ms, struct error *err)
{
    enum status status = STATUS_OK;

    for (int64_t next_ms = simulation->now_ms; status == STATUS_OK && next_ms < until_ms;) {
        struct arena scratch = {0};

        simulation->now_ms = next_ms;
        status = act(simulation, &scratch, &next_ms, err);
        arena_release(&scratch);
    }
    simulation->now_ms = until_ms;
    return status;
}

static enum status run(struct simulation *simulation, const struct workload *workload, struct error *err)
{
    TRY(writer_open(&simulation->arena, workload->location, false, simulation->now_ms, &simulation->table,
                    err));
    for (int64_t i = 1; i <= workload->commits; i++) {
        struct data_file file =
            writer_describe(&simulation->arena, simulation->table, 0, workload->commit_bytes, 1);

        TRY(commit(
            simulation,
            &(struct file_change){
                .operation = "append", .added = &file, .added_count = 1, .added_sequence_number = UNSET},
            err));
        TRY(run_until(simulation, i < workload->commits ? simulation->now_ms + workload->gap_ms : NEVER,
                      err));
    }
    return STATUS_OK;
}

enum status simulate(const struct workload *workload, struct simulated *result, struct error *err)
{
    struct simulation simulation = {.now_ms = clock_now_ms(), .result = result};

    *result = (struct simulated){0};
    enum status status = run(&simulation, workload, err);
    arena_release(&simulation.arena);
    return status;
}
