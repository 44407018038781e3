/* The folders of fresh views' files, each with the time until which it is kept. A folder is in one of three
 * states, and only moves forward:
 *
 *   writing   It is recorded before anything is written to it, and is never due.
 *   kept      It is due at its time, which loads can extend.
 *   taken     It is being removed, and nothing can keep it any more. */
#pragma once

#include "catalog-client/catalog.h"
#include "state/state.h"

struct fresh_row {
    const char *folder;
    const char *catalog;
    struct table_name name;
    int64_t until_ms;
    const char *uuid; /* of the table whose snapshot the files rest on; NULL where they rest on none */
    int64_t snapshot_id;
};

/* It is not due until fresh_row_keep() or a restart has ended its writing. */
enum status fresh_row_add(struct database *state, const struct fresh_row *row, struct error *err) MUST_CHECK;

/* STATUS_NOT_FOUND if it has been taken for removal. */
enum status fresh_row_keep(struct database *state, const char *folder, int64_t until_ms,
                           struct error *err) MUST_CHECK;

/* Records those of the folders that have no row, as kept. */
enum status fresh_rows_adopt(struct database *state, const struct fresh_row *rows, size_t count,
                             struct error *err) MUST_CHECK;

/* For the start: whatever was being written is abandoned. Gives the kept folders that rest on a snapshot, the
 * first due first. */
enum status fresh_rows_recover(struct database *state, struct arena *arena, struct fresh_row **rows,
                               size_t *count, struct error *err) MUST_CHECK;

/* When the next is due, or NEVER. */
enum status fresh_rows_next(struct database *state, int64_t *due_ms, struct error *err) MUST_CHECK;

/* Takes some that are due. Any that is not removed by `retry_ms` is due again. */
enum status fresh_rows_take(struct database *state, struct arena *arena, int64_t now_ms, int64_t retry_ms,
                            struct fresh_row **rows, size_t *count, struct error *err) MUST_CHECK;
enum status fresh_row_remove(struct database *state, const char *folder, struct error *err) MUST_CHECK;
enum status fresh_rows_forget_all(struct database *state, struct error *err) MUST_CHECK; /* for a copy */
