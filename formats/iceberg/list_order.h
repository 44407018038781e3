/* The order of the lists in a table's metadata.
 *
 * The spec orders the snapshot log and the metadata log, but not the snapshots, schemas or partition specs.
 * Lakekeeper's order differs from one reply to the next. So these lists are sorted when the metadata is
 * parsed, and all other code can rely on their order. A list that is sorted already costs one pass.
 *
 * The table's JSON is not sorted. A commit to an SQL catalog copies that JSON, and so writes the lists back
 * in the order that they had. */
#pragma once

#include "formats/iceberg/table.h"

/* The list itself if its objects are sorted by that member, and otherwise a sorted copy. NULL stays NULL. */
const struct json *list_sorted_by(struct arena *arena, const struct json *list, const char *id_key);

/* Sorts the schemas, partition specs, sort orders and identifier fields by their ids, in place, so that
 * versions can be compared and hashed. */
void metadata_sort_by_ids(const struct json *metadata);

/* Sorts a table's parsed snapshots in the order of their commits. Format version 1 has no sequence numbers:
 * there a snapshot follows its listed ancestors, and otherwise the times decide. */
void table_sort_snapshots(struct arena *arena, struct table *table);
