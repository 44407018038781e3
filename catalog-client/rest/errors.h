/* What a REST catalog's refusals mean. `type` is the member of that name in Iceberg's error reply, or NULL
 * where the reply is not Iceberg's. */
#pragma once

#include "base/error.h"

/* The protocol's own code, beside HTTP's 401, for credentials that have expired. */
#define HTTP_AUTHENTICATION_TIMEOUT 419

/* Whether the catalog did not accept the request's credentials. A 403 accepts them, and denies the request.
 */
static inline bool rest_is_unauthenticated(int code)
{
    return code == 401 || code == HTTP_AUTHENTICATION_TIMEOUT;
}

enum rest_missing {
    MISSING_TABLE,
    MISSING_METADATA_FILE, /* the table exists */
    MISSING_OTHER,         /* which says nothing about the table */
};

/* What a 404 for a table's URL is about. Only the catalog's own error shows that the table is gone. */
enum rest_missing rest_what_is_missing(const char *type);

/* The status of a commit that was answered with no success. It is STATUS_OUTCOME_UNKNOWN unless the code says
 * that the request was not applied. */
enum status rest_commit_status(int code, const char *type);
