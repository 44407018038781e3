/* Finds what a table's name in a query stands for at this instant: one snapshot, and the batches of the log
 * that it lacks.
 *
 * The batches are pinned first, and the catalog is asked afterwards. A batch that was trimmed from the log
 * before the pin is therefore in the snapshot. The table's marks, which come from the same version of the
 * metadata as the snapshot, tell which of the pinned batches are in it too. So each row is seen exactly once.
 */
#pragma once

#include "query/channel.h"
#include "query/queries.h"

/* `written` has a dotted namespace, which may begin with the catalog's name. The batches are pinned while the
 * arena lasts. Adds the table to the request's stats. */
enum status resolve_table(const struct queries_config *config, struct arena *arena,
                          struct query_request *request, struct table_name written, struct query_table *table,
                          struct error *err) MUST_CHECK;
