#include "base/database.h"

#include "base/blocking.h"
#include "base/cutoff.h"
#include "base/database_io.h"
#include "base/files.h"
#include "base/map.h"
#include "base/reserve.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

/* A locked database is waited for 10 seconds, or half a second once the process is stopping. */
enum {
    BUSY_PAUSE_US = 500,
    BUSY_TRIES_WHEN_STOPPING = 1000,
    BUSY_TRIES = 20000,
    BUSY_TRIES_BEFORE_BLOCKED = 4,
};

struct database {
    struct arena arena;
    const char *path;
    sqlite3 *handle;
    pthread_mutex_t mutex; /* recursive, so that a transaction's body can run statements */
    struct map *statements;
    const char *folder;
    bool folder_unsynced; /* since SQLite made a journal in it */
};

struct row {
    sqlite3_stmt *statement;
};

struct db_value db_int(int64_t number)
{
    return (struct db_value){.kind = DB_INT, .number = number};
}

struct db_value db_text(const char *text)
{
    return (struct db_value){.kind = DB_TEXT, .bytes = bytes_of(text, text ? strlen(text) : 0)};
}

struct db_value db_blob(struct bytes bytes)
{
    return (struct db_value){.kind = DB_BLOB, .bytes = bytes};
}

static enum status failure(struct database *database, struct error *err)
{
    int code = sqlite3_errcode(database->handle);
    bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;

    return error_set_cause(err, is_damaged ? STATUS_CORRUPT : STATUS_UNAVAILABLE,
                           code == SQLITE_BUSY ? CAUSE_DATABASE_LOCKED : CAUSE_NONE, "%s: %s", database->path,
                           sqlite3_errmsg(database->handle));
}

/* SQLite's own handler backs off to 100 ms, which a busy writer in another process can outrun for good. */
static int wait_while_busy(void *context, int tries)
{
    bool is_blocked = tries >= BUSY_TRIES_BEFORE_BLOCKED;

    (void)context;
    if (is_blocked)
        blocking_begin();
    usleep(BUSY_PAUSE_US);
    if (is_blocked)
        blocking_end();
    return tries < (cutoff_has_come() ? BUSY_TRIES_WHEN_STOPPING : BUSY_TRIES);
}

enum status database_open(const char *path, bool create, struct database **out, struct error *err)
{
    struct database *database = memory_zeroed(sizeof *database);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
    pthread_mutexattr_t recursive;

    database_io_install();
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&database->mutex, &recursive);
    database->path = arena_strdup(&database->arena, path);
    database->folder = files_parent(&database->arena, path);
    database->statements = map_in(&database->arena);
    if (sqlite3_open_v2(path, &database->handle, flags, NULL) != SQLITE_OK) {
        enum status status = failure(database, err);

        database_close(database);
        return status;
    }
    sqlite3_busy_handler(database->handle, wait_while_busy, NULL);
    *out = database;
    return STATUS_OK;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    arena_release(&database->arena);
    sqlite3_close(database->handle);
    free(database);
}

static enum status copy_pages(struct database *source, struct database *copy, struct error *err)
{
    sqlite3_backup *backup = sqlite3_backup_init(copy->handle, "main", source->handle, "main");

    if (!backup)
        return failure(copy, err);
    /* A copy can be of any size, and would leave nothing for flushes. */
    database_io_keep_reserve(true);
    int result = sqlite3_backup_step(backup, -1);

    database_io_keep_reserve(false);
    sqlite3_backup_finish(backup);
    if (result != SQLITE_DONE)
        return error_set(err, STATUS_UNAVAILABLE, "cannot copy %s to %s: %s", source->path, copy->path,
                         sqlite3_errstr(result));
    return STATUS_OK;
}

enum status database_copy(const char *from, const char *to, struct error *err)
{
    struct database *source = NULL, *copy = NULL;
    int file = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return error_from_errno(err, "cannot create %s", to);
    close(file);
    enum status status = database_open(from, false, &source, err);

    if (status == STATUS_OK)
        status = database_open(to, false, &copy, err);
    if (source && copy)
        status = copy_pages(source, copy, err);
    database_close(copy);
    database_close(source);
    if (status != STATUS_OK)
        unlink(to);
    return status;
}

/* Ends each use of the connection. Returns `status`, unless a sync of the database's folder has failed. */
static enum status unlock(struct database *database, enum status status, struct error *err)
{
    if (database_io_take_sync_failure()) {
        database->folder_unsynced = true;
        status = error_set(err, STATUS_UNAVAILABLE, "%s: cannot flush its folder to disk", database->path);
    }
    pthread_mutex_unlock(&database->mutex);
    return status;
}

enum status database_script(struct database *database, const char *sql, struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&database->mutex);
    if (sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        status = failure(database, err);
    return unlock(database, status, err);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    sqlite3_stmt *statement = map_get(database->statements, bytes_of_text(sql));

    if (statement)
        return statement;
    if (sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) !=
        SQLITE_OK)
        return NULL;
    arena_defer(&database->arena, finalize, statement);
    map_put(&database->arena, database->statements, bytes_of_text(sql), statement);
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct db_value *value)
{
    if (value->kind == DB_INT)
        return sqlite3_bind_int64(statement, index, value->number);
    if (value->kind == DB_BLOB)
        return sqlite3_bind_blob64(statement, index, value->bytes.data, value->bytes.size, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, index, (const char *)value->bytes.data, value->bytes.size,
                               SQLITE_STATIC, SQLITE_UTF8);
}

static enum status step_all(struct database *database, struct row *row, const struct db_value *args,
                            row_visitor *visit, void *context, struct error *err)
{
    int result;

    for (int i = 0; args && args[i].kind != DB_END; i++) {
        if (bind_value(row->statement, i + 1, &args[i]) != SQLITE_OK)
            return failure(database, err);
    }
    while ((result = sqlite3_step(row->statement)) == SQLITE_ROW) {
        if (visit)
            TRY(visit(context, row, err));
    }
    return result == SQLITE_DONE ? STATUS_OK : failure(database, err);
}

enum status database_query(struct database *database, const char *sql, const struct db_value *args,
                           row_visitor *visit, void *context, struct error *err)
{
    pthread_mutex_lock(&database->mutex);
    struct row row = {prepare(database, sql)};

    if (!row.statement)
        return unlock(database, failure(database, err), err);
    enum status status = step_all(database, &row, args, visit, context, err);

    sqlite3_reset(row.statement);
    sqlite3_clear_bindings(row.statement); /* they borrow from the caller */
    return unlock(database, status, err);
}

enum status database_run(struct database *database, const char *sql, const struct db_value *args,
                         struct error *err)
{
    return database_query(database, sql, args, NULL, NULL, err);
}

static enum status keep_int(void *number, const struct row *row, struct error *err)
{
    (void)err;
    *(int64_t *)number = row_int(row, 0);
    return STATUS_OK;
}

enum status database_query_int(struct database *database, const char *sql, const struct db_value *args,
                               int64_t *number, struct error *err)
{
    return database_query(database, sql, args, keep_int, number, err);
}

struct text_sink {
    struct arena *arena;
    struct strings *texts;
};

static enum status keep_text(void *context, const struct row *row, struct error *err)
{
    struct text_sink *sink = context;

    (void)err;
    if (row_text(row, 0))
        strings_add(sink->arena, sink->texts, row_copy_text(row, 0, sink->arena));
    return STATUS_OK;
}

enum status database_query_texts(struct database *database, const char *sql, const struct db_value *args,
                                 struct arena *arena, struct strings *texts, struct error *err)
{
    return database_query(database, sql, args, keep_text, &(struct text_sink){arena, texts}, err);
}

static enum status transact(struct database *database, const char *setup, transaction_body *body,
                            void *context, struct error *err)
{
    if (database->folder_unsynced)
        TRY(files_sync(database->folder, err));
    database->folder_unsynced = false;
    if (setup)
        TRY(database_script(database, setup, err));
    TRY(database_run(database, "BEGIN IMMEDIATE", NULL, err));
    TRY(body(database, context, err));
    return database_run(database, "COMMIT", NULL, err);
}

enum status database_transaction(struct database *database, const char *setup, transaction_body *body,
                                 void *context, struct error *err)
{
    pthread_mutex_lock(&database->mutex);
    enum status status = transact(database, setup, body, context, err);
    if (!sqlite3_get_autocommit(database->handle))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    /* After a checkpoint SQLite writes its own log from the start again, and so needs no new blocks. */
    if (reserve_is_short())
        sqlite3_wal_checkpoint(database->handle, NULL);
    return unlock(database, status, err);
}

int64_t row_int(const struct row *row, int column)
{
    return sqlite3_column_int64(row->statement, column);
}

const char *row_text(const struct row *row, int column)
{
    return (const char *)sqlite3_column_text(row->statement, column);
}

const char *row_copy_text(const struct row *row, int column, struct arena *arena)
{
    const char *text = row_text(row, column);

    return text ? arena_strdup(arena, text) : NULL;
}

struct bytes row_blob(const struct row *row, int column)
{
    if (sqlite3_column_type(row->statement, column) == SQLITE_NULL)
        return bytes_of(NULL, 0);

    const void *data = sqlite3_column_blob(row->statement, column);
    return bytes_of(data ? data : "", (size_t)sqlite3_column_bytes(row->statement, column));
}
