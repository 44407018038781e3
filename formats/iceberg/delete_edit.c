#include "formats/iceberg/delete_edit.h"

#include "base/map.h"

#include <stdlib.h>

struct kept_file {
    struct bytes partition;
    const char *canonical_path;
    int64_t sequence_number;
    int64_t created_at; /* the sequence number before which nothing could name its path, or UNSET */
};

/* A delete manifest's live files; or a data manifest's that stay, in the partitions to clean up. */
struct content {
    struct delete_set deletes;
    struct kept_file *files;
    size_t file_count;
    uint64_t *other_paths; /* sorted hashes of the canonical paths that stay in other partitions */
    size_t other_count;
    int64_t min_sequence_number; /* of all data files that stay */
};

struct reading {
    struct delete_edit *edit;
    const struct table *table;
    struct content *content;
};

/* The sequence number at which the file's path came into being, or UNSET. The file sequence number does not
 * tell, since another tool may add a path again while older position deletes still apply to it. Only Sinter's
 * own outputs are known to have had new paths. */
static int64_t created_at(const struct table *table, const struct manifest_entry *entry)
{
    const struct snapshot *snapshot = table_snapshot(table, entry->snapshot_id);
    const char *job_id = snapshot ? snapshot_summary(snapshot, JOB_ID_PROPERTY) : NULL;

    return job_id && strstr(entry->file.path, job_id) ? snapshot->sequence_number : UNSET;
}

static uint64_t path_hash(const char *path)
{
    struct arena scratch = {0};
    uint64_t hash = hash_bytes(bytes_of_text(storage_canonical(&scratch, path)), 0);

    arena_release(&scratch);
    return hash;
}

static int by_hash(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return COMPARE(a, b);
}

static enum status read_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct reading *reading = context;
    struct arena *arena = reading->edit->files->arena;
    struct content *content = reading->content;

    (void)err;
    if (entry->status == ENTRY_DELETED)
        return STATUS_OK;
    if (entry->file.content != CONTENT_DATA) {
        *ARENA_PUSH(arena, content->deletes.items, content->deletes.count) =
            delete_file_of(arena, reading->table, entry);
    } else if (!map_find(reading->edit->removed_paths, bytes_of_text(entry->file.path))) {
        content->min_sequence_number = MIN(content->min_sequence_number, entry->sequence_number);
        if (map_find(reading->edit->change->cleanup_partitions, entry->file.partition))
            *ARENA_PUSH(arena, content->files, content->file_count) =
                (struct kept_file){arena_copy(arena, entry->file.partition),
                                   storage_canonical(arena, arena_strdup(arena, entry->file.path)),
                                   entry->sequence_number, created_at(reading->table, entry)};
        else
            *ARENA_PUSH(arena, content->other_paths, content->other_count) = path_hash(entry->file.path);
    }
    return STATUS_OK;
}

static enum status content_of(struct delete_edit *edit, struct manifest_reader *reader,
                              const struct manifest *manifest, const struct content **out, struct error *err)
{
    struct arena *arena = edit->files->arena;

    if (!edit->contents)
        edit->contents = map_in(arena);
    if ((*out = map_get(edit->contents, bytes_of_text(manifest->path))))
        return STATUS_OK;
    struct content *content = ARENA_NEW(arena, struct content);

    *out = content;
    content->min_sequence_number = INT64_MAX;
    TRY(manifest_read(reader, manifest, manifest->holds_deletes ? WITH_METRICS : WITHOUT_METRICS, read_entry,
                      &(struct reading){edit, reader->table, content}, err));
    if (content->other_count > 0)
        qsort(content->other_paths, content->other_count, sizeof *content->other_paths, by_hash);
    map_put(arena, edit->contents, arena_copy(arena, bytes_of_text(manifest->path)), content);
    return STATUS_OK;
}

static bool has_live_deletes(const struct manifest *manifest)
{
    return manifest->holds_deletes && manifest_may_be_live(manifest);
}

static struct map *identities_of(struct arena *arena, const struct delete_set *set)
{
    struct map *identities = map_in(arena);

    for (size_t i = 0; i < set->count; i++)
        map_put(arena, identities, bytes_of_text(set->items[i]->identity), set->items[i]);
    return identities;
}

/* The data files of the new snapshot, as far as they decide which delete files can be dropped. */
struct remainder {
    struct arena *arena;
    struct map *by_partition; /* of struct content */
    struct map *by_path;      /* of struct kept_file */
    const struct content **manifests;
    size_t manifest_count;
    int64_t min_sequence_number;
    bool whole; /* every data manifest has been read, and not only those of the partitions to clean up */
};

static void keep(struct remainder *remainder, const struct kept_file *file)
{
    struct content *partition = map_get(remainder->by_partition, file->partition);

    if (!partition)
        map_put(remainder->arena, remainder->by_partition, file->partition,
                partition = ARENA_NEW(remainder->arena, struct content));
    *ARENA_PUSH(remainder->arena, partition->files, partition->file_count) = *file;
    map_put(remainder->arena, remainder->by_path, bytes_of_text(file->canonical_path), file);
    remainder->min_sequence_number = MIN(remainder->min_sequence_number, file->sequence_number);
}

static enum status find_remainder(struct delete_edit *edit, struct manifest_reader *reader,
                                  const struct manifest_list *list, bool whole, struct remainder *remainder,
                                  struct error *err)
{
    const struct file_change *change = edit->change;

    *remainder = (struct remainder){.arena = reader->arena,
                                    .by_partition = map_in(reader->arena),
                                    .by_path = map_in(reader->arena),
                                    .min_sequence_number = INT64_MAX,
                                    .whole = whole};
    for (const struct manifest *manifest = list->items; manifest < list->items + list->count; manifest++) {
        const struct content *content;

        if (manifest->holds_deletes || !manifest_may_be_live(manifest))
            continue;
        if (!whole && change->may_hold && !change->may_hold(change->context, manifest))
            continue;
        TRY(content_of(edit, reader, manifest, &content, err));
        *ARENA_PUSH(reader->arena, remainder->manifests, remainder->manifest_count) = content;
        remainder->min_sequence_number = MIN(remainder->min_sequence_number, content->min_sequence_number);
        for (size_t i = 0; i < content->file_count; i++)
            keep(remainder, &content->files[i]);
    }
    for (size_t i = 0; i < change->added_count; i++) {
        struct kept_file *file = ARENA_NEW(reader->arena, struct kept_file);

        *file = (struct kept_file){
            change->added[i].partition, change->added[i].path,
            change->added_sequence_number == UNSET ? INT64_MAX : change->added_sequence_number, INT64_MAX};
        keep(remainder, file);
    }
    return STATUS_OK;
}

static bool may_name_many_files(const struct delete_file *deletes)
{
    return deletes->content == CONTENT_POSITION_DELETES && !deletes->target;
}

/* Reads the position-delete files that have no single target, each once, and notes in edit->named which of
 * the removed files they name. */
static void read_named_paths(struct delete_edit *edit, struct arena *scratch, struct delete_set found)
{
    const struct file_change *change = edit->change;
    struct arena *arena = edit->files->arena;
    struct delete_set unread = {0};

    for (size_t i = 0; change->named_by && i < found.count; i++) {
        if (may_name_many_files(found.items[i]) &&
            !map_find(edit->read, bytes_of_text(found.items[i]->identity)))
            *ARENA_PUSH(scratch, unread.items, unread.count) = found.items[i];
    }
    const struct map *named = NULL;

    if (unread.count > 0)
        named = change->named_by(change->context, scratch, &unread);

    for (size_t i = 0; named && i < unread.count; i++)
        map_put(arena, edit->read, bytes_of_text(unread.items[i]->identity), edit);
    for (size_t i = 0; named && i < change->removed_count; i++) {
        if (map_find(named, bytes_of_text(storage_canonical(scratch, change->removed[i].path))))
            map_put(arena, edit->named, bytes_of_text(change->removed[i].path), edit);
    }
}

static void mark_lost(struct delete_edit *edit, struct arena *scratch, const struct delete_index *unapplied,
                      bool *lost)
{
    const struct file_change *change = edit->change;

    read_named_paths(edit, scratch,
                     delete_index_find(unapplied, scratch, change->removed, change->removed_count));
    for (size_t i = 0; unapplied->all.count > 0 && i < change->removed_count; i++) {
        struct delete_set found = delete_index_find(unapplied, scratch, &change->removed[i], 1);

        /* A delete file that could not be read is taken to name the file. */
        lost[i] = found.count > 0 && map_find(edit->named, bytes_of_text(change->removed[i].path));
        for (size_t j = 0; j < found.count; j++)
            lost[i] |= !map_find(edit->read, bytes_of_text(found.items[j]->identity));
    }
}

/* A later equality delete holds for the added files, unless it compares a column that they were written
 * without. */
static bool holds_for_added(const struct file_change *change, const struct delete_file *deletes)
{
    for (size_t i = 0; change->added_schema && i < deletes->equality_ids.count; i++) {
        if (!schema_field(change->added_schema, (int)deletes->equality_ids.items[i].count))
            return false;
    }
    return deletes->content == CONTENT_EQUALITY_DELETES && change->added_sequence_number != UNSET &&
           deletes->file.sequence_number > change->added_sequence_number;
}

/* A data file may have one deletion vector, which hides its other position deletes (spec, "Deletion
 * Vectors"). */
static bool has_other_positions(struct arena *arena, const struct delete_index *unapplied,
                                const struct planned_file *file)
{
    struct delete_set others = delete_index_find(unapplied, arena, file, 1);

    for (size_t i = 0; i < others.count; i++) {
        if (others.items[i]->content == CONTENT_POSITION_DELETES)
            return true;
    }
    return false;
}

static enum status find_uncovered(struct delete_edit *edit, struct manifest_reader *reader,
                                  const struct manifest_list *list, const struct delete_index *unapplied,
                                  struct error *err)
{
    const struct file_change *change = edit->change;
    struct remainder remainder;

    if (change->covered_count == 0)
        return STATUS_OK;
    TRY(find_remainder(edit, reader, list, false, &remainder, err));
    edit->uncovered = map_in(edit->files->arena);
    for (const struct planned_file *file = change->covered; file < change->covered + change->covered_count;
         file++) {
        bool is_gone =
            !map_find(remainder.by_path, bytes_of_text(storage_canonical(reader->arena, file->path)));
        bool uses_vectors = reader->table->format_version >= FIRST_VERSION_WITH_LINEAGE;

        if (is_gone || (uses_vectors && has_other_positions(reader->arena, unapplied, file)))
            map_put(edit->files->arena, edit->uncovered, bytes_of_text(file->path), file);
    }
    return STATUS_OK;
}

enum status delete_edit_check(struct delete_edit *edit, struct manifest_reader *reader,
                              const struct manifest_list *list, bool *lost, struct error *err)
{
    const struct file_change *change = edit->change;
    struct delete_index unapplied = {.arena = reader->arena};
    struct map *applied = identities_of(reader->arena, &change->applied);

    edit->live = map_in(edit->files->arena);
    for (size_t i = 0; !edit->contents && i < list->count; i++) {
        if (has_live_deletes(&list->items[i]))
            manifest_expect(reader, &list->items[i]);
    }
    for (size_t i = 0; (change->removed_count > 0 || change->cleanup_partitions) && i < list->count; i++) {
        const struct content *content = NULL;

        if (has_live_deletes(&list->items[i]))
            TRY(content_of(edit, reader, &list->items[i], &content, err));
        for (size_t j = 0; content && j < content->deletes.count; j++) {
            const struct delete_file *deletes = content->deletes.items[j];

            if (map_find(applied, bytes_of_text(deletes->identity)))
                map_put(edit->files->arena, edit->live, bytes_of_text(deletes->identity), deletes);
            else if (!holds_for_added(change, deletes))
                delete_index_add(&unapplied, deletes);
        }
    }
    mark_lost(edit, reader->arena, &unapplied, lost);
    return find_uncovered(edit, reader, list, &unapplied, err);
}

static bool has_path(const struct remainder *remainder, const char *canonical_path)
{
    uint64_t hash = path_hash(canonical_path);

    for (size_t i = 0; i < remainder->manifest_count; i++) {
        const struct content *content = remainder->manifests[i];

        if (content->other_count > 0 &&
            bsearch(&hash, content->other_paths, content->other_count, sizeof hash, by_hash))
            return true;
    }
    return map_find(remainder->by_path, bytes_of_text(canonical_path)) != NULL;
}

static bool still_applies(const struct delete_file *deletes, const struct remainder *remainder)
{
    const struct content *partition = map_get(remainder->by_partition, deletes->file.partition);
    bool may_be_older =
        deletes->content == CONTENT_POSITION_DELETES && deletes->file_sequence_number != UNSET;

    if (deletes->global)
        return remainder->min_sequence_number < deletes->file.sequence_number;
    if (deletes->target)
        return has_path(remainder, deletes->target);
    for (size_t i = 0; partition && i < partition->file_count; i++) {
        const struct kept_file *file = &partition->files[i];

        bool predates_file = may_be_older && deletes->file_sequence_number < file->created_at;

        if (!predates_file &&
            delete_can_reach(deletes->content, deletes->file.sequence_number, file->sequence_number))
            return true;
    }
    return false;
}

struct cleanup {
    struct delete_edit *edit;
    struct manifest_reader *reader;
    const struct manifest_list *list;
    struct map *merged;  /* by identity */
    struct map *removed; /* by canonical path */
    struct remainder remainder;
};

/* A delete file that can apply outside its partition is dropped only once every data manifest has been read.
 * Some readers apply position deletes to their one target whichever partition that is in, and a manifest list
 * may misstate its manifests' minimum sequence numbers. */
static enum status decide_drop(struct cleanup *cleanup, const struct delete_file *deletes, bool *drop,
                               struct error *err)
{
    bool may_apply_elsewhere =
        deletes->global || (deletes->target && !map_find(cleanup->removed, bytes_of_text(deletes->target)));

    *drop = map_find(cleanup->merged, bytes_of_text(deletes->identity)) != NULL;
    if (*drop ||
        (!deletes->global && !map_find(cleanup->edit->change->cleanup_partitions, deletes->file.partition)))
        return STATUS_OK;
    if (!cleanup->remainder.arena)
        TRY(find_remainder(cleanup->edit, cleanup->reader, cleanup->list, false, &cleanup->remainder, err));
    if (may_apply_elsewhere && !cleanup->remainder.whole && !still_applies(deletes, &cleanup->remainder))
        TRY(find_remainder(cleanup->edit, cleanup->reader, cleanup->list, true, &cleanup->remainder, err));
    *drop = !still_applies(deletes, &cleanup->remainder);
    return STATUS_OK;
}

static enum status choose_dropped(struct delete_edit *edit, struct manifest_reader *reader,
                                  const struct manifest_list *list, uint64_t *hash, struct error *err)
{
    struct arena *arena = edit->files->arena;
    struct cleanup cleanup = {.edit = edit,
                              .reader = reader,
                              .list = list,
                              .merged = identities_of(reader->arena, &edit->change->merged),
                              .removed = map_in(reader->arena)};

    for (size_t i = 0; i < edit->change->removed_count; i++)
        map_put(reader->arena, cleanup.removed,
                bytes_of_text(storage_canonical(reader->arena, edit->change->removed[i].path)), edit);
    for (size_t i = 0; i < list->count; i++) {
        struct bytes path = bytes_of_text(list->items[i].path);
        const struct content *content = NULL;

        if (has_live_deletes(&list->items[i]))
            TRY(content_of(edit, reader, &list->items[i], &content, err));
        for (size_t j = 0; content && j < content->deletes.count; j++) {
            const struct delete_file *deletes = content->deletes.items[j];
            bool drop;

            TRY(decide_drop(&cleanup, deletes, &drop, err));
            if (!drop)
                continue;
            *ARENA_PUSH(arena, edit->dropped.items, edit->dropped.count) = deletes;
            *hash += hash_bytes(bytes_of_text(deletes->identity), hash_bytes(path, 0));
            if (!map_find(edit->replaced, path))
                map_put(arena, edit->replaced, arena_copy(arena, path), edit);
        }
    }
    return STATUS_OK;
}

struct carrying {
    struct arena *arena;
    struct manifest_writer *writer;
    const struct map *dropped;
    const struct table *table;
    int64_t snapshot_id;
};

static enum status carry(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct carrying *carrying = context;
    struct manifest_entry carried = *entry;

    if (entry->status == ENTRY_DELETED)
        return STATUS_OK;
    carried.status = ENTRY_EXISTING;
    if (map_find(carrying->dropped,
                 bytes_of_text(delete_file_of(carrying->arena, carrying->table, entry)->identity))) {
        carried.status = ENTRY_DELETED;
        carried.snapshot_id = carrying->snapshot_id;
    }
    return manifest_writer_add(carrying->writer, &carried, err);
}

enum status delete_edit_write(struct delete_edit *edit, struct manifest_reader *reader,
                              const struct manifest_list *list, struct error *err)
{
    struct carrying carrying = {
        .arena = reader->arena, .table = reader->table, .snapshot_id = edit->files->snapshot_id};
    uint64_t hash = 0;

    edit->dropped = (struct delete_set){0};
    edit->replaced = map_in(edit->files->arena);
    if (edit->change->cleanup_partitions)
        TRY(choose_dropped(edit, reader, list, &hash, err));
    if (edit->dropped.count > 0 && hash == edit->carried_for)
        return STATUS_OK;
    edit->carried = (struct manifest_list){0};
    edit->carried_for = 0;
    carrying.dropped = identities_of(reader->arena, &edit->dropped);
    carrying.writer = manifest_writer_open(reader->arena, reader->table, edit->files, &edit->carried);
    for (size_t i = 0; i < list->count; i++) {
        if (map_find(edit->replaced, bytes_of_text(list->items[i].path)))
            TRY(manifest_read(reader, &list->items[i], WITH_METRICS, carry, &carrying, err));
    }
    TRY(manifest_writer_finish(carrying.writer, err));
    edit->carried_for = hash;
    return STATUS_OK;
}
