/* state.db: what Sinter remembers across restarts. It is an SQLite database in WAL mode, readable by its
 * owner only, and its format version is SQLite's user_version. Any thread may call.
 *
 *   Table            Header            Holds
 *   catalogs         control_rows.h    catalogs added through the API, with their secrets
 *   pauses           control_rows.h    each pause's scope, end and reason
 *   tables           table_rows.h      each table's last evaluation, pending partitions, back-off, times for
 *                                      housekeeping, imports, and the mark of an event not yet followed up
 *   jobs, job_files  job_rows.h        the queue and the history, with each job's intent and files, including
 *                                      those that it is to delete
 *   loose_files      job_rows.h        files that a job has begun to write, and that no snapshot is
 *                                      known to have
 *   heads            metadata_rows.h   what posts to a table need of its metadata
 *   fresh_folders    fresh_rows.h      the folders of fresh views, until when each is kept, and the snapshot
 *                                      that it pins
 *
 * A start reads this file and loads no table. Manifest summaries are not in it, and are kept in memory only.
 * Every write survives `kill -9`. Those that must also survive a loss of power, such as a commit's intent,
 * are synced.
 *
 * A backup leaves out `loose_files` and `fresh_folders`. So a restored copy removes no file that a later
 * backup, or the first server, still uses. */
#pragma once

#include "base/database.h"

/* Creates or migrates the file, which is first copied to PATH.vN for its version N. One of a newer version is
 * refused, and left as it is. */
enum status state_open(const char *path, struct database **state, struct error *err) MUST_CHECK;

/* Fails as state_open() would for the file's version, and says whether that would migrate it. */
enum status state_check_version(struct database *state, const char *path, bool *outdated,
                                struct error *err) MUST_CHECK;

enum durability {
    SURVIVES_KILL, /* a loss of power may undo the write, and then all after it too */
    SURVIVES_POWER_LOSS,
};

/* Every change goes through one of these two. */
enum status state_write(struct database *state, enum durability durability, transaction_body *body,
                        void *context, struct error *err) MUST_CHECK;
enum status state_run(struct database *state, enum durability durability, const char *sql,
                      const struct db_value *args, struct error *err) MUST_CHECK;
