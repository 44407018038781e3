#include "formats/iceberg/reach.h"

#include "base/log.h"
#include "formats/iceberg/manifest_parallel.h"

#include <stdatomic.h>

enum {
    BATCH_BYTES = 64 * KIB
};

struct list_file {
    const char *uri;
    int64_t size_bytes;
};

struct reach {
    struct arena *arena;
    struct cancel *cancel;
    const struct reach *kept; /* or NULL */
    atomic_size_t unreadable;
    pthread_mutex_t mutex;
    struct map *seen; /* the URIs of the lists and manifests below */
    struct list_file *lists;
    struct manifest *manifests;
    struct reach_mark end;
};

struct reach *reach_in(struct arena *arena, struct cancel *cancel)
{
    struct reach *reach = ARENA_NEW(arena, struct reach);

    *reach = (struct reach){
        .arena = arena, .cancel = cancel, .mutex = PTHREAD_MUTEX_INITIALIZER, .seen = map_in(arena)};
    return reach;
}

struct reach *reach_excluding(struct arena *arena, const struct reach *kept)
{
    struct reach *reach = reach_in(arena, kept->cancel);

    reach->kept = kept;
    return reach;
}

size_t reach_unreadable(const struct reach *reach)
{
    return reach->unreadable;
}

struct reach_mark reach_end(const struct reach *reach)
{
    return reach->end;
}

static bool has(const struct reach *reach, const char *uri)
{
    struct bytes key = bytes_of_text(uri);

    return map_find(reach->seen, key) || (reach->kept && map_find(reach->kept->seen, key));
}

static const char *remember(struct reach *reach, const char *uri)
{
    const char *copy = arena_strdup(reach->arena, uri);

    map_put(reach->arena, reach->seen, bytes_of_text(copy), copy);
    return copy;
}

static enum status tolerate_damage(struct reach *reach, enum status status, const struct error *err)
{
    if (status != STATUS_CORRUPT || !reach->kept)
        return status;
    log_warning("%s", err->message);
    reach->unreadable++;
    return STATUS_OK;
}

struct adding {
    struct reach *reach;
    const struct snapshot **snapshots;
};

static void add_list(struct reach *reach, const char *uri, int64_t size_bytes,
                     const struct manifest_list *list)
{
    pthread_mutex_lock(&reach->mutex);
    if (uri && !has(reach, uri))
        *ARENA_PUSH(reach->arena, reach->lists, reach->end.lists) =
            (struct list_file){remember(reach, uri), size_bytes};
    for (size_t i = 0; i < list->count; i++) {
        struct manifest manifest = list->items[i];

        if (has(reach, manifest.path))
            continue;
        manifest.path = remember(reach, manifest.path);
        manifest.partitions = NULL;
        manifest.partition_count = 0;
        manifest.key_metadata = arena_copy(reach->arena, manifest.key_metadata);
        *ARENA_PUSH(reach->arena, reach->manifests, reach->end.manifests) = manifest;
    }
    pthread_mutex_unlock(&reach->mutex);
}

static enum status read_list(void *context, struct manifest_reader *reader, size_t index, struct error *err)
{
    const struct adding *adding = context;
    const struct snapshot *snapshot = adding->snapshots[index];
    struct arena arena = {0};
    struct manifest_list list;
    int64_t size_bytes = 0;
    enum status status = manifest_list_read_in(reader, &arena, snapshot, &list, &size_bytes, err);

    if (status == STATUS_OK)
        add_list(adding->reach, json_get_text(snapshot->json, "manifest-list"), size_bytes, &list);
    arena_release(&arena);
    return tolerate_damage(adding->reach, status, err);
}

enum status reach_add(struct reach *reach, const struct table *table, const bool *chosen, struct error *err)
{
    struct arena arena = {0};
    struct adding adding = {reach, ARENA_ARRAY(&arena, const struct snapshot *, table->snapshot_count)};
    size_t count = 0;

    for (size_t i = 0; i < table->snapshot_count; i++) {
        const char *uri = json_get_text(table->snapshots[i].json, "manifest-list");

        bool is_chosen = !chosen || chosen[i];

        if (is_chosen && !(uri && has(reach, uri)))
            adding.snapshots[count++] = &table->snapshots[i];
    }
    enum status status = manifest_run_parallel(table, reach->cancel, count, read_list, &adding, err);
    arena_release(&arena);
    return status;
}

struct visiting {
    struct reach *reach;
    const struct manifest *manifests;
    uri_visitor *visit;
    void *context;
};

/* One thread's files, which wait so that the lock is taken seldom. Each is a size and a URI. */
struct batch {
    const struct visiting *visiting;
    struct buffer files;
    bool refused; /* by the visitor, whose failures are never tolerated */
};

static enum status flush_batch(struct batch *batch, struct error *err)
{
    const struct visiting *visiting = batch->visiting;
    enum status status = STATUS_OK;

    pthread_mutex_lock(&visiting->reach->mutex);
    for (size_t at = 0; status == STATUS_OK && at < batch->files.size;) {
        const char *uri = (const char *)batch->files.data + at + sizeof(int64_t);

        status = visiting->visit(visiting->context, uri,
                                 (int64_t)bytes_read_le(batch->files.data + at, sizeof(int64_t)), err);
        at += sizeof(int64_t) + strlen(uri) + 1;
    }
    pthread_mutex_unlock(&visiting->reach->mutex);
    buffer_resize(&batch->files, 0);
    batch->refused = status != STATUS_OK;
    return status;
}

static enum status gather_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct batch *batch = context;

    if (entry->status == ENTRY_DELETED)
        return STATUS_OK;
    buffer_add_le(&batch->files, (uint64_t)entry->file.size_bytes, sizeof(int64_t));
    buffer_add(&batch->files, entry->file.path, strlen(entry->file.path) + 1);
    return batch->files.size >= BATCH_BYTES ? flush_batch(batch, err) : STATUS_OK;
}

static enum status read_entries(void *context, struct manifest_reader *reader, size_t index,
                                struct error *err)
{
    struct batch batch = {.visiting = context};
    const struct manifest *manifest = &batch.visiting->manifests[index];

    if (manifest->key_metadata.size > 0)
        return error_set(err, STATUS_UNSUPPORTED, "%s is encrypted", manifest->path);
    enum status status = manifest_read(reader, manifest, WITHOUT_PARTITION, gather_entry, &batch, err);

    if (status == STATUS_OK)
        status = flush_batch(&batch, err);
    buffer_free(&batch.files);
    return batch.refused ? status : tolerate_damage(batch.visiting->reach, status, err);
}

enum status reach_visit(struct reach *reach, const struct table *table, struct reach_mark from,
                        struct reach_mark to, uri_visitor *visit, void *context, struct error *err)
{
    if (to.manifests > from.manifests) {
        struct visiting visiting = {reach, reach->manifests + from.manifests, visit, context};

        TRY(manifest_run_parallel(table, reach->cancel, to.manifests - from.manifests, read_entries,
                                  &visiting, err));
    }
    return reach_visit_manifests(reach, from, to, visit, context, err);
}

enum status reach_visit_manifests(const struct reach *reach, struct reach_mark from, struct reach_mark to,
                                  uri_visitor *visit, void *context, struct error *err)
{
    for (size_t i = from.manifests; i < to.manifests; i++)
        TRY(visit(context, reach->manifests[i].path, reach->manifests[i].length, err));
    for (size_t i = from.lists; i < to.lists; i++)
        TRY(visit(context, reach->lists[i].uri, reach->lists[i].size_bytes, err));
    return STATUS_OK;
}

enum status reach_statistics(const struct table *table, const bool *chosen, bool unlisted, uri_visitor *visit,
                             void *context, struct error *err)
{
    static const char *const keys[] = {"statistics", "partition-statistics"};

    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        const struct json *list = json_get(table->json, keys[k]);

        for (size_t i = 0; i < json_length(list); i++) {
            const struct json *file = json_at(list, i);
            const char *uri = json_get_text(file, "statistics-path");
            const struct snapshot *snapshot =
                table_snapshot(table, json_get_int64(file, "snapshot-id", NO_SNAPSHOT));

            if (!uri)
                return error_set(err, STATUS_CORRUPT, "an item of \"%s\" in %s names no file", keys[k],
                                 table->metadata_location);

            bool is_chosen = unlisted;

            if (snapshot)
                is_chosen = !chosen || chosen[snapshot - table->snapshots];
            if (is_chosen)
                TRY(visit(context, uri, json_get_int64(file, "file-size-in-bytes", 0), err));
        }
    }
    return STATUS_OK;
}

enum status reach_metadata_log(const struct table *table, uri_visitor *visit, void *context,
                               struct error *err)
{
    const struct json *log = json_get(table->json, "metadata-log");

    for (size_t i = 0; i < json_length(log); i++) {
        const char *uri = json_get_text(json_at(log, i), "metadata-file");

        if (uri)
            TRY(visit(context, uri, 0, err));
    }
    return STATUS_OK;
}
