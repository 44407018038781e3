/* A commit is requirements plus updates, in the JSON of the REST catalog's CommitTableRequest. That one form
 * is stored as a job's intent, sent to a catalog, or applied to metadata here. */
#pragma once

#include "formats/iceberg/table.h"

/* A commit that asserts the table's identity, and nothing else yet. */
struct json *commit_begin(struct arena *arena, const struct table *table);

/* Adds the snapshot and moves the main branch to it, provided that the branch is still where `table` has it.
 * The statistics that are still true go along. */
void commit_advance_main(struct json *commit, const struct table *table, const struct json *snapshot);

/* Asserts that every ref of `table` is still where it is there. */
void commit_assert_refs(struct json *commit, const struct table *table);

/* Asserts that nothing at all has changed. This requirement is Sinter's own, and only for commit_apply(). */
void commit_assert_version(struct json *commit, const struct table *table);

void commit_remove_ref(struct json *commit, const char *name);

/* Adds the snapshot and a ref to it, provided that no ref has that name. `ref` has its type and retention. */
void commit_add_ref(struct json *commit, const char *name, const struct json *ref,
                    const struct json *snapshot);

/* Takes `parent-snapshot-id` from a snapshot. This update is Sinter's own, and only for commit_apply(). */
void commit_unlink_parent(struct json *commit, int64_t snapshot_id);

/* Removes the snapshots whose flag is set, and their statistics, except that each branch keeps its newest.
 * With `singly` each snapshot gets an update of its own, as Java's clients send them. */
void commit_remove_snapshots(struct json *commit, const struct table *table, const bool *removed,
                             bool singly);

void commit_set_property(struct json *commit, const char *key, const char *value);

/* The first of a commit's requirements or updates whose `key` is `kind`, or NULL. */
const struct json *commit_find_step(const struct json *steps, const char *key, const char *kind);

/* The value that the commit gives a property, or NULL. */
const char *commit_property(const struct json *commit, const char *key);

/* The snapshot that the commit adds, or NULL. */
struct json *commit_snapshot(const struct json *commit);

/* The next version of the metadata, with all that the commit does not change kept as it is.
 * STATUS_CONFLICT where a requirement does not hold. */
enum status commit_apply(struct arena *arena, const struct table *base, const struct json *commit,
                         int64_t now_ms, struct json **metadata, struct error *err) MUST_CHECK;

/* The same for a commit that a client has sent, which is trusted less. `base` is NULL for a table that does
 * not exist yet. *metadata is NULL where the commit changes nothing. */
enum status commit_apply_request(struct arena *arena, const struct table *base, const struct json *commit,
                                 int64_t now_ms, struct json **metadata, struct error *err) MUST_CHECK;

/* Writes metadata as the file that follows `base`'s, in the folder and with the codec that `base` names. */
enum status metadata_write(struct arena *arena, const struct table *base, const struct json *metadata,
                           const struct file_recorder *recorder, const char **uri,
                           struct error *err) MUST_CHECK;
