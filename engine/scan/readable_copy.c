#include "engine/scan/readable_copy.h"

#include "base/files.h"
#include "base/random.h"

#include <unistd.h>

static bool needs_transcoding(const struct original *original, const struct parquet_node *node)
{
    if (node->is_irregular)
        return true;
    if (node->physical != PARQUET_GROUP)
        return original->reads_bytes[node->leaf] || original->actions[node->leaf] == ACTION_RECODE;
    for (size_t i = 0; i < node->child_count; i++) {
        if (needs_transcoding(original, &node->children[i]))
            return true;
    }
    return false;
}

static void hide_annotations(const struct original *original, struct parquet_node *node)
{
    if (node->physical != PARQUET_GROUP && original->reads_bytes[node->leaf])
        node->meaning = MEANS_NOTHING;
    if (node->meaning == MEANS_TIMESTAMP && node->in_nanos)
        node->in_utc = false;
    for (size_t i = 0; i < node->child_count; i++)
        hide_annotations(original, &node->children[i]);
}

static enum status transcode(struct readable_copies *copies, const struct original *original,
                             const char *from, const char *to, struct error *err)
{
    struct parquet_footer *footer = original->footer;
    struct transcoding transcoding = {from, footer, original->actions, to, copies->cancel, INT64_MAX};
    int64_t size = 0;

    if (copies->max_bytes > 0)
        transcoding.max_bytes = copies->max_bytes - copies->bytes;
    hide_annotations(original, &footer->root);
    enum status status = parquet_transcode(original->arena, &transcoding, &size, err);

    copies->bytes += size;
    copies->is_full = size > transcoding.max_bytes;
    if (copies->is_full)
        return error_set(err, STATUS_OVERLOADED,
                         "DuckDB can only read a converted copy of it, and such copies would exceed "
                         "scratch-limit; raise that, read fewer files, or compact the table");
    return status;
}

static void remove_copy(void *path)
{
    unlink(path);
}

/* DuckDB cuts timestamps in nanoseconds to microseconds if they are in UTC. So a file with those needs a copy
 * too, in which they have no zone. */
enum status readable_copy_make(struct readable_copies *copies, const struct original *original,
                               const char **path, struct error *err)
{
    bool transcodes = needs_transcoding(original, &original->footer->root);
    const char *from = *path;

    if (!copies)
        return STATUS_OK;
    if (!transcodes && !parquet_has_nanos_in_utc(original->footer))
        return STATUS_OK;
    char *copy = arena_printf(copies->arena, "%s/copy-%s.parquet", copies->folder, random_uuid().text);

    arena_defer(copies->arena, remove_copy, copy);
    *path = copy;
    if (transcodes)
        return transcode(copies, original, from, copy, err);
    TRY(files_copy(from, copy, err));
    return parquet_hide_nanos_zones(copy, original->footer, err);
}
