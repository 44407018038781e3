#include "wal/disk_markers.h"

#include "base/buffer.h"
#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define MARKER_SUFFIX ".required"

enum {
    MAX_NAMED_SEGMENTS = 20
};

bool segment_name_is(const char *name, const char *suffix)
{
    return strspn(name, "0123456789") == SEGMENT_NAME_DIGITS &&
           strcmp(name + SEGMENT_NAME_DIGITS, suffix) == 0;
}

const char *segment_path(struct arena *arena, const char *folder, uint64_t segment)
{
    return arena_printf(arena, "%s/%0*llu" SEGMENT_SUFFIX, folder, SEGMENT_NAME_DIGITS,
                        (unsigned long long)segment);
}

const char *marker_path(struct arena *arena, const char *segment)
{
    return arena_printf(arena, "%.*s" MARKER_SUFFIX, (int)(strlen(segment) - strlen(SEGMENT_SUFFIX)),
                        segment);
}

bool marker_exists(struct arena *arena, const char *segment)
{
    return access(marker_path(arena, segment), F_OK) == 0;
}

bool marker_create(struct arena *arena, const char *segment)
{
    int file = open(marker_path(arena, segment), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (file >= 0)
        close(file);
    return file >= 0;
}

enum status marker_remove(struct arena *arena, const char *segment, struct error *err)
{
    const char *path = marker_path(arena, segment);

    if (unlink(path) != 0 && errno != ENOENT)
        return error_from_errno(err, "cannot remove %s", path);
    return files_sync(files_parent(arena, segment), err);
}

static int is_marker(const struct dirent *entry)
{
    return segment_name_is(entry->d_name, MARKER_SUFFIX);
}

/* A running server may have trimmed the segment since the listing, and then its marker is gone too. */
static bool is_missing(struct arena *arena, const char *segment)
{
    return access(segment, F_OK) != 0 && errno == ENOENT && marker_exists(arena, segment);
}

static enum status report(struct arena *arena, const char *folder, const struct strings *missing,
                          struct error *err)
{
    struct buffer *names = buffer_in(arena);

    if (missing->count == 1)
        return error_set(err, STATUS_CORRUPT,
                         "%s/%s is missing, and may have held acknowledged rows. Restore it; or, to go on "
                         "without its rows, remove %s/%s",
                         folder, missing->items[0], folder, marker_path(arena, missing->items[0]));
    for (size_t i = 0; i < MIN(missing->count, MAX_NAMED_SEGMENTS); i++)
        buffer_printf(names, "%s%s", i > 0 ? ", " : "", missing->items[i]);
    if (missing->count > MAX_NAMED_SEGMENTS)
        buffer_printf(names, " and %zu more", missing->count - MAX_NAMED_SEGMENTS);
    return error_set(err, STATUS_CORRUPT,
                     "%zu files are missing from %s, and may have held acknowledged rows: %s. Restore them; "
                     "or, to go on without their rows, remove the " MARKER_SUFFIX " file of each, such as %s",
                     missing->count, folder, buffer_text(names), marker_path(arena, missing->items[0]));
}

enum status markers_check(const char *folder, struct error *err)
{
    struct arena arena = {0};
    struct strings missing = {0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_marker, alphasort);

    if (count < 0 && errno != ENOENT)
        return error_from_errno(err, "cannot list %s", folder);
    for (int i = 0; i < count; i++) {
        const char *name =
            arena_printf(&arena, "%.*s" SEGMENT_SUFFIX, SEGMENT_NAME_DIGITS, entries[i]->d_name);

        if (is_missing(&arena, arena_printf(&arena, "%s/%s", folder, name)))
            strings_add(&arena, &missing, name);
        free(entries[i]);
    }
    free(entries);
    enum status status = missing.count > 0 ? report(&arena, folder, &missing, err) : STATUS_OK;

    arena_release(&arena);
    return status;
}
