/* Which segments a log on disk must have. Segments are trimmed in any order, so their numbers cannot tell.
 *
 * Beside each segment N.wal lies its marker, the empty file N.required. The marker is made only once the
 * segment is durable, and is durably gone before the segment is removed. So no crash leaves a marker without
 * its segment. Making one takes no sync, and removing one takes no free space. */
#pragma once

#include "base/arena.h"

#define SEGMENT_SUFFIX ".wal"

enum {
    SEGMENT_NAME_DIGITS = 16
};

/* Whether a file's name is a segment's number and that suffix. */
bool segment_name_is(const char *name, const char *suffix);

const char *segment_path(struct arena *arena, const char *folder, uint64_t segment) NEVER_NULL;

/* These take the path of the segment. */
const char *marker_path(struct arena *arena, const char *segment) NEVER_NULL;
bool marker_exists(struct arena *arena, const char *segment);
bool marker_create(struct arena *arena, const char *segment) MUST_CHECK; /* false with errno set */
enum status marker_remove(struct arena *arena, const char *segment, struct error *err) MUST_CHECK;

/* STATUS_CORRUPT, with their names, if segments are missing. It changes nothing, and may run beside a server.
 */
enum status markers_check(const char *folder, struct error *err) MUST_CHECK;
