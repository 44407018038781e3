/* Reading remote manifests ahead, a window at a time, so that a pass over many does not wait for each. */
#include "formats/iceberg/manifest.h"

#include "base/arena_meter.h"
#include "base/budget.h"

enum {
    WINDOW_FILES = 256,
    WINDOW_BYTES = 16 * MIB,
    MIN_WINDOWS_PER_LIMIT = 64,
};

struct read_ahead {
    const char **paths;
    int64_t *lengths;
    size_t count;
    size_t next;       /* the first that has not been passed */
    size_t first, end; /* of the window */
    struct arena window;
    struct bytes *contents;
};

static void release_window(void *ahead)
{
    arena_release(&((struct read_ahead *)ahead)->window);
}

void manifest_expect(struct manifest_reader *reader, const struct manifest *manifest)
{
    if (!storage_is_remote(manifest->path))
        return;
    if (!reader->ahead) {
        reader->ahead = ARENA_NEW(reader->arena, struct read_ahead);
        arena_defer(reader->arena, release_window, reader->ahead);
    }
    struct read_ahead *ahead = reader->ahead;
    size_t count = ahead->count;

    *ARENA_PUSH(reader->arena, ahead->lengths, count) = CLAMP(manifest->length, 0, WINDOW_BYTES);
    *ARENA_PUSH(reader->arena, ahead->paths, ahead->count) = manifest->path;
}

static enum status move_window(struct read_ahead *ahead, const struct storage *storage, size_t first,
                               struct error *err)
{
    int64_t max_bytes = MIN(WINDOW_BYTES, budget_limit() / MIN_WINDOWS_PER_LIMIT),
            bytes = ahead->lengths[first];
    size_t end = first + 1;

    while (end < MIN(ahead->count, first + WINDOW_FILES) && bytes + ahead->lengths[end] <= max_bytes)
        bytes += ahead->lengths[end++];
    arena_release(&ahead->window);
    ahead->first = first;
    ahead->end = end;
    ahead->contents = ARENA_ARRAY(&ahead->window, struct bytes, end - first);
    if (end - first == 1)
        return STATUS_OK; /* manifest_content() reads it */
    arena_meter(&ahead->window);
    TRY(arena_reserve(&ahead->window, (size_t)bytes, err));
    arena_charge(&ahead->window, (size_t)bytes);
    return storage_read_many(storage, &ahead->window, ahead->paths + first, end - first, max_bytes,
                             ahead->contents, err);
}

enum status manifest_content(struct manifest_reader *reader, struct arena *scratch,
                             const struct manifest *manifest, struct bytes *content, struct error *err)
{
    struct read_ahead *ahead = reader->ahead;
    size_t index = ahead ? ahead->next : 0;

    while (ahead && index < ahead->count && ahead->paths[index] != manifest->path)
        index++;
    if (ahead && index < ahead->count) {
        ahead->next = index + 1;
        if (index >= ahead->end)
            TRY(move_window(ahead, reader->table->storage, index, err));
        if ((*content = ahead->contents[index - ahead->first]).data)
            return STATUS_OK;
    }
    return table_file_read(reader->table->storage, scratch, manifest->path, content, err);
}
