/* DIR/state.db.log-end notes where a log on disk ends. It lies outside the log's folder, so it can show what
 * no file inside can: that the folder is gone or is an older copy, or that its last segment has been cut
 * short.
 *
 * No append waits for the note. It may be behind the log, or missing, but it is never ahead. */
#pragma once

#include "wal/log.h"

/* A log's folder has this file from its first segment on, and a backup of it does not. */
#define RESERVE_NAME "reserve"

/* The note's path. Its name begins as those of state.db's files do, so that a restore which moves them away
 * takes it along. */
const char *disk_end_path(struct arena *arena, const char *data_dir) NEVER_NULL;

/* STATUS_CORRUPT, with what is missing, if the log ends before the noted place. It changes nothing. */
enum status disk_end_check(const char *path, const char *folder, struct error *err) MUST_CHECK;

struct disk_end {
    char *path;   /* NULL where no note is kept */
    int file;     /* -1 until the note has been written and synced once */
    bool failing; /* the last write failed, and that has been logged */
};

/* Notes that the log is durable up to that place. Only the first write is synced. A failure is merely logged,
 * since the log works without the note and a full disk may have no room for it. */
void disk_end_write(struct disk_end *end, struct log_place place);

/* Once the log has no rows to lose. */
void disk_end_remove(const char *path);
