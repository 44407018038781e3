/* Creating and removing the log's objects. */
#include "wal/object_log.h"

#define MAX_OBJECT_BYTES GIB

enum status object_log_fail_fenced(const struct object_log *self, struct error *err)
{
    return error_set(err, STATUS_OUTCOME_UNKNOWN, "another Sinter has taken over the log at %s",
                     self->site.folder);
}

enum status object_log_create_next(struct object_log *self, struct arena *arena, struct bytes content,
                                   struct error *err)
{
    const char *uri = object_uri(arena, self->site.folder, self->next);
    struct bytes found;

    if (self->fenced)
        return object_log_fail_fenced(self, err);
    self->in_doubt = true;
    enum status status = storage_create_if_absent(&self->storage, uri, content, err);
    bool exists = status == STATUS_CONFLICT;

    /* The object may be this very one, from a try whose reply was lost. */
    if (exists)
        status = storage_read(&self->storage, arena, uri, MAX_OBJECT_BYTES, &found, err);
    if (exists && status == STATUS_OK) {
        if (object_writer(found) != self->writer) {
            self->fenced = true;
            return object_log_fail_fenced(self, err);
        }
        if (!bytes_equal(found, content))
            return error_set(err, STATUS_CONFLICT, "%s has landed after all", uri);
    }
    if (status != STATUS_OK)
        return err->status = STATUS_UNAVAILABLE;
    end_writer_advance(self->end, self->next++);
    self->in_doubt = false;
    return STATUS_OK;
}

/* A placeholder takes the next number, unless the failed upload has. In that case the object after it voids
 * it. These markers can time out and arrive too, and so the loop. */
enum status object_log_resolve_doubt(struct object_log *self, struct arena *arena, struct error *err)
{
    self->open = false;
    for (;;) {
        struct log_object marker = {.number = self->next,
                                    .writer = self->writer,
                                    .kind = self->voiding ? OBJECT_VOID : OBJECT_PLACEHOLDER,
                                    .manifest = self->manifest};
        enum status status = object_log_create_next(self, arena, object_encode(arena, &marker, NULL, 0), err);

        if (status != STATUS_OK && status != STATUS_CONFLICT)
            return status;
        object_log_add_obsolete(self, marker.number);
        self->voiding = status == STATUS_CONFLICT;
        if (!self->voiding)
            return STATUS_OK;
        self->next++;
    }
}

enum status object_log_write_manifest(struct object_log *self, struct arena *arena, uint64_t left_out,
                                      struct error *err)
{
    struct object_run *runs = NULL;
    size_t count = 0;

    if (self->in_doubt)
        TRY(object_log_resolve_doubt(self, arena, err));
    for (size_t i = 0; i < self->run_count; i++) {
        if (self->runs[i].segment != left_out)
            *ARENA_PUSH(arena, runs, count) = self->runs[i].frames;
    }
    struct bytes payload = manifest_object_encode(arena, runs, count);
    struct log_object manifest = {
        .number = self->next, .writer = self->writer, .kind = OBJECT_MANIFEST, .manifest = self->next};

    TRY(object_log_create_next(self, arena, object_encode(arena, &manifest, &payload, 1), err));
    if (self->manifest)
        object_log_add_obsolete(self, self->manifest);
    self->manifest = manifest.number;
    return STATUS_OK;
}

enum status object_log_remove_obsolete(struct object_log *self, struct arena *arena, struct error *err)
{
    const char **uris = ARENA_ARRAY(arena, const char *, self->obsolete_count);

    for (size_t i = 0; i < self->obsolete_count; i++)
        uris[i] = object_uri(arena, self->site.folder, self->obsolete[i]);
    TRY(storage_remove_many(&self->storage, arena, uris, self->obsolete_count,
                            ARENA_ARRAY(arena, const char *, self->obsolete_count), err));
    self->obsolete_count = 0;
    return STATUS_OK;
}
