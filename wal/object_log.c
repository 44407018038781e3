/* The backend's functions, except recovery. */
#include "wal/object_log.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    SEGMENT_OBJECTS = 1000,         /* one request removes them, and appends wait for that */
    MAX_CONFIRM_MS = 5 * SECOND_MS, /* a reader waits for it, even one that accepts stale rows */
};

static struct object_log *self_of(struct log *log)
{
    return CONTAINER_OF(log, struct object_log, log);
}

static enum status append_in(struct object_log *self, struct arena *arena, const struct bytes *parts,
                             size_t count, struct log_place *place, struct error *err)
{
    if (fault_point("wal.write", err) != STATUS_OK)
        return err->status = STATUS_OVERLOADED;
    if (self->in_doubt)
        TRY(object_log_resolve_doubt(self, arena, err));

    /* A segment is named after its first object. */
    uint64_t first = self->open ? self->runs[self->run_count - 1].segment : self->next;
    struct log_object frame = {.number = self->next,
                               .writer = self->writer,
                               .kind = OBJECT_FRAME,
                               .segment = self->next - first < SEGMENT_OBJECTS ? first : self->next,
                               .manifest = self->manifest};
    struct bytes content = object_encode(arena, &frame, parts, count);

    frame.payload = bytes_of(content.data + OBJECT_HEADER_BYTES, content.size - OBJECT_HEADER_BYTES);
    /* The copy comes first, so that a full local disk refuses the rows before they can be in the log. */
    TRY(object_log_copy_frame(self, &frame, place, err));
    if (object_log_create_next(self, arena, content, err) != STATUS_OK) {
        if (!object_log_continues_segment(self, &frame))
            unlink(object_log_copy_path(&self->log, arena, frame.segment));
        return err->status;
    }
    object_log_add_frame(self, &frame);
    return STATUS_OK;
}

static enum status append(struct log *log, const struct bytes *parts, size_t count, struct log_place *place,
                          struct error *err)
{
    struct arena arena = {0};
    enum status status = append_in(self_of(log), &arena, parts, count, place, err);

    arena_release(&arena);
    return status;
}

static void seal(struct log *log)
{
    self_of(log)->open = false;
}

static enum status trim_in(struct object_log *self, struct arena *arena, uint64_t segment, struct error *err)
{
    TRY(fault_point("wal.trim", err));
    TRY(object_log_write_manifest(self, arena, segment, err));
    object_log_drop_segment(self, segment);
    unlink(object_log_copy_path(&self->log, arena, segment));
    return object_log_remove_obsolete(self, arena, err);
}

static enum status trim(struct log *log, uint64_t segment, struct error *err)
{
    struct arena arena = {0};
    enum status status = trim_in(self_of(log), &arena, segment, err);

    arena_release(&arena);
    return status;
}

/* A fence has the next number, or the one after it if an upload in doubt has arrived. This reads `in_doubt`
 * before `next`, and the writer clears `in_doubt` only after it has raised `next`. So no order of the two
 * threads hides a fence. */
static enum status look_for_fence(struct object_log *self, struct arena *arena, struct error *err)
{
    size_t count = self->in_doubt ? 2 : 1;
    uint64_t next = self->next;
    const char *uris[] = {object_uri(arena, self->site.folder, next),
                          object_uri(arena, self->site.folder, next + 1)};
    struct bytes found[COUNT_OF(uris)] = {0};
    struct storage storage = self->storage;

    storage.deadline_ms = clock_now_ms() + MAX_CONFIRM_MS;
    TRY(storage_read_many(&storage, arena, uris, count, FENCE_BYTES, found, err));
    if (found[0].size == FENCE_BYTES || found[1].size == FENCE_BYTES)
        self->fenced = true;
    return STATUS_OK;
}

static enum status confirm(struct log *log, struct error *err)
{
    struct object_log *self = self_of(log);
    struct arena arena = {0};
    enum status status = STATUS_OK;

    if (!self->fenced)
        status = look_for_fence(self, &arena, err);
    arena_release(&arena);
    if (!self->fenced)
        return status;
    object_log_fail_fenced(self, err);
    return err->status = STATUS_CONFLICT;
}

static void close_log(struct log *log)
{
    struct object_log *self = self_of(log);
    struct error err;

    if (self->in_doubt && !self->fenced && object_log_resolve_doubt(self, &self->arena, &err) != STATUS_OK)
        log_warning("the last rows that were refused may come back at the next start: %s", err.message);
    end_writer_free(self->end);
    arena_release(&self->arena);
    free(self->runs);
    free(self->obsolete);
    free(self);
}

struct object_site object_site_of(struct arena *arena, const struct storage *storage, const char *location,
                                  const char *data_dir)
{
    return (struct object_site){
        storage, arena_printf(arena, "%s%s", location, text_ends_with(location, "/") ? "" : "/"),
        arena_printf(arena, "%s/wal-last-object", data_dir)};
}

struct log *object_log_new(const struct storage *storage, const char *location, const char *data_dir,
                           const char *copies_folder)
{
    static const struct log_backend backend = {.recover = object_log_recover,
                                               .append = append,
                                               .seal = seal,
                                               .path = object_log_copy_path,
                                               .trim = trim,
                                               .close = close_log,
                                               .confirm = confirm};
    struct object_log *self = memory_zeroed(sizeof *self);

    self->log.backend = &backend;
    self->storage = *storage_retain(storage, &self->arena);
    self->storage.unlimited = true;
    self->site = object_site_of(&self->arena, &self->storage, location, data_dir);
    self->copies_folder = arena_strdup(&self->arena, copies_folder);
    self->writer = 1 + (uint64_t)random_below(INT64_MAX);
    return &self->log;
}
