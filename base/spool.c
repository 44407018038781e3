#include "base/spool.h"

#include "base/files.h"
#include "base/reservation.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Memory is reserved in steps of this size, and the first is free. */
#define STEP_BYTES MIB

struct spool {
    struct arena *arena;
    const char *folder;
    size_t memory_bytes;
    struct buffer *tail;
    int file; /* -1 until something is spilled */
    int64_t spilled;
    struct reservation reservation;
};

static void release(void *object)
{
    struct spool *spool = object;

    reservation_shrink_to(&spool->reservation, 0);
    if (spool->file >= 0)
        close(spool->file);
}

struct spool *spool_in(struct arena *arena, const char *folder, size_t memory_bytes)
{
    struct spool *spool = ARENA_NEW(arena, struct spool);

    *spool = (struct spool){
        .arena = arena, .folder = folder, .memory_bytes = memory_bytes, .tail = buffer_in(arena), .file = -1};
    arena_defer(arena, release, spool);
    return spool;
}

int64_t spool_size(const struct spool *spool)
{
    return spool->spilled + (int64_t)spool->tail->size;
}

static enum status create_file(struct spool *spool, struct error *err)
{
    char *path = arena_printf(spool->arena, "%s/spool-XXXXXX", spool->folder);

    TRY(files_make_folder(spool->folder, err));
    spool->file = mkostemp(path, O_CLOEXEC);
    if (spool->file < 0) {
        error_from_errno(err, "cannot create %s", path);
        return err->status = STATUS_UNAVAILABLE;
    }
    unlink(path);
    return STATUS_OK;
}

static enum status spill(struct spool *spool, struct error *err)
{
    struct buffer *tail = spool->tail;

    if (spool->file < 0)
        TRY(create_file(spool, err));
    if (!files_write_at(spool->file, spool->spilled, buffer_bytes(tail)))
        return error_from_errno(err, "cannot write a scratch file in %s", spool->folder);
    spool->spilled += (int64_t)tail->size;
    buffer_resize(tail, 0);
    return STATUS_OK;
}

static bool may_hold(struct spool *spool, size_t size)
{
    int64_t lacking = (int64_t)size - STEP_BYTES - spool->reservation.bytes;

    if (size > spool->memory_bytes)
        return false;
    return lacking <= 0 || reservation_try_grow(&spool->reservation, lacking + STEP_BYTES);
}

enum status spool_add(struct spool *spool, struct bytes bytes, struct error *err)
{
    if (spool->tail->size > 0 && !may_hold(spool, spool->tail->size + bytes.size))
        TRY(spill(spool, err));
    buffer_add(spool->tail, bytes.data, bytes.size);
    return STATUS_OK;
}

enum status spool_read(const struct spool *spool, int64_t offset, size_t size, struct buffer *out,
                       struct error *err)
{
    size_t on_disk = (size_t)CLAMP(spool->spilled - offset, 0, (int64_t)size);

    if (on_disk > 0) {
        TRY_IN(files_read_at(spool->file, offset, buffer_reserve(out, on_disk), on_disk, err),
               "a scratch file in %s", spool->folder);
        buffer_resize(out, out->size + on_disk);
    }
    if (on_disk < size)
        buffer_add(out, spool->tail->data + MAX(offset - spool->spilled, 0), size - on_disk);
    return STATUS_OK;
}
