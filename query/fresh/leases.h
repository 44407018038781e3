/* The folders of fresh views: each is kept for the retention time after its last use, and then removed by a
 * thread of its own, after a restart too. Until then expiry keeps the snapshot that its files rest on. Any
 * thread may call, but only one at a time for one lease. */
#pragma once

#include "tables/registry.h"

struct leases;

struct lease {
    const char *folder;
    int64_t until_ms; /* as state.db has it */
    const char *uuid; /* with `snapshot_id`, what it pins; or NULL */
    int64_t snapshot_id;
};

/* No job may have begun. */
enum status leases_open(struct database *state, struct registry *registry, int64_t retention_ms,
                        struct leases **out, struct error *err) MUST_CHECK;
void leases_set_retention(struct leases *leases, int64_t retention_ms);
void leases_close(struct leases *leases);

/* Names a new folder, in the arena, inside the table's location. With `pins` its files rest on the table's
 * current snapshot, which the caller keeps pinned until the lease_end_writing() that must follow. */
enum status lease_begin(struct leases *leases, struct arena *arena, const char *catalog,
                        struct table_name name, const struct table *table, bool pins, struct lease *lease,
                        struct error *err) MUST_CHECK;

/* Starts the lease if the writing went well, and else has the folder removed. Passes a failure on. */
enum status lease_end_writing(struct leases *leases, struct lease *lease, enum status written,
                              struct error *err) MUST_CHECK;

/* STATUS_NOT_FOUND if it is too late. */
enum status lease_renew(struct leases *leases, struct lease *lease, struct error *err) MUST_CHECK;
