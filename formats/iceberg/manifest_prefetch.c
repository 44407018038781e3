/* Prefetching remote manifests, a window at a time, so that a pass over many does not wait for each. */
#include "formats/iceberg/manifest.h"

#include "base/arena_meter.h"
#include "base/budget.h"

/* The expected manifests are a queue. A window of it is fetched at once, and stays in memory until a manifest
 * beyond it is asked for. The queue only moves forwards: a manifest that it has passed, or that was never
 * expected, is read by itself. A reader belongs to one thread, so there is no lock. */

enum {
    WINDOW_FILES = 256,
    WINDOW_BYTES = 16 * MIB,
    MIN_WINDOWS_PER_LIMIT = 64, /* a window takes at most this fraction of the memory limit */
};

struct prefetch {
    const char **paths;
    int64_t *lengths;
    size_t count;
    size_t next;       /* the first that has not been passed */
    size_t first, end; /* of the window */
    struct arena window;
    struct bytes *contents;
};

void manifest_expect(struct manifest_reader *reader, const struct manifest *manifest)
{
    if (!storage_is_remote(manifest->path))
        return;
    if (!reader->prefetch) {
        reader->prefetch = ARENA_NEW(reader->arena, struct prefetch);
        arena_defer_release(reader->arena, &reader->prefetch->window);
    }
    struct prefetch *prefetch = reader->prefetch;
    size_t count = prefetch->count;

    *ARENA_PUSH(reader->arena, prefetch->lengths, count) = CLAMP(manifest->length, 0, WINDOW_BYTES);
    *ARENA_PUSH(reader->arena, prefetch->paths, prefetch->count) = manifest->path;
}

static enum status move_window(struct prefetch *prefetch, const struct storage *storage, size_t first,
                               struct error *err)
{
    int64_t max_bytes = MIN(WINDOW_BYTES, budget_limit() / MIN_WINDOWS_PER_LIMIT),
            bytes = prefetch->lengths[first];
    size_t end = first + 1;

    while (end < MIN(prefetch->count, first + WINDOW_FILES) && bytes + prefetch->lengths[end] <= max_bytes)
        bytes += prefetch->lengths[end++];
    arena_release(&prefetch->window);
    prefetch->first = first;
    prefetch->end = end;
    prefetch->contents = ARENA_ARRAY(&prefetch->window, struct bytes, end - first);
    if (end - first == 1)
        return STATUS_OK; /* manifest_content() reads it */
    arena_meter(&prefetch->window);
    TRY(arena_reserve(&prefetch->window, (size_t)bytes, err));
    arena_charge(&prefetch->window, (size_t)bytes);
    return storage_read_many(storage, &prefetch->window, prefetch->paths + first, end - first, max_bytes,
                             prefetch->contents, err);
}

enum status manifest_content(struct manifest_reader *reader, struct arena *scratch,
                             const struct manifest *manifest, struct bytes *content, struct error *err)
{
    struct prefetch *prefetch = reader->prefetch;
    size_t index = prefetch ? prefetch->next : 0;

    while (prefetch && index < prefetch->count && prefetch->paths[index] != manifest->path)
        index++;
    if (prefetch && index < prefetch->count) {
        prefetch->next = index + 1;
        if (index >= prefetch->end)
            TRY(move_window(prefetch, reader->table->storage, index, err));
        if ((*content = prefetch->contents[index - prefetch->first]).data)
            return STATUS_OK;
    }
    return table_file_read(reader->table->storage, scratch, manifest->path, content, err);
}
