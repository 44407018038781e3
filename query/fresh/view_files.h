/* The files of a table's newest fresh view. One thread at a time may call.
 *
 * The rows are in parts. A part is a run of batches, written to a folder of its own, so that the next view
 * can keep it and write little more than the rows that are new. The manifests and the metadata have one more
 * folder. Memory comes from the queries' share.
 *
 * The temporary snapshot has the table's next sequence number, so earlier delete files do not apply to its
 * rows. Its summary has their count in sinter.fresh-rows.
 *
 * Invariants:
 * - A part is kept only while all its batches are unflushed, and the table's location, schema and
 *   partitioning are unchanged.
 * - No file is synced, since none is used again after a restart. */
#pragma once

#include "query/fresh/config.h"
#include "query/fresh/leases.h"

/* A zeroed one has no view and no parts. */
struct view_files {
    struct list parts;
    struct arena arena; /* for the members below */
    struct lease lease; /* of the manifests and the metadata */
    const char *metadata_location;
    int64_t snapshot_id;
};

/* What a view is made from. All of it is borrowed. */
struct view_input {
    const struct fresh_config *config;
    struct leases *leases;
    const char *catalog;
    struct table_name name;
    const struct configured_table *configured; /* with the whole metadata */
    const struct wal_batch *batches;
    size_t count;
};

/* A hash that identifies exactly these batches. */
uint64_t batches_hash(const struct wal_batch *batches, size_t count, uint64_t seed);

/* Replaces the view, and gives its metadata in the arena. After a failure there is no view, but parts may
 * remain. */
enum status view_files_write(struct view_files *files, struct arena *arena, const struct view_input *input,
                             struct bytes *metadata, struct error *err) MUST_CHECK;

/* Keeps every folder for the retention time from now. STATUS_NOT_FOUND if one has expired. */
enum status view_files_renew(struct view_files *files, struct leases *leases, struct error *err) MUST_CHECK;

/* Forgets the files. They stay until their leases end. */
void view_files_clear(struct view_files *files);
