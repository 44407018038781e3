/* Where a table's snapshots reach outside its location, so that no other table's housekeeping deletes those
 * files. A scan of the current snapshot tells most of it for free. The rest, such as an append that passed
 * the gate or another branch, is read only when a job is about to delete. */
#pragma once

#include "formats/iceberg/table.h"

/* A snapshot has been examined if it is head_id, is in other_heads, or is an ancestor of one of them. Any
 * text may be NULL. */
struct imports {
    const char *folders;     /* see outside_folders_text() */
    int64_t head_id;         /* or NO_SNAPSHOT */
    const char *other_heads; /* ids, each followed by a space */
    bool complete;           /* every snapshot of the table's last known version has been examined */
};

#define NO_IMPORTS ((struct imports){.head_id = NO_SNAPSHOT})

/* Takes in a version of the table, and reads no file. `scanned` has the outside folders of its current
 * snapshot, and is NULL where that was not scanned. New text goes in the arena. */
void imports_update(struct arena *arena, struct imports *imports, const struct table *table,
                    const char *scanned);

/* Examines the remaining snapshots of that version. A damaged or missing manifest is passed over, since no
 * reader gets to its files either. */
enum status imports_complete(struct arena *arena, struct imports *imports, const struct table *table,
                             struct error *err) MUST_CHECK;

/* For a table whose location was `location` when its snapshots were examined, and is another now. */
void imports_note_move(struct arena *arena, struct imports *imports, const struct table *table,
                       const char *location);
