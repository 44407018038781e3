/* What is kept of each table that has taken rows, so that it takes more while its catalog is down. A row also
 * goes when that of the same table leaves `tables`. */
#pragma once

#include "catalog-client/catalog.h"
#include "state/state.h"
#include "wal/table_state.h"

struct head_key {
    const char *catalog;
    uint64_t address; /* a row that was saved for another is not found */
    struct table_name name;
};

struct head_row {
    const char *uuid;
    const char *metadata; /* JSON */
    uint64_t digest;      /* never 0 */
    struct table_state state;
};

enum status head_row_save(struct database *state, const struct head_key *key, const struct head_row *row,
                          struct error *err) MUST_CHECK;
enum status head_row_remove(struct database *state, const struct head_key *key, struct error *err) MUST_CHECK;

/* The digest is 0 where there is no row. */
enum status head_row_read(struct database *state, struct arena *arena, const struct head_key *key,
                          struct head_row *row, struct error *err) MUST_CHECK;
enum status head_row_read_digest(struct database *state, const struct head_key *key, uint64_t *digest,
                                 struct error *err) MUST_CHECK;

/* For the next two, `catalogs` are keys without a table's name. */

bool head_key_is_of(const struct head_key *key, const struct head_key *catalogs, size_t count);

/* Removes the rows of all other catalogs. */
enum status head_rows_keep_only(struct database *state, const struct head_key *catalogs, size_t count,
                                struct error *err) MUST_CHECK;
