/* Disk space that is set aside, so that rows which have been acknowledged can be flushed on a full disk.
 *
 * The reserve is a file of allocated blocks, which neither another program nor the scratch files of
 * compactions and queries can take. There is one on the data directory's disk, and one on the scratch
 * folder's if that is another. It grows before rows are accepted, to what flushing the log will write on that
 * disk: 1.5 MB, plus twice the unflushed rows up to 64 MB, plus the rows themselves if their tables are on
 * that disk too. It is given up only for that, and for SQLite's writes.
 *
 * A disk's reserve is in one of three states:
 * - Covered: the file is as large as the accepted rows need.
 * - Short: the disk was full when the file last had to grow. New rows are refused until it can.
 * - Lent: a flush has turned all but 512 KiB of it into free space. That rest is for recording the flush in
 *   SQLite. The file grows again when the last loan ends.
 *
 * Any thread may call. One mutex guards both files and is held while they grow or shrink, so a call may wait
 * on the disk. Until reserve_open() nothing is set aside or refused. */
#pragma once

#include "base/arena.h"

/* The rows that wait for a flush. */
struct unflushed {
    int64_t bytes;
    int64_t tables;
};

/* Takes over the files of the last run. On a full disk it gives up enough of them for a start. The scratch
 * folder need not exist, but its parent must. */
void reserve_open(const char *data_dir, const char *scratch_dir);
void reserve_close(void);

/* Sets aside what these rows need, which include some that are not accepted yet. STATUS_OVERLOADED if a disk
 * has no room for that. It makes no system call while the reserve is large enough. */
enum status reserve_admit(struct unflushed rows, struct error *err) MUST_CHECK;

/* Sets aside as much as it can of what the accepted rows need, and gives back what they have not needed for a
 * while. Returns when to call again if the rows stay the same. */
int64_t reserve_keep(struct unflushed rows);

/* Whether a disk has so little room left that the log should be flushed early. Before it says so, it gives
 * back all that is not needed, and has the cache emptied. */
bool reserve_is_running_low(void);

/* Whether less is set aside than is needed. It makes no system call. */
bool reserve_is_short(void);

/* Where a disk is nearly full, makes its reserve free space until the arena is released. Returns how many
 * bytes of rows one flush has scratch space for. */
int64_t reserve_borrow(struct arena *arena);

/* How much scratch space other work may take, and still leave the log room to go on accepting rows. */
int64_t reserve_spare_scratch_bytes(void);

/* STATUS_UNAVAILABLE if a rewrite would take the room that the log needs to go on accepting rows. It has so
 * many bytes in scratch at a time, and so many of outputs in all. */
enum status reserve_check_rewrite(int64_t scratch_bytes, int64_t output_bytes, struct error *err) MUST_CHECK;

/* A write to this file has found its disk full. Gives up a little of the reserve there, or returns false. */
bool reserve_spend_on(int file);

/* A table has a file in this folder. A flush leaves its rows on such a disk, and so needs more room there.
 * The size is 0 unless it is a file of metadata, which a flush may write another version of. */
void reserve_note_table_file(const char *folder, int64_t metadata_bytes);

/* Names the function that removes cached files when space is low; NULL removes it. It must not call here. */
void reserve_set_evictor(void (*evict_cache)(void *context), void *context);
