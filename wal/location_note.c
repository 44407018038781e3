#include "wal/location_note.h"

#include "base/files.h"
#include "base/text.h"
#include "storage/storage.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_NOTE_BYTES (64 * KIB)

static const char *note_path(struct arena *arena, const char *data_dir)
{
    return arena_printf(arena, "%s/wal-location", data_dir);
}

static const char *note_text(struct arena *arena, const char *location)
{
    return arena_printf(arena, "%s%s", storage_canonical(arena, location),
                        text_ends_with(location, "/") ? "" : "/");
}

/* An empty note was cut short, before any row was taken. */
static enum status check(struct arena *arena, const char *data_dir, const char *location, struct error *err)
{
    const char *path = note_path(arena, data_dir);
    struct bytes noted;
    enum status status = files_read(arena, path, MAX_NOTE_BYTES, &noted, err);

    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    bool is_same = location && bytes_equal(noted, bytes_of_text(note_text(arena, location)));

    if (noted.size == 0 || is_same)
        return STATUS_OK;
    return error_set(
        err, STATUS_CONFLICT,
        "the log at %.*s may have rows that are not flushed. Start with that wal.location, flush "
        "them and stop; or, to go on without them, remove %s",
        (int)noted.size, noted.data, path);
}

enum status location_note_check(const char *data_dir, const char *location, struct error *err)
{
    struct arena arena = {0};
    enum status status = check(&arena, data_dir, location, err);

    arena_release(&arena);
    return status;
}

/* A note that is there has the same text, and is written over so that it is never empty meanwhile. */
enum status location_note_write(const char *data_dir, const char *location, struct error *err)
{
    struct arena arena = {0};
    const char *path = note_path(&arena, data_dir);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool written =
        file >= 0 && files_write_at(file, 0, bytes_of_text(note_text(&arena, location))) && fsync(file) == 0;
    enum status status = written ? files_sync(data_dir, err) : error_from_errno(err, "cannot write %s", path);

    if (file >= 0)
        close(file);
    arena_release(&arena);
    return status;
}

void location_note_remove(const char *data_dir)
{
    struct arena arena = {0};

    unlink(note_path(&arena, data_dir));
    arena_release(&arena);
}
