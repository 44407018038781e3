/* The files of a table's newest fresh view. Its rows are in parts, each of a run of batches and in a folder
 * of its own, so that the next view writes little more than the rows that are new. One thread at a time. */
#pragma once

#include "query/fresh/config.h"
#include "query/fresh/leases.h"

/* Zeroed, it has none. */
struct view_files {
    struct list parts;
    struct arena arena; /* for the members below */
    struct lease lease; /* of the manifests and the metadata */
    const char *metadata_location;
    int64_t snapshot_id;
};

struct view_input {
    const struct fresh_config *config;
    struct leases *leases;
    const char *catalog;
    struct table_name name;
    const struct configured_table *configured; /* with the whole metadata */
    const struct wal_batch *batches;
    size_t count;
};

/* Stands for exactly these batches. */
uint64_t batches_hash(const struct wal_batch *batches, size_t count, uint64_t seed);

/* Replaces the view, and gives its metadata in the arena. After a failure there is no view, but parts may
 * remain. */
enum status view_files_write(struct view_files *files, struct arena *arena, const struct view_input *input,
                             struct bytes *metadata, struct error *err) MUST_CHECK;

/* Keeps every folder for the retention time from now. STATUS_NOT_FOUND if one has expired. */
enum status view_files_renew(struct view_files *files, struct leases *leases, struct error *err) MUST_CHECK;

/* Forgets the files. They stay until their leases end. */
void view_files_clear(struct view_files *files);
