/* What a table's name in a query stands for at this instant. */
#pragma once

#include "query/channel.h"
#include "query/queries.h"

/* `written` has a dotted namespace, which may begin with the catalog's name. The batches are pinned while the
 * arena lasts. Adds the table to the request's stats. */
enum status resolve_table(const struct queries_config *config, struct arena *arena,
                          struct query_request *request, struct table_name written, struct query_table *table,
                          struct error *err) MUST_CHECK;
