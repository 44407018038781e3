#include "catalog-client/sql/sql.h"
#include "catalog-server/locations.h"
#include "catalog-server/rows.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/files.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/creation.h"
#include "formats/iceberg/locations.h"
#include "formats/iceberg/resend.h"

enum {
    MAX_SWAPS = 32,
    MAX_SWAP_WAIT_MS = 64,
};

#define NAMED " WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3"
#define FOR_TABLES(head)                                                                                     \
    {                                                                                                        \
        head " RETURNING 1", head " AND (iceberg_type = 'TABLE' OR iceberg_type IS NULL) RETURNING 1", 1,    \
            false                                                                                            \
    }
#define INSERT(column, value)                                                                                \
    "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location" column        \
    ") SELECT CAST(?1 AS TEXT), CAST(?2 AS TEXT), CAST(?3 AS TEXT), CAST(?4 AS TEXT)" value                  \
    " WHERE " SQL_NAMESPACE_EXISTS("?2") " ON CONFLICT DO NOTHING RETURNING 1"

static const struct sql_statement taken_sql = SQL_FOR_ALL("SELECT 1 FROM iceberg_tables" NAMED, 1);
static const struct sql_statement insert_sql = {INSERT("", ""), INSERT(", iceberg_type", ", 'TABLE'"), 1,
                                                false};
static const struct sql_statement overwrite_sql = FOR_TABLES(
    "UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = ?4" NAMED);
static const struct sql_statement drop_sql = FOR_TABLES("DELETE FROM iceberg_tables" NAMED);
static const struct sql_statement drop_version_sql =
    FOR_TABLES("DELETE FROM iceberg_tables" NAMED " AND metadata_location = ?4");
static const struct sql_statement rename_sql = FOR_TABLES(
    "UPDATE iceberg_tables SET table_namespace = CAST(?4 AS TEXT), table_name = CAST(?5 AS TEXT)" NAMED
    " AND NOT EXISTS (SELECT 1 FROM iceberg_tables n WHERE n.catalog_name = ?1 AND n.table_namespace = ?4 "
    "AND n.table_name = ?5) AND " SQL_NAMESPACE_EXISTS("?4"));

static enum status no_such_table(struct hosting *hosting, struct table_name name, struct error *err)
{
    return error_set(err, STATUS_NOT_FOUND, "Table does not exist: %s",
                     table_name_text(hosting->arena, name));
}

static enum status already_exists(struct hosting *hosting, struct table_name name, struct error *err)
{
    return error_set_cause(err, STATUS_CONFLICT, CAUSE_EXISTS, "Table already exists: %s",
                           table_name_text(hosting->arena, name));
}

/* Views have their names in the same rows. */
static enum status check_free(struct hosting *hosting, struct table_name name, struct error *err)
{
    struct strings found;

    TRY(hosting_check_name("table", name.table, err));
    TRY(hosting_find_namespace(hosting, name.namespace, err));
    TRY(hosting_select(hosting, &taken_sql, SQL_ARGS(hosting_dotted(hosting, name.namespace), name.table),
                       &found, err));
    return found.count > 0 ? already_exists(hosting, name, err) : STATUS_OK;
}

/* Tells a metadata file that is gone from one that is damaged, which `err` describes. */
static enum status explain_unreadable(struct hosting *hosting, const char *uri, struct error *err)
{
    struct error missing;

    if (storage_stat(catalog_storage(hosting->catalog), uri, &(struct file_stamp){0}, &missing) !=
        STATUS_NOT_FOUND)
        return err->status;
    return error_set_cause(err, STATUS_NOT_FOUND, CAUSE_NO_METADATA_FILE,
                           "Failed to open input stream for file: %s, which does not exist", uri);
}

static enum status load_in(struct hosting *hosting, struct arena *arena, struct table_name name,
                           uint64_t known, struct table **table, struct error *err)
{
    enum status status = catalog_load(hosting->catalog, arena, name, known, table, err);
    struct error failure;
    const char *uri;

    if (status == STATUS_CORRUPT &&
        sql_rows_locate(sql_rows_of(hosting->catalog), arena, name, &uri, &failure) == STATUS_OK)
        return explain_unreadable(hosting, uri, err);
    return status == STATUS_NOT_FOUND ? no_such_table(hosting, name, err) : status;
}

enum status hosting_load(struct hosting *hosting, struct table_name name, uint64_t known,
                         struct table **table, struct error *err)
{
    const char *uri;

    TRY(load_in(hosting, hosting->arena, name, known, table, err));
    if (*table)
        return STATUS_OK;
    /* A client that has this version cached must still learn that its file is gone. */
    bool file_exists =
        sql_rows_locate(sql_rows_of(hosting->catalog), hosting->arena, name, &uri, err) == STATUS_OK &&
        storage_stat(catalog_storage(hosting->catalog), uri, &(struct file_stamp){0}, err) == STATUS_OK;

    if (file_exists)
        return STATUS_OK;
    return load_in(hosting, hosting->arena, name, NO_VERSION, table, err);
}

static enum status insert(struct hosting *hosting, struct table_name name, const char *uri, struct error *err)
{
    bool inserted;

    if (strlen(uri) > MAX_STORED_VALUE_BYTES)
        return error_set(err, STATUS_INVALID, "the catalog takes metadata locations of at most %d bytes",
                         MAX_STORED_VALUE_BYTES);
    TRY(hosting_change(hosting, &insert_sql,
                       SQL_ARGS(hosting_dotted(hosting, name.namespace), name.table, uri), &inserted, err));
    if (inserted)
        return STATUS_OK;
    TRY(hosting_find_namespace(hosting, name.namespace, err));
    return already_exists(hosting, name, err);
}

/* The table as the commit leaves it, still with the metadata location of `base`; NULL if it is unchanged. */
static enum status apply(struct hosting *hosting, struct arena *arena, const struct table *base,
                         const struct json *commit, struct table **next, struct error *err)
{
    struct json *metadata;

    *next = NULL;
    TRY(commit_apply_request(arena, base, commit, clock_now_ms(), &metadata, err));
    if (base && !metadata)
        return STATUS_OK;
    if (table_from_json(arena, storage_retain(catalog_storage(hosting->catalog), arena),
                        base ? base->metadata_location : "", metadata, next, err) != STATUS_OK)
        return error_recast(err, STATUS_INVALID, "the commit would leave the metadata unreadable");
    TRY(hosting_check_places(hosting, base, *next, err));
    return hosting_check_files(hosting, base, *next, commit, err);
}

static enum status create(struct hosting *hosting, struct table_name name, const struct json *commit,
                          struct table **table, struct error *err)
{
    const char *uri = NULL;
    struct error ignored;

    TRY(apply(hosting, hosting->arena, NULL, commit, table, err));
    enum status status = metadata_write(hosting->arena, *table, (*table)->json, NULL, &uri, err);

    if (status == STATUS_OK)
        status = insert(hosting, name, uri, err);
    bool file_is_unused = uri && status != STATUS_OK && status != STATUS_OUTCOME_UNKNOWN;

    if (file_is_unused && storage_remove((*table)->storage, uri, &ignored) != STATUS_OK)
        log_warning("%s", ignored.message);
    (*table)->metadata_location = uri;
    return status;
}

/* DuckDB writes the manifests of CREATE TABLE AS into this folder, and does not make it. */
static enum status make_local_metadata_folder(struct arena *arena, const struct table *staged,
                                              struct error *err)
{
    const char *uri = location_of_metadata(arena, staged, "manifest");

    if (!storage_supports(uri) || storage_is_remote(uri))
        return STATUS_OK;
    return files_make_folder(files_parent(arena, storage_canonical(arena, uri)), err);
}

enum status hosting_create(struct hosting *hosting, struct table_name name, const struct json *request,
                           bool staged, struct table **table, struct error *err)
{
    const char *location = json_get_text(request, "location");
    struct json *commit;

    TRY(check_free(hosting, name, err));
    if (!location)
        TRY(hosting_choose_location(hosting, name, &location, err));
    TRY(creation_commit(hosting->arena, request, location, &commit, err));
    if (!staged)
        return create(hosting, name, commit, table, err);
    TRY(apply(hosting, hosting->arena, NULL, commit, table, err));
    (*table)->metadata_location = NULL;
    return make_local_metadata_folder(hosting->arena, *table, err);
}

/* Sets *raced where only the swap was lost, so that the commit may still apply to the newer metadata. */
static enum status try_commit(struct hosting *hosting, struct arena *arena, struct table_name name,
                              const struct json *commit, struct table **table, bool *raced, struct error *err)
{
    struct table *base, *next = NULL;
    const char *uri;

    *raced = false;
    TRY(load_in(hosting, arena, name, NO_VERSION, &base, err));
    /* DuckDB sends a commit again when its reply is lost, and deletes the commit's files if that is refused.
     */
    if (!commit_is_applied(commit, base))
        TRY(apply(hosting, arena, base, commit, &next, err));
    *table = next ? next : base;
    if (!next)
        return STATUS_OK;
    TRY(fault_point("iceberg.swap", err));
    enum status status = sql_advance(hosting->catalog, arena, name, base, next, next->json, &uri, err);

    *raced = status == STATUS_CONFLICT;
    next->metadata_location = uri;
    TRY(status);
    if (fault_point("iceberg.committed", err) != STATUS_OK)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "the catalog did not answer");
    return STATUS_OK;
}

static enum status commit_creation(struct hosting *hosting, struct table_name name, const struct json *commit,
                                   struct table **table, struct error *err)
{
    enum status status = check_free(hosting, name, err);

    if (status == STATUS_OK)
        status = create(hosting, name, commit, table, err);
    if (status == STATUS_OK || err->cause != CAUSE_EXISTS)
        return status;
    bool is_resent = load_in(hosting, hosting->arena, name, NO_VERSION, table, err) == STATUS_OK &&
                     commit_is_applied(commit, *table);

    if (is_resent)
        return STATUS_OK;
    return error_set(err, STATUS_CONFLICT, "Requirement failed: table already exists");
}

enum status hosting_commit(struct hosting *hosting, struct table_name name, const struct json *commit,
                           struct table **table, struct error *err)
{
    if (commit_find_step(json_get(commit, "requirements"), "type", "assert-create"))
        return commit_creation(hosting, name, commit, table, err);
    struct arena *attempt = ARENA_NEW(hosting->arena, struct arena);
    bool raced;

    arena_defer_release(hosting->arena, attempt);
    for (int swaps = 1;; swaps++) {
        enum status status = try_commit(hosting, attempt, name, commit, table, &raced, err);

        if (!raced || swaps == MAX_SWAPS)
            return status;
        arena_release(attempt);
        TRY(cancel_sleep(NULL, random_below(MIN(swaps * swaps, MAX_SWAP_WAIT_MS)), err));
    }
}

enum status hosting_register(struct hosting *hosting, struct table_name name, const char *metadata_location,
                             bool overwrite, struct table **table, struct error *err)
{
    const struct storage *storage = storage_retain(catalog_storage(hosting->catalog), hosting->arena);
    bool replaced = false;

    if (overwrite)
        TRY(hosting_check_name("table", name.table, err));
    else
        TRY(check_free(hosting, name, err));
    TRY(hosting_check_place(hosting, "metadata-location", metadata_location, err));
    if (table_read(hosting->arena, storage, metadata_location, table, err) != STATUS_OK) {
        if (err->status == STATUS_CORRUPT)
            err->status = STATUS_INVALID;
        return explain_unreadable(hosting, metadata_location, err);
    }
    if ((*table)->format_version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "Sinter cannot read format version %d",
                         (*table)->format_version);
    TRY(hosting_check_places(hosting, NULL, *table, err));
    if (overwrite)
        TRY(hosting_change(hosting, &overwrite_sql,
                           SQL_ARGS(hosting_dotted(hosting, name.namespace), name.table, metadata_location),
                           &replaced, err));
    return replaced ? STATUS_OK : insert(hosting, name, metadata_location, err);
}

enum status hosting_rename(struct hosting *hosting, struct table_name from, struct table_name to,
                           struct error *err)
{
    bool renamed;

    TRY(hosting_check_name("table", to.table, err));
    TRY(hosting_change(hosting, &rename_sql,
                       SQL_ARGS(hosting_dotted(hosting, from.namespace), from.table,
                                hosting_dotted(hosting, to.namespace), to.table),
                       &renamed, err));
    if (renamed)
        return STATUS_OK;
    /* The statement does not say which of its conditions failed. */
    enum status status = catalog_check(hosting->catalog, from, err);

    if (status == STATUS_NOT_FOUND)
        return no_such_table(hosting, from, err);
    TRY(status);
    TRY(hosting_find_namespace(hosting, to.namespace, err));
    return already_exists(hosting, to, err);
}

enum status hosting_drop(struct hosting *hosting, struct table_name name, struct error *err)
{
    bool dropped;

    TRY(hosting_change(hosting, &drop_sql, SQL_ARGS(hosting_dotted(hosting, name.namespace), name.table),
                       &dropped, err));
    return dropped ? STATUS_OK : no_such_table(hosting, name, err);
}

enum status hosting_drop_version(struct hosting *hosting, struct table_name name, const struct table *table,
                                 struct error *err)
{
    const char *dotted = hosting_dotted(hosting, name.namespace);
    bool dropped;

    TRY(hosting_change(hosting, &drop_version_sql, SQL_ARGS(dotted, name.table, table->metadata_location),
                       &dropped, err));
    if (!dropped)
        return error_set(err, STATUS_UNAVAILABLE, "the table changed while it was being dropped; try again");
    return STATUS_OK;
}
