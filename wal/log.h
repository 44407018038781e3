/* An append-only log of checksummed frames, in numbered segments. It knows nothing of rows. There are two
 * backends: disk_log.h and object_log.h. One thread appends and trims, and any may read. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "storage/storage.h"

struct log_place {
    uint64_t segment;
    int64_t offset; /* in the segment */
};

/* `place` is that of the frame's first byte. The frame lasts until the visitor returns. */
typedef enum status frame_visitor(void *context, struct log_place place, struct bytes frame,
                                  struct error *err);

struct log;

struct log_backend {
    /* Visits every frame in order, and cuts off a last one that is torn. Any other damage is STATUS_CORRUPT,
     * and so is a segment that is missing. A segment with no frame is removed. */
    enum status (*recover)(struct log *log, frame_visitor *visit, void *context, struct error *err);

    /* Returns once the frame is durable. STATUS_OVERLOADED means a lack of space. After that or
     * STATUS_UNAVAILABLE the log is as it was, with one exception: in object storage, a crash before the next
     * append may keep the frame. After STATUS_OUTCOME_UNKNOWN nothing more may be appended. */
    enum status (*append)(struct log *log, const struct bytes *parts, size_t count, struct log_place *place,
                          struct error *err);

    /* The next frame begins a new segment. */
    void (*seal)(struct log *log);

    /* A local file that holds the segment, for this process or another to read. */
    const char *(*path)(const struct log *log, struct arena *arena, uint64_t segment);

    /* Removes a sealed segment. */
    enum status (*trim)(struct log *log, uint64_t segment, struct error *err);

    void (*close)(struct log *log);

    /* Frees enough reserved space for entries of so many bytes, so that a log on a full disk can write what
     * lets it shrink. False if the reserve is too small. NULL in a backend that has no reserve. */
    bool (*spend_reserve)(struct log *log, int64_t bytes);

    /* STATUS_CONFLICT if another process had taken the log over when the call began. Any thread may call.
     * NULL in a backend that a lock keeps to one process. */
    enum status (*confirm)(struct log *log, struct error *err);

    /* The appends so far have been answered, and no other is waiting. May be NULL. */
    void (*idle)(struct log *log);

    /* Refills the reserve, before rows can take its space. STATUS_OVERLOADED if the disk has no room. NULL in
     * a backend that has no reserve. */
    enum status (*keep_reserve)(struct log *log, struct error *err);
};

/* The first member of a backend's own struct. */
struct log {
    const struct log_backend *backend;
};

/* A log in a local folder, which is made when the first frame comes. `end_path` may be NULL; see disk_end.h.
 */
struct log *disk_log_new(const char *folder, const char *end_path) NEVER_NULL;

/* Where a log in object storage is kept. */
struct object_site {
    const struct storage *storage;
    const char *folder;   /* with a slash at its end */
    const char *end_path; /* a local file that notes how far the log has come; it need not last */
};

/* The texts are in the arena, and the storage is borrowed. */
struct object_site object_site_of(struct arena *arena, const struct storage *storage, const char *location,
                                  const char *data_dir);

/* A log in a remote folder, with copies of its segments in an empty local one. Recovering it ends the appends
 * of whichever process had it before. */
struct log *object_log_new(const struct storage *storage, const char *location, const char *data_dir,
                           const char *copies_folder) NEVER_NULL;

/* STATUS_CORRUPT, with their names, if objects are missing. It changes nothing, and may run beside a server.
 */
enum status object_log_check(const struct object_site *site, struct error *err) MUST_CHECK;

/* Reads part of a segment from its path(). */
enum status log_read(const char *path, int64_t offset, void *data, size_t size, struct error *err) MUST_CHECK;
