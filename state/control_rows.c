#include "state/control_rows.h"

#include "base/clock.h"

struct reading {
    catalog_row_visitor *catalog;
    pause_row_visitor *pause;
    void *context;
};

enum status catalog_row_save(struct database *state, const char *name, const char *properties,
                             struct error *err)
{
    if (!properties)
        return state_run(state, SURVIVES_POWER_LOSS, "DELETE FROM catalogs WHERE name = ?1",
                         DB_ARGS(db_text(name)), err);
    return state_run(state, SURVIVES_POWER_LOSS, "REPLACE INTO catalogs VALUES (?1, ?2)",
                     DB_ARGS(db_text(name), db_text(properties)), err);
}

static enum status read_catalog(void *context, const struct row *row, struct error *err)
{
    const struct reading *reading = context;

    return reading->catalog(reading->context, row_text(row, 0), row_text(row, 1), err);
}

enum status catalog_rows_read(struct database *state, catalog_row_visitor *visit, void *context,
                              struct error *err)
{
    return database_query(state, "SELECT name, properties FROM catalogs", NULL, read_catalog,
                          &(struct reading){.catalog = visit, .context = context}, err);
}

static enum status save_pause(struct database *state, void *context, struct error *err)
{
    const struct pause_row *pause = context;

    TRY(database_run(state, "REPLACE INTO pauses VALUES (?1, ?2, ?3)",
                     DB_ARGS(db_text(pause->scope), db_int(pause->until_ms), db_text(pause->reason)), err));
    return database_run(state, "DELETE FROM pauses WHERE until_ms <= ?1", DB_ARGS(db_int(clock_now_ms())),
                        err);
}

enum status pause_row_save(struct database *state, const struct pause_row *pause, struct error *err)
{
    struct pause_row copy = *pause;

    return state_write(state, SURVIVES_POWER_LOSS, save_pause, &copy, err);
}

static enum status read_pause(void *context, const struct row *row, struct error *err)
{
    const struct reading *reading = context;

    (void)err;
    reading->pause(reading->context,
                   &(struct pause_row){row_text(row, 0), row_int(row, 1), row_text(row, 2)});
    return STATUS_OK;
}

enum status pause_rows_read(struct database *state, pause_row_visitor *visit, void *context,
                            struct error *err)
{
    return database_query(state, "SELECT scope, until_ms, reason FROM pauses", NULL, read_pause,
                          &(struct reading){.pause = visit, .context = context}, err);
}
