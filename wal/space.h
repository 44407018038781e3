/* Keeps the log from filling a disk so far that it could not be flushed.
 *
 * Before a frame of rows is written, the file DIR/reserve is extended to what flushing the whole log will
 * write on that disk; see base/reserve.h. If that fails, the rows are refused. On a nearly full disk, a flush
 * has that file cut down while it runs, and takes only the batches that fit. The log on disk has a second
 * reserve for its own notes and copies; see disk_log.h.
 *
 * States:
 * - Normal.
 * - Low: the free space is less than twice the log's size, the reserve reports that it is running low, or
 *   rows have just been refused. The rows that the log has are flushed at once, and later rows wait a second
 *   at most. The cleaner no longer waits for rows whose flush has failed.
 *
 * The disks are measured each second while there are rows, and sooner when the log grows or is trimmed. Space
 * comes back a segment at a time, so a segment is sealed at an eighth of the room that the log has, within 64
 * KB to 64 MB.
 *
 * These functions are for the writer thread, and need the log's lock. They release it while they use the disk
 * or write a warning. */
#pragma once

#include "base/arena.h"

struct wal;

struct wal_space {
    bool is_low;
    bool has_refused;       /* rows, since the last measurement */
    int64_t urgent_through; /* the batches up to this one were in the log when space became low or ran out */
    int64_t segment_bytes;  /* the size at which a segment is sealed */
    int64_t bytes_to_measurement; /* how much the log may grow before the disks are measured again */
    int64_t measured_ms;
    int64_t warned_ms;
};

void space_init(struct wal_space *space);

/* STATUS_OVERLOADED if these rows, for so many tables, are to be refused. */
enum status space_admit(struct wal *wal, int64_t bytes, size_t tables, struct error *err) MUST_CHECK;

/* Rows have been refused for lack of space, by space_admit() or by the disk. */
void space_note_refusal(struct wal *wal);

/* The log has grown by so many bytes, or been trimmed. */
void space_note_write(struct wal *wal, int64_t bytes);
void space_note_trim(struct wal *wal);

/* Measures the disks if it is time to, and resizes the reserve. Returns when to call again. */
int64_t space_watch(struct wal *wal);

/* Frees room for entries that let the log shrink. Room that is borrowed from DIR/reserve is taken back when
 * the arena is released. False if there is not enough. */
bool space_make_room(struct wal *wal, struct arena *arena, int64_t bytes);
