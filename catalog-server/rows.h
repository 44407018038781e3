/* The statements behind hosting.h. Each is atomic, and has the catalog's name as ?1. */
#pragma once

#include "catalog-client/sql/link.h"
#include "catalog-server/hosting.h"

enum {
    MAX_STORED_NAME_BYTES = 255, /* the widths of the schema's columns */
    MAX_STORED_VALUE_BYTES = 1000,
};

/* SQL for "the column names this namespace, or one inside it". */
#define SQL_INSIDE(column, namespace)                                                                        \
    "substr(" column ", 1, length(CAST(" namespace " AS TEXT)) + 1) = CAST(" namespace " AS TEXT) || '.'"
#define SQL_WITHIN(column, namespace) "(" column " = " namespace " OR " SQL_INSIDE(column, namespace) ")"
#define SQL_HAS_TABLES(namespace)                                                                            \
    "EXISTS (SELECT 1 FROM iceberg_tables t WHERE t.catalog_name = ?1 AND " SQL_WITHIN("t.table_namespace",  \
                                                                                       namespace) ")"
#define SQL_NAMESPACE_EXISTS(namespace)                                                                      \
    "(EXISTS (SELECT 1 FROM iceberg_namespace_properties p WHERE p.catalog_name = ?1 AND " SQL_WITHIN(       \
        "p.namespace", namespace) ") OR " SQL_HAS_TABLES(namespace) ")"

/* `args` are ?2 and on. */
enum status hosting_select(struct hosting *hosting, const struct sql_statement *statement,
                           const char *const *args, struct strings *cells, struct error *err) MUST_CHECK;
enum status hosting_change(struct hosting *hosting, const struct sql_statement *statement,
                           const char *const *args, bool *changed, struct error *err) MUST_CHECK;

/* A namespace as it is stored. */
const char *hosting_dotted(struct hosting *hosting, const char *namespace);

/* Whether a new table or level of a namespace can have this name. */
enum status hosting_check_name(const char *kind, const char *name, struct error *err) MUST_CHECK;
