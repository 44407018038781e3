/* Taking over a log in object storage: first the fence, then the replay of all that lies below it. The
 * instance before may still be running, and removing segments that are dead. */
#include "wal/object_log.h"

#include "base/files.h"
#include "base/log.h"
#include "wal/object_inventory.h"

enum {
    MAX_FENCE_TRIES = 1000,
    WINDOW_OBJECTS = 256,
    WINDOW_BYTES = 32 * MIB,
};

struct recovery {
    struct object_log *self;
    struct arena arena;
    frame_visitor *visit;
    void *context;
    struct inventory inventory;
    struct listed_object *objects; /* to be replayed */
    size_t count;
    uint64_t last;         /* the frame or emptied object before the one at hand */
    bool segment_is_whole; /* the segment at hand still has its first object */
};

static enum status create_fence(struct recovery *recovery, uint64_t number, struct error *err)
{
    struct object_log *self = recovery->self;

    return storage_create_if_absent(&self->storage, object_uri(&recovery->arena, self->site.folder, number),
                                    fence_encode(&recovery->arena, self->writer), err);
}

/* Creates the fence a second time, which must fail. A service that ignores the condition would let two
 * instances overwrite each other's rows. */
static enum status check_condition(struct recovery *recovery, uint64_t fence, struct error *err)
{
    enum status status = create_fence(recovery, fence, err);

    if (status == STATUS_OK)
        return error_set(err, STATUS_UNSUPPORTED, "the service ignores If-None-Match, which the log needs");
    return status == STATUS_CONFLICT ? STATUS_OK : status;
}

static enum status place_fence(struct recovery *recovery, struct error *err)
{
    TRY(inventory_list(&recovery->inventory, err));
    for (int tries = 0; tries < MAX_FENCE_TRIES; tries++) {
        uint64_t fence = ++recovery->inventory.highest;
        enum status status = create_fence(recovery, fence, err);

        if (status == STATUS_CONFLICT)
            continue;
        TRY(status);
        /* The number may have been free only because it was used and trimmed since the listing. */
        TRY(inventory_list(&recovery->inventory, err));
        if (recovery->inventory.highest == fence) {
            recovery->self->next = fence + 1;
            return check_condition(recovery, fence, err);
        }
    }
    return error_set(err, STATUS_UNAVAILABLE, "another Sinter keeps writing to it; stop that one");
}

/* Version 1 has no manifests, and trims a segment's first object first. So a gap in a segment is a loss,
 * unless that object is gone, or has been removed since it was read. */
static enum status check_gap(struct recovery *recovery, const struct log_object *frame, struct error *err)
{
    const struct object_log *self = recovery->self;
    struct file_stamp stamp;

    bool is_first = frame->segment == frame->number;

    if (is_first || frame->segment > recovery->last)
        recovery->segment_is_whole = is_first;
    if (!recovery->segment_is_whole || is_first || frame->number == recovery->last + 1)
        return STATUS_OK;

    enum status status = storage_stat(
        &self->storage, object_uri(&recovery->arena, self->site.folder, frame->segment), &stamp, err);
    recovery->segment_is_whole = false;
    if (status != STATUS_OK)
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    return error_set(
        err, STATUS_CORRUPT,
        "%s is missing, and may have held acknowledged rows. Restore it; or, to go on without its "
        "rows, put an empty object there",
        object_uri(&recovery->arena, self->site.folder, recovery->last + 1));
}

static enum status replay_frame(struct recovery *recovery, const struct log_object *frame, struct error *err)
{
    struct log_place place;

    if (recovery->inventory.version_1)
        TRY(check_gap(recovery, frame, err));
    recovery->last = frame->number;
    TRY(object_log_copy_frame(recovery->self, frame, &place, err));
    object_log_add_frame(recovery->self, frame);
    return recovery->visit(recovery->context, place, frame->payload, err);
}

static bool is_voided(const struct listed_object *objects, const struct bytes *contents, size_t index,
                      size_t count)
{
    struct log_object next;
    struct error ignored;

    if (index + 1 >= count || objects[index + 1].number != objects[index].number + 1)
        return false;
    /* A marker has no payload. */
    if (contents[index + 1].size > OBJECT_HEADER_BYTES)
        return false;
    return object_decode(objects[index + 1].number, contents[index + 1], &next, &ignored) == STATUS_OK &&
           next.kind == OBJECT_VOID;
}

static enum status replay_window(struct recovery *recovery, struct arena *arena,
                                 const struct listed_object *objects, size_t count, struct error *err)
{
    struct object_log *self = recovery->self;
    const char **uris = ARENA_ARRAY(arena, const char *, count);
    struct bytes *contents = ARENA_ARRAY(arena, struct bytes, count);
    struct log_object object;

    for (size_t i = 0; i < count; i++)
        uris[i] = object_uri(arena, self->site.folder, objects[i].number);
    TRY(storage_read_many(&self->storage, arena, uris, count, INT64_MAX, contents, err));
    for (size_t i = 0; i < count; i++) {
        bool emptied = contents[i].data && contents[i].size == 0; /* by an operator, who has given it up */

        if (emptied && objects[i].number == recovery->last + 1)
            recovery->last++;
        if (emptied)
            object_log_add_obsolete(self, objects[i].number);
        if (!contents[i].data && !recovery->inventory.version_1)
            return error_set(err, STATUS_UNAVAILABLE, "%s has vanished since it was listed", uris[i]);
        if (contents[i].size == 0)
            continue;
        TRY_IN(object_decode(objects[i].number, contents[i], &object, err), "%s", uris[i]);
        if (object.kind != OBJECT_FRAME || is_voided(objects, contents, i, count))
            object_log_add_obsolete(self, object.number);
        else
            TRY(replay_frame(recovery, &object, err));
    }
    return STATUS_OK;
}

/* The objects that are read at once. A window never ends just before an object that may void its last. */
static size_t window_end(const struct recovery *recovery, size_t first)
{
    int64_t bytes = 0;
    size_t end;

    for (end = first; end < recovery->count; end++) {
        bool is_full = end - first >= WINDOW_OBJECTS || bytes >= WINDOW_BYTES;
        bool may_void = recovery->objects[end].size <= OBJECT_HEADER_BYTES;

        if (is_full && !may_void)
            break;
        bytes += recovery->objects[end].size;
    }
    return end;
}

/* Picks the objects to replay. Returns true if it has found the leftovers of a trim that was cut short. */
static bool choose_objects(struct recovery *recovery)
{
    const struct inventory *inventory = &recovery->inventory;
    bool any_trimmed = false;

    for (size_t i = 0; i < inventory->count; i++) {
        struct listed_object object = inventory->objects[i];

        if (object.size == FENCE_BYTES || object.number == inventory->manifest)
            continue;
        if (inventory_is_trimmed(inventory, object.number)) {
            object_log_add_obsolete(recovery->self, object.number);
            any_trimmed = true;
        } else {
            *ARENA_PUSH(&recovery->arena, recovery->objects, recovery->count) = object;
        }
    }
    return any_trimmed;
}

static enum status replay(struct recovery *recovery, struct error *err)
{
    for (size_t first = 0, end; first < recovery->count; first = end) {
        struct arena arena = {0};

        end = window_end(recovery, first);
        enum status status = replay_window(recovery, &arena, recovery->objects + first, end - first, err);
        arena_release(&arena);
        TRY(status);
    }
    recovery->self->open = false;
    return STATUS_OK;
}

static enum status take_over(struct recovery *recovery, struct error *err)
{
    struct object_log *self = recovery->self;
    struct error leftover;

    TRY(files_make_folder(self->copies_folder, err));
    TRY(place_fence(recovery, err));
    TRY(inventory_check(&recovery->inventory, err));
    bool any_trimmed = choose_objects(recovery);

    TRY(replay(recovery, err));
    self->manifest = recovery->inventory.manifest;
    self->end = end_writer_new(&self->site);
    if (!any_trimmed && !recovery->inventory.needs_manifest)
        return STATUS_OK;
    TRY(object_log_write_manifest(self, &recovery->arena, 0, err));
    if (object_log_remove_obsolete(self, &recovery->arena, &leftover) != STATUS_OK)
        log_warning("cannot shorten the log: %s", leftover.message);
    return STATUS_OK;
}

enum status object_log_recover(struct log *log, frame_visitor *visit, void *context, struct error *err)
{
    struct object_log *self = CONTAINER_OF(log, struct object_log, log);
    struct recovery recovery = {
        .self = self, .visit = visit, .context = context, .inventory.site = &self->site};
    enum status status = take_over(&recovery, err);

    arena_release(&recovery.inventory.arena);
    arena_release(&recovery.arena);
    return status == STATUS_OK ? status : error_wrap(err, "the log at %s", recovery.self->site.folder);
}
