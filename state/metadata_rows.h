/* What is kept of each table that has been posted to, so that it takes more rows while its catalog is down:
 * its schemas, specs, sort orders, `sinter.*` and `write.*` properties, and the root of its history. A row is
 * rewritten only when one of those changes. It is removed when the table's row leaves `tables`. */
#pragma once

#include "catalog-client/catalog.h"
#include "state/state.h"
#include "wal/table_state.h"

struct metadata_key {
    const char *catalog;
    uint64_t address; /* of the catalog; a row that was saved for another address is not found */
    struct table_name name;
};

struct metadata_row {
    const char *uuid;
    const char *metadata; /* JSON */
    uint64_t digest;      /* never 0 */
    struct table_state state;
};

enum status metadata_row_save(struct database *state, const struct metadata_key *key,
                              const struct metadata_row *row, struct error *err) MUST_CHECK;
enum status metadata_row_remove(struct database *state, const struct metadata_key *key,
                                struct error *err) MUST_CHECK;

/* The digest is 0 where there is no row. */
enum status metadata_row_read(struct database *state, struct arena *arena, const struct metadata_key *key,
                              struct metadata_row *row, struct error *err) MUST_CHECK;
enum status metadata_row_read_digest(struct database *state, const struct metadata_key *key, uint64_t *digest,
                                     struct error *err) MUST_CHECK;

/* For the next two, `catalogs` are keys without a table's name. */

bool metadata_key_is_of(const struct metadata_key *key, const struct metadata_key *catalogs, size_t count);

/* Removes the rows of all other catalogs. */
enum status metadata_rows_keep_only(struct database *state, const struct metadata_key *catalogs, size_t count,
                                    struct error *err) MUST_CHECK;
