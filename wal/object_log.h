/* A log in object storage, shared by the object_*.c files. Each frame is one object, which is created under
 * the next number on condition that the number is free. Up to 1,000 frames make a segment. Readers use a
 * local copy of each segment, and each start makes those anew. object_format.h has the format.
 *
 * Only one Sinter writes:
 * - A start takes the next number for a fence, a 16-byte object that is never removed. That is the only
 *   number which the instance before it can try next. So that instance never writes again, however long it
 *   has slept. The start also checks that the service obeys If-None-Match.
 * - The highest object is never removed either. So a start that lists nothing above its fence has found the
 *   true end, and not a number that was used and trimmed meanwhile.
 * - An instance that has been fenced off would lack its successor's rows. So a query or a fresh view first
 *   looks for a fence at the next number, and allows 5 s for the answer.
 *
 * Refused rows do not come back. An upload can time out and still reach S3. Its rows were never acknowledged,
 * so recovery must not replay them. Before it writes or removes anything else, Sinter tries to write a
 * placeholder under the same number. If that works, the upload can no longer arrive. If the upload is already
 * there, Sinter writes a marker after it that tells recovery to skip it. So an outage does not stop the log.
 * Only a crash before that step can keep the rows.
 *
 * A lost object is noticed. Each trim first writes a manifest of the frames that stay, and every object names
 * the newest manifest. So the log must have that manifest, the frames that it lists, and every number above
 * it. object_end.h says how the loss of the very last objects is noticed.
 *
 * States:
 * - Writing: the number `next` is free, unless a fence has taken it.
 * - In doubt: an upload to `next` is under way or has failed, so the object may or may not exist.
 * - Voiding: a failed upload has arrived, and the marker that skips it is not durable yet.
 * - Fenced: another Sinter has the log. This state is final.
 *
 * There is no lock. One thread at a time appends and trims. Any thread may look for a fence, and uses only
 * the atomic members and those that never change. */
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
    uint64_t writer; /* a random number that tells this process's objects from another's */
    _Atomic uint64_t next;
    _Atomic bool in_doubt; /* whether the object `next` exists */
    bool voiding;          /* the object before `next` is a failed upload that has arrived */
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
