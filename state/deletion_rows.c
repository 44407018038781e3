#include "state/deletion_rows.h"

struct finding {
    struct arena *arena;
    int64_t *numbers;
    size_t count;
};

static enum status read_number(void *context, const struct row *row, struct error *err)
{
    struct finding *finding = context;

    (void)err;
    *ARENA_PUSH(finding->arena, finding->numbers, finding->count) = row_int(row, 0);
    return STATUS_OK;
}

enum status deletion_jobs_find(struct database *state, struct arena *arena, const struct job_row *row,
                               int64_t **numbers, size_t *count, struct error *err)
{
    struct finding finding = {.arena = arena};

    TRY(database_query(
        state,
        "SELECT number FROM jobs WHERE name = ?1 AND namespace = ?2 AND catalog = ?3 AND uuid = ?4 "
        "AND type = ?5 AND state != 'succeeded' "
        "AND EXISTS (SELECT 1 FROM job_files WHERE job = jobs.number AND change = ?6)",
        DB_ARGS(db_text(row->name.table), db_text(row->name.namespace), db_text(row->catalog),
                db_text(row->uuid), db_text(row->type), db_int(FILE_TO_DELETE)),
        read_number, &finding, err));
    *numbers = finding.numbers;
    *count = finding.count;
    return STATUS_OK;
}

enum status deletion_last_number(struct database *state, int64_t *number, struct error *err)
{
    *number = 0;
    return database_query_int(state, "SELECT coalesce(max(number), 0) FROM job_files", NULL, number, err);
}

enum status deletion_withdraw(struct database *state, int64_t job, int64_t through_number, bool whole,
                              struct error *err)
{
    return state_run(
        state, SURVIVES_KILL, "DELETE FROM job_files WHERE job = ?1 AND number <= ?2 AND (change = ?3 OR ?4)",
        DB_ARGS(db_int(job), db_int(through_number), db_int(FILE_TO_DELETE), db_int(whole)), err);
}

enum status loose_files_of_all(struct database *state, struct arena *arena, struct strings *uris,
                               struct error *err)
{
    return database_query_texts(state, "SELECT uri FROM loose_files", NULL, arena, uris, err);
}
