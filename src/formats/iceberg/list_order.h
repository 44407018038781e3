/* The spec gives an order to the two logs, and to no other list of a table's metadata. Lakekeeper's differs
 * from one reply to the next. So the lists are sorted, in place, when the metadata is read, and all other
 * code can rely on their order. */
#pragma once

#include "formats/iceberg/table.h"

/* Sorts the schemas, partition specs, sort orders and identifier fields by their ids. */
void metadata_sort_by_ids(const struct json *metadata);

/* Sorts a table's parsed snapshots, and their JSON, in the order of their commits. Format version 1 has no
 * sequence numbers: there a snapshot follows its listed ancestors, and otherwise the times decide. */
void table_sort_snapshots(struct arena *arena, struct table *table);
