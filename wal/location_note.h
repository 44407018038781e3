/* The file DIR/wal-location names the wal.location that may have unflushed rows. A start refuses another
 * location while it exists, so that a change of that setting cannot leave rows behind unnoticed. After a
 * crash the file is always there, and so rows are assumed. */
#pragma once

#include "base/error.h"

/* STATUS_CONFLICT if the note names another location. `location` is NULL for the log on disk. */
enum status location_note_check(const char *data_dir, const char *location, struct error *err) MUST_CHECK;

/* Before the log takes its first rows. */
enum status location_note_write(const char *data_dir, const char *location, struct error *err) MUST_CHECK;

/* Once the log has no rows, and takes no more. */
void location_note_remove(const char *data_dir);
