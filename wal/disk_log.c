/* A segment is a file: a header, then frames. All numbers are little-endian.
 *
 *     header   "SINTRWAL", the format version (4 bytes), zeros (4), a random salt (8), their checksum (8)
 *     frame    the payload's size (4), that size's checksum (4), the payload's checksum (8), the payload
 *
 * A frame's checksums are seeded with the salt and its offset, so that neither a stale block nor a user's
 * bytes can pass for a frame. A frame is written only once the one before it is durable. So a bad frame is a
 * torn write only if no good one follows it, in its segment or a later one.
 *
 * An empty frame ends a segment, and is durable before the next segment is made. So one that has been cut
 * between two frames is known by its lack. Version 1 has no such frame. Version 3 has new kinds of
 * entries. A segment that is missing altogether is known by its marker; see disk_markers.h. For a last
 * segment that has been cut, and a folder that is missing, see disk_end.h. */
#include "wal/log.h"

#include "base/buffer.h"
#include "base/fault.h"
#include "base/files.h"
#include "base/log.h"
#include "base/map.h"
#include "base/random.h"
#include "wal/disk_end.h"
#include "wal/disk_markers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC "SINTRWAL"
#define MAX_RESERVE_BYTES (4 * MIB)

/* What entries take beyond their own size: a new segment's first block, its marker, and the folder's growth.
 */
#define RESERVE_SLACK_BYTES (32 * KIB)

enum {
    FORMAT_VERSION = 3,
    MAGIC_BYTES = 8,
    SALT_AT = 16,
    HEADER_CHECKSUM_AT = 24,
    HEADER_BYTES = 32,
    FRAME_HEADER_BYTES = 16,
};

struct disk_log {
    struct log log;
    char *folder;
    uint64_t segment;     /* the highest number that has been used */
    int file;             /* of that segment, or -1 if it is sealed */
    bool lacks_end_frame; /* that segment exists, and has no empty frame yet */
    bool next_exists;     /* the next segment could be neither begun nor removed */
    int64_t size;
    uint64_t salt;
    struct buffer frame;
    bool reserve_whole;
    char *end_path; /* or NULL */
    int end_file;
    bool end_failing; /* the note could not be written, and that has been logged */
};

static struct disk_log *disk_of(struct log *log)
{
    return CONTAINER_OF(log, struct disk_log, log);
}

static const char *disk_path(const struct log *log, struct arena *arena, uint64_t segment)
{
    return segment_path(arena, ((const struct disk_log *)log)->folder, segment);
}

static uint64_t checksum(struct bytes bytes, uint64_t salt, size_t offset)
{
    return hash_bytes(bytes, salt + offset);
}

/* The payload of the frame at that offset; absent unless it is whole and sound. */
static struct bytes frame_at(struct bytes content, uint64_t salt, size_t offset)
{
    const uint8_t *header = content.data + offset;

    if (content.size - offset < FRAME_HEADER_BYTES ||
        bytes_read_le(header + 4, 4) != (uint32_t)checksum(bytes_of(header, 4), salt, offset))
        return bytes_of(NULL, 0);
    struct bytes payload = bytes_of(header + FRAME_HEADER_BYTES, bytes_read_le(header, 4));
    bool valid = payload.size <= content.size - offset - FRAME_HEADER_BYTES &&
                 bytes_read_le(header + 8, 8) == checksum(payload, salt, offset);

    return valid ? payload : bytes_of(NULL, 0);
}

/* The log works without the note, which a full disk may have no room for. */
static void note_end(struct disk_log *disk, struct log_place end)
{
    bool failed = disk->end_path && !disk_end_write(disk->end_path, &disk->end_file, end);

    if (failed && !disk->end_failing)
        log_warning("cannot write to %s: %s", disk->end_path, strerror(errno));
    disk->end_failing = failed;
}

struct recovery {
    struct disk_log *disk;
    struct arena arena;
    frame_visitor *visit;
    void *context;
    uint64_t segment;
    bool last;
    bool marked;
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

/* Visits the sound frames, and sets *end to where they end; to 0 for a segment that was never finished being
 * made. */
static enum status read_frames(struct recovery *recovery, size_t *end, struct error *err)
{
    struct bytes content = recovery->content, frame;
    bool may_be_unfinished = recovery->last && !recovery->marked && content.size <= HEADER_BYTES;

    *end = 0;
    if (content.data && content.size >= SALT_AT && memcmp(content.data, MAGIC, MAGIC_BYTES) == 0 &&
        bytes_read_le(content.data + MAGIC_BYTES, 4) > FORMAT_VERSION)
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s has format version %u, and this Sinter reads up to %d; run a newer Sinter",
                         recovery->path, (unsigned)bytes_read_le(content.data + MAGIC_BYTES, 4),
                         FORMAT_VERSION);
    if (!content.data || content.size < HEADER_BYTES ||
        bytes_read_le(content.data + HEADER_CHECKSUM_AT, 8) !=
            hash_bytes(bytes_of(content.data, HEADER_CHECKSUM_AT), 0))
        return may_be_unfinished ? STATUS_OK : damaged(recovery, 0, err);

    uint64_t salt = bytes_read_le(content.data + SALT_AT, 8);
    bool ended = false;

    for (*end = HEADER_BYTES; (frame = frame_at(content, salt, *end)).data;
         *end += FRAME_HEADER_BYTES + frame.size) {
        struct log_place place = {recovery->segment, (int64_t)(*end + FRAME_HEADER_BYTES)};

        if (!(ended = frame.size == 0))
            TRY_IN(recovery->visit(recovery->context, place, frame, err), "%s, byte %zu", recovery->path,
                   *end);
    }
    if (!ended && !recovery->last && bytes_read_le(content.data + MAGIC_BYTES, 4) > 1)
        return damaged(recovery, *end, err);
    for (size_t offset = *end; offset < content.size; offset++) {
        if (!recovery->last || frame_at(content, salt, offset).data)
            return damaged(recovery, *end, err);
    }
    recovery->disk->lacks_end_frame = recovery->last && !ended;
    recovery->disk->size = (int64_t)*end;
    recovery->disk->salt = salt;
    return STATUS_OK;
}

/* What a killed process wrote may be only in the page cache, and is about to be served as durable. */
static enum status make_last_durable(const struct recovery *recovery, size_t end, struct error *err)
{
    if (end < recovery->content.size) {
        log_warning("cutting a torn write of %zu bytes off %s", recovery->content.size - end, recovery->path);
        if (truncate(recovery->path, (off_t)end) != 0)
            return error_from_errno(err, "cannot cut %s", recovery->path);
    }
    return files_sync(recovery->path, err);
}

/* A crash or an earlier version has left the segment without its marker. A full disk must not stop the start,
 * since only a running server can make room. */
static enum status keep_segment(struct recovery *recovery, size_t end, struct error *err)
{
    if (recovery->last)
        TRY(make_last_durable(recovery, end, err));
    recovery->kept_end = (struct log_place){recovery->segment, (int64_t)end};
    if (!recovery->marked && !marker_create(&recovery->arena, recovery->path))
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
    if (end > HEADER_BYTES + FRAME_HEADER_BYTES)
        return keep_segment(recovery, end, err);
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

static enum status disk_recover(struct log *log, frame_visitor *visit, void *context, struct error *err)
{
    struct disk_log *disk = disk_of(log);
    struct recovery recovery = {.disk = disk, .visit = visit, .context = context};
    enum status status = STATUS_OK;
    struct dirent **entries = NULL;

    TRY(markers_check(disk->folder, err));
    if (disk->end_path)
        TRY(disk_end_check(disk->end_path, disk->folder, err));
    int count = scandir(disk->folder, &entries, is_segment, alphasort);

    if (count < 0 && errno != ENOENT)
        return error_from_errno(err, "cannot list %s", disk->folder);
    for (int i = 0; i < count; i++) {
        disk->segment = recovery.segment = strtoull(entries[i]->d_name, NULL, 10);
        recovery.path = disk_path(log, &recovery.arena, recovery.segment);
        recovery.last = i == count - 1;
        recovery.marked = marker_exists(&recovery.arena, recovery.path);
        if (status == STATUS_OK)
            status = recover_segment(&recovery, err);
        free(entries[i]);
    }
    free(entries);
    if (status == STATUS_OK && recovery.kept_end.segment > 0)
        note_end(disk, recovery.kept_end);
    else if (status == STATUS_OK && disk->end_path)
        disk_end_remove(disk->end_path);
    arena_release(&recovery.arena);
    return status;
}

static enum status write_failure(const struct disk_log *disk, struct error *err)
{
    bool full = files_is_full(errno) || errno == EFBIG;

    error_from_errno(err, "cannot write to %s", disk->folder);
    return err->status = full ? STATUS_OVERLOADED : STATUS_UNAVAILABLE;
}

/* The file stays even when it is spent, since it also tells the log's own folder from a copy. */
static int open_reserve(const struct disk_log *disk)
{
    struct arena arena = {0};
    int file =
        open(arena_printf(&arena, "%s/" RESERVE_NAME, disk->folder), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    arena_release(&arena);
    return file;
}

/* Only a full disk is a failure. The folder may not exist yet, and some file systems cannot allocate. */
static enum status disk_keep_reserve(struct log *log, struct error *err)
{
    struct disk_log *disk = disk_of(log);
    int file = disk->reserve_whole ? -1 : open_reserve(disk);

    if (file < 0)
        return STATUS_OK;
    int64_t wanted = MIN(files_space(disk->folder).total_bytes / 8, MAX_RESERVE_BYTES);
    int64_t size = files_allocated_bytes(file);

    disk->reserve_whole = size >= wanted || files_allocate(file, size, wanted) || !files_is_full(errno);
    enum status status = disk->reserve_whole ? STATUS_OK : write_failure(disk, err);

    close(file);
    return status;
}

static bool disk_spend_reserve(struct log *log, int64_t bytes)
{
    struct disk_log *disk = disk_of(log);
    int file = open_reserve(disk);

    if (file < 0)
        return false;
    int64_t size = files_allocated_bytes(file);
    bool freed = size > bytes && ftruncate(file, MAX(size - bytes - RESERVE_SLACK_BYTES, 0)) == 0;

    close(file);
    disk->reserve_whole = false;
    return freed;
}

static enum status write_header(const struct disk_log *disk, struct arena *arena, int file, const char *path,
                                struct bytes header, struct error *err)
{
    if (!files_write_at(file, 0, header) || fsync(file) != 0)
        return write_failure(disk, err);
    TRY(files_sync(disk->folder, err));
    return marker_create(arena, path) ? STATUS_OK : write_failure(disk, err);
}

/* The header is durable before any frame is written, so a bad header in front of data is damage. */
static enum status begin_segment(struct disk_log *disk, struct arena *arena, struct error *err)
{
    const char *path = disk_path(&disk->log, arena, disk->segment + 1);
    struct buffer *header = buffer_in(arena);
    bool is_first = disk->segment == 0;

    disk->salt = (uint64_t)random_below(INT64_MAX);
    buffer_add_text(header, MAGIC);
    buffer_add_le(header, FORMAT_VERSION, SALT_AT - MAGIC_BYTES);
    buffer_add_le(header, disk->salt, 8);
    buffer_add_le(header, hash_bytes(buffer_bytes(header), 0), 8);
    if (files_make_folder(disk->folder, err) != STATUS_OK)
        return err->status = files_is_full(errno) ? STATUS_OVERLOADED : err->status;
    if (disk->next_exists && unlink(path) != 0 && errno != ENOENT)
        return write_failure(disk, err);
    disk->next_exists = false;

    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return write_failure(disk, err);
    if (write_header(disk, arena, file, path, buffer_bytes(header), err) != STATUS_OK) {
        close(file);
        disk->next_exists = unlink(path) != 0;
        return err->status;
    }
    disk->segment++;
    disk->file = file;
    disk->lacks_end_frame = true;
    disk->size = HEADER_BYTES;
    if (is_first)
        disk_keep_reserve(&disk->log, &(struct error){0});
    note_end(disk, (struct log_place){disk->segment, disk->size});
    return STATUS_OK;
}

static void build_frame(struct disk_log *disk, const struct bytes *parts, size_t count)
{
    struct buffer *frame = &disk->frame;

    buffer_resize(frame, FRAME_HEADER_BYTES);
    for (size_t i = 0; i < count; i++)
        buffer_add(frame, parts[i].data, parts[i].size);

    uint32_t size = (uint32_t)(frame->size - FRAME_HEADER_BYTES);
    uint32_t size_checksum = (uint32_t)checksum(bytes_of(&size, sizeof size), disk->salt, (size_t)disk->size);
    uint64_t payload_checksum =
        checksum(bytes_of(frame->data + FRAME_HEADER_BYTES, size), disk->salt, (size_t)disk->size);

    memcpy(frame->data, &size, sizeof size);
    memcpy(frame->data + 4, &size_checksum, sizeof size_checksum);
    memcpy(frame->data + 8, &payload_checksum, sizeof payload_checksum);
}

static enum status write_frame(struct disk_log *disk, struct error *err)
{
    if (fault_point("wal.write", err) != STATUS_OK) {
        errno = ENOSPC;
        return write_failure(disk, err);
    }
    if (!files_write_at(disk->file, disk->size, buffer_bytes(&disk->frame))) {
        write_failure(disk, err);
        return ftruncate(disk->file, disk->size) == 0 && fdatasync(disk->file) == 0
                   ? err->status
                   : (err->status = STATUS_OUTCOME_UNKNOWN);
    }
    /* After a failure the kernel may have dropped the pages, and a second call would report success. */
    if (fault_point("wal.sync", err) != STATUS_OK || (fdatasync(disk->file) != 0 && write_failure(disk, err)))
        return err->status = STATUS_OUTCOME_UNKNOWN;
    return STATUS_OK;
}

static void disk_seal(struct log *log)
{
    struct disk_log *disk = disk_of(log);

    if (disk->file >= 0)
        close(disk->file);
    disk->file = -1;
}

static enum status end_segment(struct disk_log *disk, struct arena *arena, struct error *err)
{
    if (!disk->lacks_end_frame)
        return STATUS_OK;
    disk->file = open(disk_path(&disk->log, arena, disk->segment), O_WRONLY | O_CLOEXEC);
    if (disk->file < 0)
        return write_failure(disk, err);
    build_frame(disk, NULL, 0);
    enum status status = write_frame(disk, err);

    disk->lacks_end_frame = status != STATUS_OK;
    disk_seal(&disk->log);
    return status;
}

static enum status disk_append(struct log *log, const struct bytes *parts, size_t count,
                               struct log_place *place, struct error *err)
{
    struct disk_log *disk = disk_of(log);
    struct arena arena = {0};
    enum status status = STATUS_OK;

    if (disk->file < 0 && (status = end_segment(disk, &arena, err)) == STATUS_OK)
        status = begin_segment(disk, &arena, err);
    arena_release(&arena);
    TRY(status);
    build_frame(disk, parts, count);
    status = write_frame(disk, err);
    *place = (struct log_place){disk->segment, disk->size + FRAME_HEADER_BYTES};
    disk->size += status == STATUS_OK ? (int64_t)disk->frame.size : 0;
    if (disk->frame.capacity > 4 * MIB)
        buffer_free(&disk->frame);
    return status;
}

static void disk_idle(struct log *log)
{
    struct disk_log *disk = disk_of(log);

    if (disk->file >= 0)
        note_end(disk, (struct log_place){disk->segment, disk->size});
}

static enum status disk_trim(struct log *log, uint64_t segment, struct error *err)
{
    struct disk_log *disk = disk_of(log);
    struct arena arena = {0};
    const char *path = disk_path(log, &arena, segment);
    enum status status = fault_point("wal.trim", err);

    if (status == STATUS_OK)
        status = marker_remove(&arena, path, err);
    if (status == STATUS_OK && unlink(path) != 0 && errno != ENOENT)
        status = error_from_errno(err, "cannot remove %s", path);
    /* Were it to come back after a power cut, it would lack its end. */
    if (status == STATUS_OK && disk->lacks_end_frame && segment == disk->segment &&
        (status = files_sync(disk->folder, err)) == STATUS_OK)
        disk->lacks_end_frame = false;
    /* A failure is left for the next rows to meet. */
    if (status == STATUS_OK)
        disk_keep_reserve(log, &(struct error){0});
    arena_release(&arena);
    return status;
}

static void disk_close(struct log *log)
{
    disk_seal(log);
    buffer_free(&disk_of(log)->frame);
    if (disk_of(log)->end_file >= 0)
        close(disk_of(log)->end_file);
    free(disk_of(log)->end_path);
    free(disk_of(log)->folder);
    free(log);
}

struct log *disk_log_new(const char *folder, const char *end_path)
{
    static const struct log_backend backend = {disk_recover, disk_append,      disk_seal,          disk_path,
                                               disk_trim,    disk_close,       disk_spend_reserve, NULL,
                                               disk_idle,    disk_keep_reserve};
    struct disk_log *disk = memory_zeroed(sizeof *disk);

    *disk = (struct disk_log){.log = {&backend},
                              .folder = memory_strdup(folder),
                              .file = -1,
                              .end_path = end_path ? memory_strdup(end_path) : NULL,
                              .end_file = -1};
    return &disk->log;
}

enum status log_read(const char *path, int64_t offset, void *data, size_t size, struct error *err)
{
    int64_t file_size;
    int file;

    TRY(files_open(path, &file, &file_size, err));
    enum status status = files_read_at(file, offset, data, size, err);
    close(file);
    return status == STATUS_OK ? status : error_wrap(err, "%s", path);
}
