/* Where a REST catalog that is Nessie needs special care. Nessie shows one snapshot of one of its own
 * branches, and no history; see table_is_in_nessie(), which a job's recovery also goes by. */
#pragma once

#include "catalog-client/rest/client.h"

/* Why it is not safe to commit to this table, or NULL. */
const char *nessie_commit_refusal(const struct rest_config *config, const struct table *table);

/* Changes a CommitTableRequest, if the table is Nessie's. */
void nessie_adapt_commit(const struct table *base, struct json *request);

/* Whether the table may have snapshots and branches that Nessie does not show. */
bool nessie_hides_history(const struct rest_config *config, const struct table *table);
