/* A file in the data directory that names the wal.location which may have unflushed rows, so that a change of
 * that setting cannot leave them behind unnoticed. */
#pragma once

#include "base/error.h"

/* STATUS_CONFLICT if the note names another location. `location` is NULL for the log on disk. */
enum status location_note_check(const char *data_dir, const char *location, struct error *err) MUST_CHECK;

/* Before the log takes its first rows. */
enum status location_note_write(const char *data_dir, const char *location, struct error *err) MUST_CHECK;

/* Once the log has no rows, and takes no more. */
void location_note_remove(const char *data_dir);
