#include "catalog-client/sql/rows.h"

#include "base/text.h"

#define IS_TABLE " AND (iceberg_type = 'TABLE' OR iceberg_type IS NULL)"
#define FOR_TABLES(head, tail, columns)                                                                      \
    {                                                                                                        \
        head tail, head IS_TABLE tail, columns, false                                                        \
    }
#define NAMED " WHERE catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3"
#define LOCATE "SELECT metadata_location FROM iceberg_tables" NAMED
#define LISTED                                                                                               \
    "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE catalog_name = ?1 AND " \
    "metadata_location IS NOT NULL"
#define LIMITED " LIMIT CAST(?4 AS INTEGER)"

static const struct sql_statement locate_sql = {LOCATE, LOCATE IS_TABLE, .columns = 1, .is_lookup = true};
static const struct sql_statement swap_sql =
    FOR_TABLES("UPDATE iceberg_tables SET metadata_location = ?5, previous_metadata_location = ?4" NAMED
               " AND metadata_location = ?4",
               " RETURNING 1", 1);
static const struct sql_statement list_all_sql =
    FOR_TABLES(LISTED " AND (table_namespace, table_name) > (?2, ?3)", " ORDER BY 1, 2" LIMITED, 3);
static const struct sql_statement list_one_sql =
    FOR_TABLES(LISTED " AND table_namespace = ?2 AND table_name > ?3", " ORDER BY 2" LIMITED, 3);
static const struct sql_statement namespaces_sql = SQL_FOR_ALL(
    "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = ?1 UNION SELECT namespace FROM "
    "iceberg_namespace_properties WHERE catalog_name = ?1 AND namespace IS NOT NULL",
    1);
static const struct sql_statement other_names_sql = SQL_FOR_ALL(
    "SELECT DISTINCT catalog_name FROM iceberg_tables WHERE NOT EXISTS (SELECT 1 FROM iceberg_tables "
    "WHERE catalog_name = ?1) AND NOT EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE "
    "catalog_name = ?1) ORDER BY 1 LIMIT 10",
    1);

/* A damaged catalog is not a damaged table, so failures are STATUS_UNAVAILABLE. */
static enum status query(const struct sql_rows *rows, const struct sql_statement *statement,
                         const char *const *args, struct arena *arena, struct strings *cells,
                         struct error *err)
{
    /* No row has such a name, and PostgreSQL would take it for an error. */
    for (const char *const *arg = args; *arg; arg++) {
        if (!utf8_is_valid(bytes_of_text(*arg)))
            return STATUS_OK;
    }
    if (rows->link->driver->select(rows->link, statement, args, arena, cells, err) != STATUS_OK)
        return error_recast(err, STATUS_UNAVAILABLE, "catalog %s", rows->catalog_name);
    return STATUS_OK;
}

static const char *dotted(struct arena *arena, const char *namespace)
{
    return text_replace(arena, namespace, NAMESPACE_SEPARATOR, '.');
}

enum status sql_rows_locate(const struct sql_rows *rows, struct arena *arena, struct table_name name,
                            const char **location, struct error *err)
{
    struct strings found = {0};

    TRY(query(rows, &locate_sql, SQL_ARGS(rows->catalog_name, dotted(arena, name.namespace), name.table),
              arena, &found, err));
    if (found.count == 0 || !found.items[0]) {
        error_set(err, STATUS_NOT_FOUND, "catalog %s has no table %s", rows->catalog_name,
                  table_name_text(arena, name));
        return STATUS_NOT_FOUND;
    }
    *location = found.items[0];
    return STATUS_OK;
}

enum status sql_rows_swap(const struct sql_rows *rows, struct table_name name, const char *from,
                          const char *to, struct error *err)
{
    struct arena arena = {0};
    bool swapped = false;
    enum status status = rows->link->driver->change(
        rows->link, &swap_sql,
        SQL_ARGS(rows->catalog_name, dotted(&arena, name.namespace), name.table, from, to), &swapped, err);

    arena_release(&arena);
    if (status != STATUS_OK)
        return error_recast(err, status == STATUS_OUTCOME_UNKNOWN ? status : STATUS_UNAVAILABLE, "catalog %s",
                            rows->catalog_name);
    return swapped ? STATUS_OK : error_set(err, STATUS_CONFLICT, "another writer committed first");
}

enum status sql_rows_namespaces(const struct sql_rows *rows, struct arena *arena, struct strings *namespaces,
                                struct error *err)
{
    return query(rows, &namespaces_sql, SQL_ARGS(rows->catalog_name), arena, namespaces, err);
}

/* Rows are stored under the name that their writers give the catalog. If Sinter is configured with another,
 * the catalog would look empty, so that is an error. */
static enum status check_name(const struct sql_rows *rows, struct arena *arena, struct error *err)
{
    struct buffer *names = buffer_in(arena);
    struct strings others = {0};

    TRY(query(rows, &other_names_sql, SQL_ARGS(rows->catalog_name), arena, &others, err));
    if (others.count == 0)
        return STATUS_OK;
    for (size_t i = 0; i < others.count; i++)
        buffer_printf(names, "%s%s", i > 0 ? ", " : "", others.items[i]);
    return error_set(
        err, STATUS_INVALID,
        "the database has nothing under the catalog name %s, only under %s; give the catalog the "
        "name that its writers use",
        rows->catalog_name, buffer_text(names));
}

enum status sql_rows_tables(const struct sql_rows *rows, struct arena *arena, const char *namespace,
                            const struct table_name *after, size_t limit, struct catalog_page *page,
                            struct error *err)
{
    struct table_name start = after ? *after : (struct table_name){"", ""};
    struct strings cells = {0};

    TRY(query(rows, namespace ? &list_one_sql : &list_all_sql,
              SQL_ARGS(rows->catalog_name, dotted(arena, namespace ? namespace : start.namespace),
                       start.table, arena_printf(arena, "%zu", limit)),
              arena, &cells, err));
    for (size_t i = 0; i < cells.count; i += 3) {
        *ARENA_PUSH(arena, page->entries, page->count) = (struct catalog_entry){
            {text_replace(arena, cells.items[i], '.', NAMESPACE_SEPARATOR), cells.items[i + 1]},
            catalog_version_of(cells.items[i + 2]),
        };
    }
    bool catalog_is_empty = page->count == 0 && !namespace && !after;

    return catalog_is_empty ? check_name(rows, arena, err) : STATUS_OK;
}
