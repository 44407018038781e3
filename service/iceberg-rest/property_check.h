/* Refuses the requests that would give a table a bad property. Only the values that a request sets are
 * checked, so a commit that sets no property costs nothing here, however large the table's name mapping is.
 */
#pragma once

#include "service/iceberg-rest/call.h"

/* STATUS_INVALID, naming the key and the cause, where a creation, a commit or a transaction sets a bad value
 * that the table does not have already. Whatever else is wrong with a request is left to its handler. */
enum status property_check_request(struct call *call, struct error *err) MUST_CHECK;
