/* The log in a local folder, shared by disk_log.c and disk_recovery.c. Each segment is one file, in the
 * format of disk_format.h.
 *
 * States of the last segment:
 * - Open: `file` is its descriptor, and frames go to offset `size`.
 * - Sealed: it takes no more rows, and still lacks its end frame. A start finds the log in this state or the
 *   next, so each start writes to a new segment.
 * - Ended: its end frame is durable, or the segment has been removed. The next append begins a new one.
 *
 * Invariants, which let recovery tell a crash from a loss:
 * - A header is durable before any frame is written. So a bad header in front of data is damage.
 * - A frame is written only once the one before it is durable. So a bad frame is a torn write only if no good
 *   frame follows it, in its segment or a later one. Recovery cuts a torn write off. Any other bad frame
 *   stops the start.
 * - A segment's end frame is durable before the next segment is made. So if any segment but the last lacks
 *   one, it has been cut between two frames, and that stops the start too.
 * - A write that fails is cut off again. If that fails too, or if a sync fails, nobody knows what the file
 *   holds, and the log takes no more frames.
 *
 * disk_markers.h says how a missing segment is noticed. disk_end.h does so for a missing folder, and for a
 * last segment that has been cut short.
 *
 * The file `reserve` in the folder holds 4 MB of allocated blocks, or an eighth of a smaller disk. On a full
 * disk it gives way to the notes and copies that must be written before a segment can be removed.
 *
 * There is no lock. One thread at a time uses the log, and others read only `folder`, which never changes. */
#pragma once

#include "base/buffer.h"
#include "wal/disk_end.h"

struct disk_log {
    struct log log;
    char *folder;
    uint64_t segment;     /* the highest number that has been used */
    int file;             /* of that segment, or -1 unless it is open */
    bool lacks_end_frame; /* that segment is open or sealed */
    bool next_exists;     /* the next segment could be neither begun nor removed */
    int64_t size;
    uint64_t salt;
    struct buffer frame;
    bool reserve_whole;
    struct disk_end end;
};

enum status disk_log_recover(struct log *log, frame_visitor *visit, void *context,
                             struct error *err) MUST_CHECK;
