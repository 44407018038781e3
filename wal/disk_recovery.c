/* Replaying a log on disk. disk_log.h has the invariants that tell a torn write from damage. */
#include "wal/disk_log.h"

#include "base/files.h"
#include "base/log.h"
#include "wal/disk_format.h"
#include "wal/disk_markers.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct recovery {
    struct disk_log *disk;
    struct arena arena;
    frame_visitor *visit;
    void *context;
    uint64_t segment;
    bool is_last;
    bool has_marker;
    const char *path;
    struct bytes content;
    struct log_place kept_end; /* of the last segment that stays */
};

static enum status damaged(const struct recovery *recovery, size_t offset, struct error *err)
{
    return error_set(err, STATUS_CORRUPT,
                     "%s is damaged at byte %zu, and acknowledged rows may lie there or beyond. Restore the "
                     "file; or, to go on without its rows, move it and its .required file out of the folder",
                     recovery->path, offset);
}

/* Whether the bytes from `end` on can be a torn write: they are at the very end of the log, and no valid
 * frame begins among them. */
static bool is_torn_write(const struct recovery *recovery, uint64_t salt, size_t end)
{
    if (!recovery->is_last)
        return false;
    for (size_t offset = end; offset < recovery->content.size; offset++) {
        if (frame_decode(recovery->content, salt, offset).data)
            return false;
    }
    return true;
}

/* Visits the valid frames, and sets *end to where they end. That is 0 if a crash came while the segment's
 * header was being written. */
static enum status read_frames(struct recovery *recovery, size_t *end, struct error *err)
{
    struct bytes content = recovery->content, frame;
    struct segment_header header = segment_header_decode(content);
    bool may_be_unfinished =
        recovery->is_last && !recovery->has_marker && content.size <= SEGMENT_HEADER_BYTES;
    bool has_end_frame = false;

    *end = 0;
    if (header.version > SEGMENT_FORMAT_VERSION)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s has format version %u, and this Sinter reads up to %d; run a newer Sinter",
                         recovery->path, (unsigned)header.version, SEGMENT_FORMAT_VERSION);
    if (!header.is_valid)
        return may_be_unfinished ? STATUS_OK : damaged(recovery, 0, err);
    /* This comes after the checksum, since a damaged header can show any version. */
    if (header.version < MIN_SEGMENT_FORMAT_VERSION)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s has format version %u, and this Sinter reads versions %d to %d. Flush its rows "
                         "with the Sinter that wrote it; or, to go on without them, move it and its "
                         ".required file out of the folder",
                         recovery->path, (unsigned)header.version, MIN_SEGMENT_FORMAT_VERSION,
                         SEGMENT_FORMAT_VERSION);

    *end = SEGMENT_HEADER_BYTES;
    while ((frame = frame_decode(content, header.salt, *end)).data) {
        struct log_place place = {recovery->segment, (int64_t)(*end + FRAME_HEADER_BYTES)};

        has_end_frame = frame.size == 0;
        if (!has_end_frame)
            TRY_IN(recovery->visit(recovery->context, place, frame, err), "%s, byte %zu", recovery->path,
                   *end);
        *end += FRAME_HEADER_BYTES + frame.size;
    }
    if (!has_end_frame && !recovery->is_last)
        return damaged(recovery, *end, err);
    if (*end < content.size && !is_torn_write(recovery, header.salt, *end))
        return damaged(recovery, *end, err);
    recovery->disk->lacks_end_frame = recovery->is_last && !has_end_frame;
    recovery->disk->size = (int64_t)*end;
    recovery->disk->salt = header.salt;
    return STATUS_OK;
}

/* Cuts off a torn write, and syncs the rest. What a killed process wrote may be only in the page cache, and
 * is about to be served as durable. */
static enum status make_last_durable(const struct recovery *recovery, size_t end, struct error *err)
{
    if (end < recovery->content.size) {
        log_warning("cutting a torn write of %zu bytes off %s", recovery->content.size - end, recovery->path);
        if (truncate(recovery->path, (off_t)end) != 0)
            return error_from_errno(err, "cannot cut %s", recovery->path);
    }
    return files_sync(recovery->path, err);
}

/* A crash or an earlier version may have left the segment without its marker. A full disk must not stop the
 * start, since only a running server can make room. */
static enum status keep_segment(struct recovery *recovery, size_t end, struct error *err)
{
    if (recovery->is_last)
        TRY(make_last_durable(recovery, end, err));
    recovery->kept_end = (struct log_place){recovery->segment, (int64_t)end};
    if (!recovery->has_marker && !marker_create(&recovery->arena, recovery->path))
        log_warning("cannot create %s: %s", marker_path(&recovery->arena, recovery->path), strerror(errno));
    return STATUS_OK;
}

static enum status recover_segment(struct recovery *recovery, struct error *err)
{
    int64_t size;
    size_t end;
    int file;

    TRY(files_open(recovery->path, &file, &size, err));
    void *mapped = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0) : NULL;

    close(file);
    if (mapped == MAP_FAILED)
        return error_from_errno(err, "cannot read %s", recovery->path);
    recovery->content = bytes_of(mapped, (size_t)size);
    enum status status = read_frames(recovery, &end, err);
    if (mapped)
        munmap(mapped, (size_t)size);
    TRY(status);
    if (end > SEGMENT_HEADER_BYTES + FRAME_HEADER_BYTES)
        return keep_segment(recovery, end, err);
    /* The segment has no entries, so it is removed. */
    recovery->disk->lacks_end_frame = false;
    TRY(marker_remove(&recovery->arena, recovery->path, err));
    if (unlink(recovery->path) != 0)
        return error_from_errno(err, "cannot remove %s", recovery->path);
    return files_sync(files_parent(&recovery->arena, recovery->path), err);
}

static int is_segment(const struct dirent *entry)
{
    return segment_name_is(entry->d_name, SEGMENT_SUFFIX);
}

enum status disk_log_recover(struct log *log, frame_visitor *visit, void *context, struct error *err)
{
    struct disk_log *disk = CONTAINER_OF(log, struct disk_log, log);
    struct recovery recovery = {.disk = disk, .visit = visit, .context = context};
    enum status status = STATUS_OK;
    struct dirent **entries = NULL;

    TRY(markers_check(disk->folder, err));
    if (disk->end.path)
        TRY(disk_end_check(disk->end.path, disk->folder, err));
    int count = scandir(disk->folder, &entries, is_segment, alphasort);

    if (count < 0 && errno != ENOENT)
        return error_from_errno(err, "cannot list %s", disk->folder);
    for (int i = 0; i < count; i++) {
        disk->segment = recovery.segment = strtoull(entries[i]->d_name, NULL, 10);
        recovery.path = segment_path(&recovery.arena, disk->folder, recovery.segment);
        recovery.is_last = i == count - 1;
        recovery.has_marker = marker_exists(&recovery.arena, recovery.path);
        if (status == STATUS_OK)
            status = recover_segment(&recovery, err);
        free(entries[i]);
    }
    free(entries);
    if (status == STATUS_OK && recovery.kept_end.segment > 0)
        disk_end_write(&disk->end, recovery.kept_end);
    else if (status == STATUS_OK && disk->end.path)
        disk_end_remove(disk->end.path);
    arena_release(&recovery.arena);
    return status;
}
