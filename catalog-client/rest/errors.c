#include "catalog-client/rest/errors.h"

#include "base/text.h"

/* The protocol does not list the types, and each server names its own after its exception classes. So these
 * are words to look for in a type. Gravitino answers 404 for an unknown catalog, and Polaris for whatever its
 * storage cannot find. */
static const char *const other_things[] = {"Warehouse", "Catalog", "Bucket",
                                           "Host",      "Storage", "S3Exception"};

enum rest_missing rest_what_is_missing(const char *type)
{
    /* A gateway that has lost its route answers 404 too. */
    if (!type)
        return MISSING_OTHER;
    for (size_t i = 0; i < COUNT_OF(other_things); i++) {
        if (strcasestr(type, other_things[i]))
            return MISSING_OTHER;
    }
    /* The names that Iceberg and AWS's SDK give to a missing file. */
    if (text_equal(type, "NotFoundException") || text_equal(type, "NoSuchKeyException"))
        return MISSING_METADATA_FILE;
    return MISSING_TABLE;
}

enum status rest_commit_status(int code, const char *type)
{
    /* Polaris sends this with a 400. */
    if (text_equal(type, "CommitStateUnknownException"))
        return STATUS_OUTCOME_UNKNOWN;
    switch (code) {
    case 409:
        return STATUS_CONFLICT;
    case 400:
    case 405:
    case 406:
    case 413:
    case 422:
        return STATUS_INVALID;
    case 401:
    case 403:
    case 404:
    case HTTP_AUTHENTICATION_TIMEOUT:
    case 429:
        return STATUS_UNAVAILABLE;
    default:
        return STATUS_OUTCOME_UNKNOWN;
    }
}
