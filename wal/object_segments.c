/* Which objects make up each segment, and the segments' local copies. Nothing here makes a request. */
#include "wal/object_log.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

const char *object_log_copy_path(const struct log *log, struct arena *arena, uint64_t segment)
{
    return arena_printf(arena, "%s/%llu.wal", ((const struct object_log *)log)->copies_folder,
                        (unsigned long long)segment);
}

bool object_log_continues_segment(const struct object_log *self, const struct log_object *frame)
{
    return self->open && self->runs[self->run_count - 1].segment == frame->segment;
}

enum status object_log_copy_frame(struct object_log *self, const struct log_object *frame,
                                  struct log_place *place, struct error *err)
{
    struct arena arena = {0};
    const char *path = object_log_copy_path(&self->log, &arena, frame->segment);

    *place =
        (struct log_place){frame->segment, object_log_continues_segment(self, frame) ? self->open_bytes : 0};
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    enum status status;

    if (file < 0)
        status = error_from_errno(err, "cannot create %s", path);
    else
        status = files_replace_tail(path, place->offset, frame->payload, err);
    if (status != STATUS_OK)
        status = err->status = files_is_full(errno) ? STATUS_OVERLOADED : STATUS_UNAVAILABLE;
    if (file >= 0)
        close(file);
    arena_release(&arena);
    return status;
}

void object_log_add_frame(struct object_log *self, const struct log_object *frame)
{
    bool continues = object_log_continues_segment(self, frame);

    if (!continues || self->runs[self->run_count - 1].frames.end != frame->number) {
        self->runs = memory_resize(self->runs, ++self->run_count * sizeof *self->runs);
        self->runs[self->run_count - 1] = (struct segment_run){frame->segment, {.first = frame->number}};
    }
    if (!continues) {
        self->open = true;
        self->open_bytes = 0;
    }
    self->runs[self->run_count - 1].frames.end = frame->number + 1;
    self->open_bytes += (int64_t)frame->payload.size;
}

void object_log_add_obsolete(struct object_log *self, uint64_t number)
{
    self->obsolete = memory_resize(self->obsolete, ++self->obsolete_count * sizeof *self->obsolete);
    self->obsolete[self->obsolete_count - 1] = number;
}

void object_log_drop_segment(struct object_log *self, uint64_t segment)
{
    size_t kept = 0;

    for (size_t i = 0; i < self->run_count; i++) {
        struct segment_run run = self->runs[i];

        if (run.segment != segment) {
            self->runs[kept++] = run;
            continue;
        }
        for (uint64_t number = run.frames.first; number < run.frames.end; number++)
            object_log_add_obsolete(self, number);
    }
    self->run_count = kept;
}
