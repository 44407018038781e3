/* A log in object storage, shared by object_log.c and object_recovery.c. Each frame is one object, created
 * under the next number on condition that it is free. Segments are runs of frames, and have local copies for
 * readers, which are made anew at each start.
 *
 * Invariants:
 * - A start takes the next number for a fence, and no fence is ever removed. The instance before it can only
 *   want that very number, so it never writes again, however long it has slept.
 * - The highest object is never removed. So a start that lists nothing above its fence has the true end.
 * - A frame whose write failed may have landed. Before anything else is written or removed, either its number
 *   is filled, or the next object voids it.
 * - Nothing is removed before a manifest has been written that leaves it out, and every object names the
 *   newest manifest. So the log must have that manifest, the frames that it lists, and every number above it.
 */
#pragma once

#include "wal/object_end.h"
#include "wal/object_format.h"

/* Consecutive frames of one segment. */
struct segment_run {
    uint64_t segment;
    struct object_run frames;
};

struct object_log {
    struct log log;
    struct arena arena;
    struct storage storage;
    struct object_site site;
    struct end_writer *end; /* NULL until the log is recovered */
    const char *copies_folder;
    uint64_t writer;
    _Atomic uint64_t next;
    _Atomic bool in_doubt; /* whether the object `next` exists */
    bool voiding;          /* the object before it is a write that failed and has landed */
    _Atomic bool fenced;

    uint64_t manifest;        /* the newest, or 0 */
    struct segment_run *runs; /* in order */
    size_t run_count;
    bool open;          /* the last segment takes frames */
    int64_t open_bytes; /* in its copy */

    uint64_t *obsolete; /* objects that the next manifest will leave out, to be removed after it */
    size_t obsolete_count;
};

/* object_segments.c */

const char *object_log_copy_path(const struct log *log, struct arena *arena, uint64_t segment);

/* Whether the frame belongs to the segment that is open. */
bool object_log_continues_segment(const struct object_log *self, const struct log_object *frame);

/* Writes a frame to its segment's local copy, and says where. Until object_log_add_frame() the frame does not
 * count, and the next one would be written over it. */
enum status object_log_copy_frame(struct object_log *self, const struct log_object *frame,
                                  struct log_place *place, struct error *err) MUST_CHECK;

/* Enters a frame that is durable in the list of segments. */
void object_log_add_frame(struct object_log *self, const struct log_object *frame);

void object_log_add_obsolete(struct object_log *self, uint64_t number);

/* Takes a segment off the list, and makes its frames obsolete. */
void object_log_drop_segment(struct object_log *self, uint64_t segment);

/* object_requests.c */

/* Sets STATUS_OUTCOME_UNKNOWN, with the message that another Sinter has the log. */
enum status object_log_fail_fenced(const struct object_log *self, struct error *err);

/* Creates the object `next`. STATUS_CONFLICT if an earlier upload of this process has arrived there. */
enum status object_log_create_next(struct object_log *self, struct arena *arena, struct bytes content,
                                   struct error *err) MUST_CHECK;

/* Makes sure that recovery will not replay the upload that failed last, and seals the open segment. */
enum status object_log_resolve_doubt(struct object_log *self, struct arena *arena,
                                     struct error *err) MUST_CHECK;

/* Writes a new manifest, which lists every segment but `left_out`. That may be 0 for none. */
enum status object_log_write_manifest(struct object_log *self, struct arena *arena, uint64_t left_out,
                                      struct error *err) MUST_CHECK;

/* May be called only right after a manifest has been written. */
enum status object_log_remove_obsolete(struct object_log *self, struct arena *arena,
                                       struct error *err) MUST_CHECK;

/* object_recovery.c */

enum status object_log_recover(struct log *log, frame_visitor *visit, void *context,
                               struct error *err) MUST_CHECK;
