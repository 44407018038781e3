/* An SQL catalog's link to an SQLite file. It has one connection, which a mutex gives to one call at a time.
 *
 * The connection is opened at the first call, and again when another file has taken the path. While another
 * program keeps the database locked, the catalog counts as down. */
#include "catalog-client/sql/link.h"

#include "base/blocking.h"
#include "base/clock.h"
#include "base/cutoff.h"
#include "base/database.h"
#include "base/log.h"

#include <stdlib.h>
#include <sys/stat.h>

/* Of a database that Sinter made. Other programs leave user_version at 0, and their databases stay so. */
enum {
    EMBEDDED_VERSION = 1
};

static const char schema[] =
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, "
    "table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, "
    "metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), "
    "iceberg_type VARCHAR(5), PRIMARY KEY (catalog_name, table_namespace, table_name));"
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, "
    "namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, "
    "property_value VARCHAR(1000) NOT NULL, PRIMARY KEY (catalog_name, namespace, property_key));"
    "PRAGMA user_version = 1;";

struct sqlite_link {
    struct sql_link link;
    char *path;
    struct outage *outage;
    pthread_mutex_t mutex; /* for the members below, and held while the database is used */
    struct database *database;
    struct stat file;      /* that it has open */
    bool typed;            /* iceberg_tables has the column iceberg_type */
    bool is_unprepared;    /* the embedded catalog was locked at the start */
    int64_t locked_out_us; /* when the last use gave up on another program's lock; 0 if it did not */
};

/* One run of a statement. */
struct run {
    const char *sql;
    struct db_value args[SQL_MAX_ARGUMENTS + 1];
    int columns;
    struct arena *arena;
    struct strings *cells;
    int64_t changed;
};

static bool is_locked(const struct error *err)
{
    return err->cause == CAUSE_DATABASE_LOCKED;
}

static void sqlite_close(struct sql_link *link)
{
    struct sqlite_link *sqlite = CONTAINER_OF(link, struct sqlite_link, link);

    database_close(sqlite->database);
    free(sqlite->path);
    free(sqlite);
}

static enum status create_schema(struct database *database, void *context, struct error *err)
{
    (void)context;
    return database_script(database, schema, err);
}

/* Takes the write lock only for a new file. */
static enum status prepare_embedded(struct database *database, const char *path, struct error *err)
{
    int64_t version = 0, present = 0;

    TRY(database_query_int(database, "PRAGMA user_version", NULL, &version, err));
    if (version > EMBEDDED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s has format version %lld, and this Sinter reads up to %d; run a newer Sinter",
                         path, (long long)version, EMBEDDED_VERSION);
    TRY(database_query_int(database, "SELECT count(*) FROM sqlite_master WHERE name = 'iceberg_tables'", NULL,
                           &present, err));
    return present ? STATUS_OK : database_transaction(database, NULL, create_schema, NULL, err);
}

/* Another program's lock does not hold up the start: the first use then does what is left undone. */
static enum status create_database(struct sqlite_link *sqlite, struct error *err)
{
    struct database *database;

    TRY(database_open(sqlite->path, true, &database, err));
    enum status status = database_script(database, "PRAGMA busy_timeout = 250", err);

    if (status == STATUS_OK)
        status = prepare_embedded(database, sqlite->path, err);
    database_close(database);
    sqlite->is_unprepared = status != STATUS_OK && is_locked(err);
    if (!sqlite->is_unprepared)
        return status;
    log_warning("%s; going on without the catalog until that ends", err->message);
    return STATUS_OK;
}

static enum status ensure_open(struct sqlite_link *sqlite, struct error *err)
{
    struct stat file = {0};
    int64_t columns = 0;

    /* A restore may put another file in its place, and SQLite would go on reading the old one. */
    if (stat(sqlite->path, &file) != 0 || file.st_ino != sqlite->file.st_ino ||
        file.st_dev != sqlite->file.st_dev) {
        database_close(sqlite->database);
        sqlite->database = NULL;
        sqlite->typed = false;
    }
    sqlite->file = file;
    if (!sqlite->database)
        TRY(database_open(sqlite->path, false, &sqlite->database, err));
    if (sqlite->is_unprepared)
        TRY(prepare_embedded(sqlite->database, sqlite->path, err));
    sqlite->is_unprepared = false;
    /* Another program may add the column at any time, and views with it. */
    if (!sqlite->typed)
        TRY(database_query_int(
            sqlite->database,
            "SELECT count(*) FROM pragma_table_info('iceberg_tables') WHERE lower(name) = 'iceberg_type'",
            NULL, &columns, err));
    sqlite->typed |= columns > 0;
    return STATUS_OK;
}

/* Takes the mutex even if it fails, so leave() always follows. Calls that have queued behind one that gave up
 * on another program's lock fail with it, and do not each wait as long again. */
static enum status enter(struct sqlite_link *sqlite, struct error *err)
{
    int64_t start_us = clock_steady_us();

    blocking_lock(&sqlite->mutex);
    bool failed_while_queued = sqlite->locked_out_us > start_us;
    bool would_delay_stop = sqlite->locked_out_us && cutoff_has_come();

    if (failed_while_queued || would_delay_stop)
        return error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_DATABASE_LOCKED, "%s: database is locked",
                               sqlite->path);
    sqlite->locked_out_us = 0;
    return STATUS_OK;
}

static void leave(struct sqlite_link *sqlite, enum status status, const struct error *err)
{
    bool locked_out = status != STATUS_OK && is_locked(err);

    if (locked_out && !sqlite->locked_out_us)
        sqlite->locked_out_us = clock_steady_us();
    outage_note(sqlite->outage, locked_out ? CONTACT_FAILED : CONTACT_ANSWERED);
    pthread_mutex_unlock(&sqlite->mutex);
}

static enum status enter_for(struct sqlite_link *sqlite, const struct sql_statement *statement,
                             const char *const *args, struct run *run, struct error *err)
{
    TRY(enter(sqlite, err));
    TRY(ensure_open(sqlite, err));
    run->sql = sqlite->typed ? statement->typed : statement->untyped;
    for (size_t i = 0; i < SQL_MAX_ARGUMENTS && args[i]; i++)
        run->args[i] = db_text(args[i]);
    return STATUS_OK;
}

static enum status keep_row(void *context, const struct row *row, struct error *err)
{
    struct run *run = context;

    (void)err;
    for (int column = 0; column < run->columns; column++)
        strings_add(run->arena, run->cells, row_copy_text(row, column, run->arena));
    return STATUS_OK;
}

static enum status sqlite_select(struct sql_link *link, const struct sql_statement *statement,
                                 const char *const *args, struct arena *arena, struct strings *cells,
                                 struct error *err)
{
    struct sqlite_link *sqlite = CONTAINER_OF(link, struct sqlite_link, link);
    struct run run = {.columns = statement->columns, .arena = arena, .cells = cells};

    enum status status = enter_for(sqlite, statement, args, &run, err);
    if (status == STATUS_OK)
        status = database_query(sqlite->database, run.sql, run.args, keep_row, &run, err);
    leave(sqlite, status, err);
    return status;
}

static enum status run_change(struct database *database, void *context, struct error *err)
{
    struct run *run = context;

    return database_query_int(database, run->sql, run->args, &run->changed, err);
}

static enum status sqlite_change(struct sql_link *link, const struct sql_statement *statement,
                                 const char *const *args, bool *changed, struct error *err)
{
    struct sqlite_link *sqlite = CONTAINER_OF(link, struct sqlite_link, link);
    struct run run = {0};

    enum status status = enter_for(sqlite, statement, args, &run, err);
    /* EXTRA also makes the journal's removal durable, which is the moment of the commit. */
    if (status == STATUS_OK)
        status = database_transaction(sqlite->database, "PRAGMA synchronous = EXTRA", run_change, &run, err);
    leave(sqlite, status, err);
    *changed = run.changed != 0;
    /* The statement has run, so it is the COMMIT that failed. */
    if (status != STATUS_OK && *changed)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "committing");
    return status;
}

enum status sqlite_link_open(const char *path, bool create, struct outage *outage, struct sql_link **out,
                             struct error *err)
{
    static const struct sql_driver driver = {sqlite_close, sqlite_select, sqlite_change};
    struct sqlite_link *sqlite = memory_zeroed(sizeof *sqlite);

    sqlite->link.driver = &driver;
    sqlite->outage = outage;
    sqlite->path = memory_strdup(path);
    pthread_mutex_init(&sqlite->mutex, NULL);

    enum status status = create ? create_database(sqlite, err) : STATUS_OK;
    if (status == STATUS_OK)
        *out = &sqlite->link;
    else
        sqlite_close(&sqlite->link);
    return status;
}
