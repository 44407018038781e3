/* A client's commit that comes a second time, because the reply to the first was lost. */
#pragma once

#include "formats/iceberg/table.h"

/* Whether this very commit has been applied to the table. Only a commit that adds a snapshot can be
 * recognised. */
bool commit_is_applied(const struct json *commit, const struct table *table);
