/* The rows of an SQL catalog: the schema that PyIceberg's SqlCatalog and Java's JdbcCatalog share. It works
 * with or without the column iceberg_type; rows that the column marks as views are ignored. Any thread may
 * call. */
#pragma once

#include "catalog-client/catalog.h"
#include "catalog-client/sql/link.h"

struct sql_rows {
    char *catalog_name;
    struct sql_link *link;
};

enum status sql_rows_locate(const struct sql_rows *rows, struct arena *arena, struct table_name name,
                            const char **location, struct error *err) MUST_CHECK;

/* STATUS_CONFLICT unless the table's metadata location was `from`. */
enum status sql_rows_swap(const struct sql_rows *rows, struct table_name name, const char *from,
                          const char *to, struct error *err) MUST_CHECK;

/* The namespaces that rows name, dotted and in no order. */
enum status sql_rows_namespaces(const struct sql_rows *rows, struct arena *arena, struct strings *namespaces,
                                struct error *err) MUST_CHECK;
enum status sql_rows_tables(const struct sql_rows *rows, struct arena *arena, const char *namespace,
                            const struct table_name *after, size_t limit, struct catalog_page *page,
                            struct error *err) MUST_CHECK;
