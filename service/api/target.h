/* The catalog, and the table if any, that a request's path names. */
#pragma once

#include "service/api/api.h"
#include "tables/catalogs.h"

struct target {
    struct catalog_report catalog;
    struct table_name name; /* normalised; NULL where the path ends before */
    struct runtime *table;  /* NULL until the table is known */
    request_handler *next;  /* of target_continue() */
};

/* Makes the target the request's state. Waits on no I/O, but takes the registry's lock for a table. */
enum status target_find(struct request *request, struct target **out, struct error *err) MUST_CHECK;

/* The catalog of that name or, for NULL, the only one or else the one named "default". Waits on nothing. */
enum status target_catalog(struct request *request, const char *name, struct catalog_report *catalog,
                           struct error *err) MUST_CHECK;

/* Finds the target, and goes on with `next` on one of its catalog's threads. The body of a POST is
 * parsed before that, so request_json() costs those threads nothing. */
enum status target_continue(struct request *request, request_handler *next, struct error *err) MUST_CHECK;

/* Makes the table known, if its catalog has it. */
enum status target_adopt(struct request *request, struct target *target, struct error *err) MUST_CHECK;

/* Whether a load has failed through the table's own metadata, and not through its catalog or storage. */
static inline bool is_unreadable_metadata(enum status status)
{
    return status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED;
}

/* Passes on a catalog's answer about the table, with the error type for one that does not exist. */
enum status target_checked(struct request *request, enum status status, const struct error *err) MUST_CHECK;
