/* A namespace has no row of its own. As in Java and PyIceberg, a marker among its properties lets an empty
 * one exist. */
#include "catalog-server/rows.h"

#include "base/text.h"

#define MARKER "exists"
#define PROPERTIES "iceberg_namespace_properties"
#define OWN " WHERE catalog_name = ?1 AND namespace = ?2"
#define INSERT "INSERT INTO " PROPERTIES " (catalog_name, namespace, property_key, property_value) "

static const struct sql_statement find_sql = SQL_FOR_ALL("SELECT 1 WHERE " SQL_NAMESPACE_EXISTS("?2"), 1);
static const struct sql_statement create_sql = SQL_FOR_ALL(
    INSERT "SELECT CAST(?1 AS TEXT), CAST(?2 AS TEXT), '" MARKER
           "', 'true' WHERE NOT " SQL_NAMESPACE_EXISTS("?2") " ON CONFLICT DO NOTHING RETURNING 1",
    1);
static const struct sql_statement drop_sql =
    SQL_FOR_ALL("DELETE FROM " PROPERTIES OWN " AND NOT " SQL_HAS_TABLES(
                    "?2") " AND NOT EXISTS (SELECT 1 FROM " PROPERTIES
                          " p WHERE p.catalog_name = ?1 AND " SQL_INSIDE("p.namespace", "?2") ") RETURNING 1",
                1);
static const struct sql_statement read_sql = SQL_FOR_ALL(
    "SELECT property_key, property_value FROM " PROPERTIES OWN " AND property_key <> '" MARKER "'", 2);
static const struct sql_statement set_sql = SQL_FOR_ALL(
    INSERT "VALUES (?1, ?2, ?3, ?4) ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE "
           "SET property_value = excluded.property_value RETURNING 1",
    1);
static const struct sql_statement remove_sql = SQL_FOR_ALL(
    "DELETE FROM " PROPERTIES OWN " AND property_key = ?3 AND property_key <> '" MARKER "' RETURNING 1", 1);

enum status hosting_find_namespace(struct hosting *hosting, const char *namespace, struct error *err)
{
    const char *dotted = hosting_dotted(hosting, namespace);
    struct strings found;

    TRY(hosting_select(hosting, &find_sql, SQL_ARGS(dotted), &found, err));
    if (found.count > 0)
        return STATUS_OK;
    return error_set_cause(err, STATUS_NOT_FOUND, CAUSE_NO_NAMESPACE, "Namespace does not exist: %s", dotted);
}

static enum status check_properties(const struct json *properties, struct error *err)
{
    if (properties && json_kind(properties) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "a namespace's properties must be an object");
    for (struct json_member member = {0}; json_next(properties, &member);) {
        const char *value = json_text(member.value);

        if (text_equal(member.key, MARKER))
            return error_set(err, STATUS_INVALID, "an SQL catalog keeps the property " MARKER " for itself");
        if (!value || strlen(value) > MAX_STORED_VALUE_BYTES || strlen(member.key) > MAX_STORED_NAME_BYTES)
            return error_set(err, STATUS_INVALID,
                             "property %.80s needs a key of at most %d bytes and a string of at most %d",
                             member.key, MAX_STORED_NAME_BYTES, MAX_STORED_VALUE_BYTES);
    }
    return STATUS_OK;
}

static enum status set_properties(struct hosting *hosting, const char *dotted, const struct json *properties,
                                  struct error *err)
{
    bool changed;

    for (struct json_member member = {0}; json_next(properties, &member);)
        TRY(hosting_change(hosting, &set_sql, SQL_ARGS(dotted, member.key, json_text(member.value)), &changed,
                           err));
    return STATUS_OK;
}

enum status hosting_create_namespace(struct hosting *hosting, const char *namespace,
                                     const struct json *properties, struct error *err)
{
    const char *dotted = hosting_dotted(hosting, namespace);
    bool created;

    TRY(hosting_check_name("namespace", dotted, err));
    TRY(check_properties(properties, err));
    TRY(hosting_change(hosting, &create_sql, SQL_ARGS(dotted), &created, err));
    if (!created)
        return error_set_cause(err, STATUS_CONFLICT, CAUSE_EXISTS, "Namespace already exists: %s", dotted);
    if (set_properties(hosting, dotted, properties, err) != STATUS_OK)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "the namespace may lack some of its properties");
    return STATUS_OK;
}

enum status hosting_drop_namespace(struct hosting *hosting, const char *namespace, struct error *err)
{
    const char *dotted = hosting_dotted(hosting, namespace);
    bool dropped;

    TRY(hosting_change(hosting, &drop_sql, SQL_ARGS(dotted), &dropped, err));
    if (dropped)
        return STATUS_OK;
    TRY(hosting_find_namespace(hosting, namespace, err));
    return error_set_cause(err, STATUS_CONFLICT, CAUSE_NOT_EMPTY,
                           "Namespace %s is not empty; drop its tables, views and namespaces first", dotted);
}

enum status hosting_read_properties(struct hosting *hosting, const char *namespace, struct json *properties,
                                    struct error *err)
{
    struct strings cells;

    TRY(hosting_find_namespace(hosting, namespace, err));
    TRY(hosting_select(hosting, &read_sql, SQL_ARGS(hosting_dotted(hosting, namespace)), &cells, err));
    for (size_t i = 0; i < cells.count; i += 2) {
        if (cells.items[i + 1])
            json_put_text(properties, cells.items[i], cells.items[i + 1]);
    }
    return STATUS_OK;
}

enum status hosting_change_properties(struct hosting *hosting, const char *namespace,
                                      const struct json *updates, const struct json *removals,
                                      struct error *err)
{
    const char *dotted = hosting_dotted(hosting, namespace);
    bool changed;

    TRY(check_properties(updates, err));
    /* Other programs write no marker for a namespace that has properties. Removing its last one would drop
     * it. */
    if (json_length(removals) > 0)
        TRY(hosting_change(hosting, &set_sql, SQL_ARGS(dotted, MARKER, "true"), &changed, err));
    for (size_t i = 0; i < json_length(removals); i++)
        TRY(hosting_change(hosting, &remove_sql, SQL_ARGS(dotted, json_text(json_at(removals, i))), &changed,
                           err));
    return set_properties(hosting, dotted, updates, err);
}
