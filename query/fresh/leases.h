/* Keeps each folder of a fresh view for the retention time after its last use, and then removes it, even
 * across a restart. Until then, expiry keeps the snapshot that the folder's files refer to. Orphan removal
 * skips these folders.
 *
 * States of a folder, as its row in state.db has them:
 *     writing    from lease_begin(). A restart abandons it, and it is then removed.
 *     leased     from lease_end_writing(), until a time that each load of the view extends.
 *     removing   its time has come. It cannot be renewed, and a removal that fails is tried again within five
 *                minutes.
 *
 * Invariants:
 * - A folder has its row before its first file, and loses the row only after its files, or when Sinter can no
 *   longer find the folder's catalog.
 * - A lease runs up to a tenth of the retention longer than it must, so that few loads write to state.db.
 *
 * If state.db is lost, folders remain that have no row. They are found when a later folder of the same table
 * is removed, and go once they are a day old.
 *
 * The thread `leases` finds the folders that are due, and the pool `lease-removal` removes them.
 *
 * Locks: one mutex guards the next due time, the queued removals and the set of tables that have been
 * searched. It is never held across I/O. Any thread may call, but only one at a time for one lease. */
#pragma once

#include "tables/registry.h"

struct leases;

struct lease {
    const char *folder;
    int64_t until_ms; /* as state.db has it */
    const char *uuid; /* with `snapshot_id`, what it pins; or NULL */
    int64_t snapshot_id;
};

/* Pins the snapshots of the stored leases again, so it must be called before any job begins. */
enum status leases_open(struct database *state, struct registry *registry, int64_t retention_ms,
                        struct leases **out, struct error *err) MUST_CHECK;
void leases_set_retention(struct leases *leases, int64_t retention_ms);
void leases_close(struct leases *leases);

/* Names and records a new folder inside the table's location. The name is in the arena. lease_end_writing()
 * must follow. If the folder's files will refer to the table's current snapshot, the caller sets `pins`, and
 * keeps that snapshot pinned itself until then. */
enum status lease_begin(struct leases *leases, struct arena *arena, const char *catalog,
                        struct table_name name, const struct table *table, bool pins, struct lease *lease,
                        struct error *err) MUST_CHECK;

/* Starts the lease if `written` is STATUS_OK. Otherwise has the folder removed, and returns `written`. */
enum status lease_end_writing(struct leases *leases, struct lease *lease, enum status written,
                              struct error *err) MUST_CHECK;

/* Keeps the folder for the retention time from now. STATUS_NOT_FOUND if its removal has begun. */
enum status lease_renew(struct leases *leases, struct lease *lease, struct error *err) MUST_CHECK;
