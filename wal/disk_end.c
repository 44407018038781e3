/* The note is the segment's number, its size and their checksum, 8 bytes each and little-endian. */
#include "wal/disk_end.h"

#include "base/files.h"
#include "base/log.h"
#include "base/map.h"
#include "wal/disk_markers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct note {
    struct log_place end;
    uint64_t checksum;
};

static struct note note_of(struct log_place end)
{
    return (struct note){end, hash_bytes(bytes_of(&end, sizeof end), 0)};
}

const char *disk_end_path(struct arena *arena, const char *data_dir)
{
    return arena_printf(arena, "%s/state.db.log-end", data_dir);
}

/* A note that is not whole was being written at a crash, and says nothing. */
static bool read_note(struct arena *arena, const char *path, struct log_place *end)
{
    struct bytes content;
    struct error ignored;
    struct note note;

    if (files_read(arena, path, sizeof note, &content, &ignored) != STATUS_OK || content.size != sizeof note)
        return false;
    memcpy(&note, content.data, sizeof note);
    *end = note.end;
    return note.checksum == note_of(note.end).checksum;
}

static enum status check(struct arena *arena, const char *path, const char *folder, struct error *err)
{
    struct log_place end;
    struct stat found;

    if (!read_note(arena, path, &end))
        return STATUS_OK;
    const char *segment = segment_path(arena, folder, end.segment);

    if (stat(segment, &found) == 0) {
        if (found.st_size >= end.offset)
            return STATUS_OK;
        return error_set(err, STATUS_CORRUPT,
                         "%s has only %lld of its %lld bytes, and the rest may have held acknowledged rows. "
                         "Restore it; or, to go on without those rows, remove %s",
                         segment, (long long)found.st_size, (long long)end.offset, path);
    }
    if (errno != ENOENT)
        return error_from_errno(err, "cannot read %s", segment);

    /* In the folder that the log was written to, the markers tell a trimmed segment from a lost one. */
    if (access(arena_printf(arena, "%s/" RESERVE_NAME, folder), F_OK) == 0)
        return STATUS_OK;
    return error_set(
        err, STATUS_CORRUPT,
        "%s is missing, empty or an older copy: the log reached %s, and may have held acknowledged "
        "rows. Mount or restore the folder; or, to go on without those rows, remove %s",
        folder, strrchr(segment, '/') + 1, path);
}

enum status disk_end_check(const char *path, const char *folder, struct error *err)
{
    struct arena arena = {0};
    enum status status = check(&arena, path, folder, err);

    arena_release(&arena);
    return status;
}

static bool sync_note(const char *path, int file)
{
    struct arena arena = {0};
    struct error err;
    bool synced = fsync(file) == 0 && files_sync(files_parent(&arena, path), &err) == STATUS_OK;

    arena_release(&arena);
    return synced;
}

/* A start may use the numbers of trimmed segments again, so an earlier run's note must not come back after a
 * power cut. */
static bool write_note(const char *path, int *file, struct log_place end)
{
    struct note note = note_of(end);
    bool is_first = *file < 0;

    if (is_first && (*file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return false;
    bool written =
        files_write_at(*file, 0, bytes_of(&note, sizeof note)) && (!is_first || sync_note(path, *file));

    if (is_first && !written) {
        int code = errno;

        close(*file);
        *file = -1;
        errno = code;
    }
    return written;
}

void disk_end_write(struct disk_end *end, struct log_place place)
{
    bool failed = end->path && !write_note(end->path, &end->file, place);

    if (failed && !end->failing)
        log_warning("cannot write to %s: %s", end->path, strerror(errno));
    end->failing = failed;
}

void disk_end_remove(const char *path)
{
    unlink(path);
}
