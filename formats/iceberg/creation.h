/* New tables. */
#pragma once

#include "base/json.h"

/* Turns the REST protocol's CreateTableRequest into the commit that makes the table at `location`. Columns
 * and partition fields are numbered anew, as every catalog does. */
enum status creation_commit(struct arena *arena, const struct json *request, const char *location,
                            struct json **commit, struct error *err) MUST_CHECK;
