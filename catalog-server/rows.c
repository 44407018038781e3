#include "catalog-server/rows.h"

#include "base/text.h"
#include "catalog-client/sql/sql.h"

static enum status bind(const struct sql_rows *rows, const char *const *args, const char **bound,
                        struct error *err)
{
    *bound++ = rows->catalog_name;
    for (; *args; args++) {
        if (!utf8_is_valid(bytes_of_text(*args)))
            return error_set(err, STATUS_INVALID, "a name or value is not UTF-8");
        *bound++ = *args;
    }
    return STATUS_OK;
}

enum status hosting_select(struct hosting *hosting, const struct sql_statement *statement,
                           const char *const *args, struct strings *cells, struct error *err)
{
    const struct sql_rows *rows = sql_rows_of(hosting->catalog);
    const char *bound[SQL_MAX_ARGUMENTS + 1] = {0};

    *cells = (struct strings){0};
    TRY(bind(rows, args, bound, err));
    if (rows->link->driver->select(rows->link, statement, bound, hosting->arena, cells, err) != STATUS_OK)
        return error_recast(err, STATUS_UNAVAILABLE, "catalog %s", rows->catalog_name);
    return STATUS_OK;
}

enum status hosting_change(struct hosting *hosting, const struct sql_statement *statement,
                           const char *const *args, bool *changed, struct error *err)
{
    const struct sql_rows *rows = sql_rows_of(hosting->catalog);
    const char *bound[SQL_MAX_ARGUMENTS + 1] = {0};

    TRY(bind(rows, args, bound, err));
    enum status status = rows->link->driver->change(rows->link, statement, bound, changed, err);

    if (status != STATUS_OK)
        return error_recast(err, status == STATUS_OUTCOME_UNKNOWN ? status : STATUS_UNAVAILABLE, "catalog %s",
                            rows->catalog_name);
    return STATUS_OK;
}

const char *hosting_dotted(struct hosting *hosting, const char *namespace)
{
    return text_replace(hosting->arena, namespace, NAMESPACE_SEPARATOR, '.');
}

/* A URL cannot name "." or "..". */
enum status hosting_check_name(const char *kind, const char *name, struct error *err)
{
    bool usable =
        *name && strlen(name) <= MAX_STORED_NAME_BYTES && !text_equal(name, ".") && !text_equal(name, "..");

    for (const char *at = name; *at; at++)
        usable &= (unsigned char)*at >= ' ';
    if (!usable)
        return error_set(err, STATUS_INVALID,
                         "the name of a %s has 1 to %d bytes and no control character, and is not . or ..",
                         kind, MAX_STORED_NAME_BYTES);
    return STATUS_OK;
}
