/* Appending to a log on disk, trimming it, and keeping its reserve. */
#include "wal/disk_log.h"

#include "base/fault.h"
#include "base/files.h"
#include "base/random.h"
#include "wal/disk_format.h"
#include "wal/disk_markers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_RESERVE_BYTES (4 * MIB)
#define RESERVE_DISK_DIVISOR 8

/* Entries take more than their own size: a new segment's first block, its marker, and the folder's growth. */
#define RESERVE_SLACK_BYTES (32 * KIB)

/* A larger frame buffer is freed after its use. */
#define MAX_KEPT_BUFFER_BYTES (4 * MIB)

static struct disk_log *disk_of(struct log *log)
{
    return CONTAINER_OF(log, struct disk_log, log);
}

static const char *disk_path(const struct log *log, struct arena *arena, uint64_t segment)
{
    return segment_path(arena, ((const struct disk_log *)log)->folder, segment);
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

/* Only a full disk counts as a failure, since the folder may not exist yet and some file systems cannot
 * allocate blocks ahead. */
static enum status disk_keep_reserve(struct log *log, struct error *err)
{
    struct disk_log *disk = disk_of(log);

    if (disk->reserve_whole)
        return STATUS_OK;
    int file = open_reserve(disk);

    if (file < 0)
        return STATUS_OK;
    int64_t wanted = MIN(files_space(disk->folder).total_bytes / RESERVE_DISK_DIVISOR, MAX_RESERVE_BYTES);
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
    bool is_first = disk->segment == 0;

    disk->salt = (uint64_t)random_below(INT64_MAX);

    if (files_make_folder(disk->folder, err) != STATUS_OK) {
        if (files_is_full(errno))
            err->status = STATUS_OVERLOADED;
        return err->status;
    }
    if (disk->next_exists && unlink(path) != 0 && errno != ENOENT)
        return write_failure(disk, err);
    disk->next_exists = false;

    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return write_failure(disk, err);
    if (write_header(disk, arena, file, path, segment_header_encode(arena, disk->salt), err) != STATUS_OK) {
        close(file);
        disk->next_exists = unlink(path) != 0;
        return err->status;
    }
    disk->segment++;
    disk->file = file;
    disk->lacks_end_frame = true;
    disk->size = SEGMENT_HEADER_BYTES;
    if (is_first)
        disk_keep_reserve(&disk->log, &(struct error){0});
    disk_end_write(&disk->end, (struct log_place){disk->segment, disk->size});
    return STATUS_OK;
}

static enum status write_frame(struct disk_log *disk, struct error *err)
{
    if (fault_point("wal.write", err) != STATUS_OK) {
        errno = ENOSPC;
        return write_failure(disk, err);
    }
    if (!files_write_at(disk->file, disk->size, buffer_bytes(&disk->frame))) {
        write_failure(disk, err);
        /* The rows are refused, so no part of their frame may stay. */
        if (ftruncate(disk->file, disk->size) != 0 || fdatasync(disk->file) != 0)
            err->status = STATUS_OUTCOME_UNKNOWN;
        return err->status;
    }
    if (fault_point("wal.sync", err) != STATUS_OK)
        return err->status = STATUS_OUTCOME_UNKNOWN;
    /* A failed sync is not retried. The kernel may have dropped the pages, and would then report success. */
    if (fdatasync(disk->file) != 0) {
        write_failure(disk, err);
        return err->status = STATUS_OUTCOME_UNKNOWN;
    }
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
    frame_encode(&disk->frame, NULL, 0, disk->salt, (size_t)disk->size);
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

    if (disk->file < 0) {
        status = end_segment(disk, &arena, err);
        if (status == STATUS_OK)
            status = begin_segment(disk, &arena, err);
    }
    arena_release(&arena);
    TRY(status);
    frame_encode(&disk->frame, parts, count, disk->salt, (size_t)disk->size);
    status = write_frame(disk, err);
    *place = (struct log_place){disk->segment, disk->size + FRAME_HEADER_BYTES};
    if (status == STATUS_OK)
        disk->size += (int64_t)disk->frame.size;
    if (disk->frame.capacity > MAX_KEPT_BUFFER_BYTES)
        buffer_free(&disk->frame);
    return status;
}

static void disk_idle(struct log *log)
{
    struct disk_log *disk = disk_of(log);

    if (disk->file >= 0)
        disk_end_write(&disk->end, (struct log_place){disk->segment, disk->size});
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
    /* If this segment came back after a power cut, it would lack its end frame and look damaged. */
    if (status == STATUS_OK && disk->lacks_end_frame && segment == disk->segment) {
        status = files_sync(disk->folder, err);
        disk->lacks_end_frame = status != STATUS_OK;
    }
    /* If the reserve cannot be refilled now, the next rows try again and are refused. */
    if (status == STATUS_OK)
        disk_keep_reserve(log, &(struct error){0});
    arena_release(&arena);
    return status;
}

static void disk_close(struct log *log)
{
    disk_seal(log);
    buffer_free(&disk_of(log)->frame);
    if (disk_of(log)->end.file >= 0)
        close(disk_of(log)->end.file);
    free(disk_of(log)->end.path);
    free(disk_of(log)->folder);
    free(log);
}

struct log *disk_log_new(const char *folder, const char *end_path)
{
    static const struct log_backend backend = {
        .recover = disk_log_recover,
        .append = disk_append,
        .seal = disk_seal,
        .path = disk_path,
        .trim = disk_trim,
        .close = disk_close,
        .spend_reserve = disk_spend_reserve,
        .idle = disk_idle,
        .keep_reserve = disk_keep_reserve,
    };
    struct disk_log *disk = memory_zeroed(sizeof *disk);

    *disk = (struct disk_log){.log = {&backend},
                              .folder = memory_strdup(folder),
                              .file = -1,
                              .end = {.path = end_path ? memory_strdup(end_path) : NULL, .file = -1}};
    return &disk->log;
}
