#include "state/fresh_rows.h"

#include "base/clock.h"

#define COLUMNS "uri, catalog, namespace, name, until_ms, uuid, snapshot_id"
#define INSERT(state)                                                                                        \
    "INSERT INTO fresh_folders (" COLUMNS ", state) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, '" state "')"
#define VALUES_OF(row)                                                                                       \
    DB_ARGS(db_text((row)->folder), db_text((row)->catalog), db_text((row)->name.namespace),                 \
            db_text((row)->name.table), db_int((row)->until_ms), db_text((row)->uuid),                       \
            db_int((row)->snapshot_id))

struct found {
    struct arena *arena;
    struct fresh_row *rows;
    size_t count;
};

static enum status read_row(void *context, const struct row *row, struct error *err)
{
    struct found *found = context;
    struct arena *arena = found->arena;

    (void)err;
    *ARENA_PUSH(arena, found->rows, found->count) =
        (struct fresh_row){row_copy_text(row, 0, arena),
                           row_copy_text(row, 1, arena),
                           {row_copy_text(row, 2, arena), row_copy_text(row, 3, arena)},
                           row_int(row, 4),
                           row_copy_text(row, 5, arena),
                           row_int(row, 6)};
    return STATUS_OK;
}

enum status fresh_row_add(struct database *state, const struct fresh_row *row, struct error *err)
{
    return state_run(state, SURVIVES_KILL, INSERT("writing"), VALUES_OF(row), err);
}

struct adoption {
    const struct fresh_row *rows;
    size_t count;
};

static enum status adopt(struct database *state, void *context, struct error *err)
{
    const struct adoption *adoption = context;

    for (size_t i = 0; i < adoption->count; i++)
        TRY(database_run(state, INSERT("kept") " ON CONFLICT DO NOTHING", VALUES_OF(&adoption->rows[i]),
                         err));
    return STATUS_OK;
}

enum status fresh_rows_adopt(struct database *state, const struct fresh_row *rows, size_t count,
                             struct error *err)
{
    return state_write(state, SURVIVES_KILL, adopt, &(struct adoption){rows, count}, err);
}

static enum status keep(struct database *state, void *context, struct error *err)
{
    const struct fresh_row *row = context;
    int64_t kept = 0;

    TRY(database_query_int(state,
                           "UPDATE fresh_folders SET until_ms = ?2, state = 'kept' WHERE uri = ?1 AND state "
                           "<> 'taken' RETURNING 1",
                           DB_ARGS(db_text(row->folder), db_int(row->until_ms)), &kept, err));
    return kept ? STATUS_OK : error_set(err, STATUS_NOT_FOUND, "%s has expired", row->folder);
}

enum status fresh_row_keep(struct database *state, const char *folder, int64_t until_ms, struct error *err)
{
    return state_write(state, SURVIVES_KILL, keep,
                       &(struct fresh_row){.folder = folder, .until_ms = until_ms}, err);
}

enum status fresh_rows_recover(struct database *state, struct arena *arena, struct fresh_row **rows,
                               size_t *count, struct error *err)
{
    struct found found = {arena, NULL, 0};
    int64_t abandoned = 0;

    TRY(database_query(state,
                       "SELECT " COLUMNS
                       " FROM fresh_folders WHERE state = 'kept' AND uuid IS NOT NULL ORDER BY until_ms",
                       NULL, read_row, &found, err));
    *rows = found.rows;
    *count = found.count;
    TRY(database_query_int(state, "SELECT count(*) FROM fresh_folders WHERE state = 'writing'", NULL,
                           &abandoned, err));
    if (!abandoned)
        return STATUS_OK;
    return state_run(state, SURVIVES_KILL,
                     "UPDATE fresh_folders SET state = 'taken', until_ms = 0 WHERE state = 'writing'", NULL,
                     err);
}

enum status fresh_rows_next(struct database *state, int64_t *due_ms, struct error *err)
{
    *due_ms = NEVER;
    return database_query_int(
        state, "SELECT until_ms FROM fresh_folders WHERE state <> 'writing' ORDER BY 1 LIMIT 1", NULL, due_ms,
        err);
}

struct taking {
    int64_t now_ms, retry_ms;
    struct found found;
};

static enum status take(struct database *state, void *context, struct error *err)
{
    struct taking *taking = context;

    return database_query(state,
                          "UPDATE fresh_folders SET state = 'taken', until_ms = ?2 WHERE uri IN (SELECT uri "
                          "FROM fresh_folders WHERE state <> 'writing' AND until_ms <= ?1 ORDER BY until_ms "
                          "LIMIT 16) RETURNING " COLUMNS,
                          DB_ARGS(db_int(taking->now_ms), db_int(taking->retry_ms)), read_row, &taking->found,
                          err);
}

enum status fresh_rows_take(struct database *state, struct arena *arena, int64_t now_ms, int64_t retry_ms,
                            struct fresh_row **rows, size_t *count, struct error *err)
{
    struct taking taking = {now_ms, retry_ms, {arena, NULL, 0}};

    TRY(state_write(state, SURVIVES_KILL, take, &taking, err));
    *rows = taking.found.rows;
    *count = taking.found.count;
    return STATUS_OK;
}

enum status fresh_row_remove(struct database *state, const char *folder, struct error *err)
{
    return state_run(state, SURVIVES_KILL, "DELETE FROM fresh_folders WHERE uri = ?1",
                     DB_ARGS(db_text(folder)), err);
}

enum status fresh_rows_forget_all(struct database *state, struct error *err)
{
    return database_run(state, "DELETE FROM fresh_folders", NULL, err);
}
