/* The part of a head that a post needs, in state.db: no snapshot, no credentials, and no property but
 * Sinter's and the writers'. So a table's row is rewritten when the table is altered or replaced, and not at
 * each commit. These functions wait on state.db. */
#pragma once

#include "ingest/cached_metadata.h"
#include "state/metadata_rows.h"

struct metadata_key stored_metadata_key(const struct catalog_view *catalog, struct table_name name);

/* Makes the table's row agree with the head, which the catalog has confirmed at `checked_ms`. With no head,
 * or one that takes no rows, the row is removed. A row that is missing is made only with `create`.
 * *agrees is false if it is left missing. */
enum status stored_metadata_update(struct database *state, const struct metadata_key *key,
                                   const struct cached_metadata *metadata, int64_t checked_ms, bool create,
                                   bool *agrees, struct error *err) MUST_CHECK;

/* STATUS_NOT_FOUND where there is no row. The head serves only to check rows: its table lists no snapshot and
 * reaches no file, and of its lineage only the state is set. */
enum status stored_metadata_read(struct database *state, struct arena *arena,
                                 const struct catalog_view *catalog, struct table_name name,
                                 struct cached_metadata *metadata, struct error *err) MUST_CHECK;
