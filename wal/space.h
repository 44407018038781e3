/* Keeps the log from filling a disk so far that it could not be flushed. Rows are written only once the room
 * for their flush is set aside; see base/reserve.h. Well before that fails, the space counts as low: every
 * stream is flushed, and the cleaner waits for nothing.
 *
 * These need the log's lock. Those that take a log which is not const are for the writer thread, and release
 * the lock while they use the disk. */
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

/* Frees room for entries that let the log shrink. Some of it is taken back when the arena is released. False
 * if there is not as much. */
bool space_make_room(struct wal *wal, struct arena *arena, int64_t bytes);
