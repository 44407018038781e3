#include "evaluator/imports.h"

#include "base/text.h"
#include "formats/iceberg/outside_folders.h"
#include "formats/iceberg/reach.h"

#include <stdlib.h>

static void mark_ancestry(const struct table *table, int64_t id, bool *examined)
{
    for (const struct snapshot *snapshot = table_snapshot(table, id);
         snapshot && !examined[snapshot - table->snapshots];
         snapshot = table_snapshot(table, snapshot->parent_id))
        examined[snapshot - table->snapshots] = true;
}

/* A flag for each of the table's snapshots. */
static bool *find_examined(struct arena *arena, const struct imports *imports, const struct table *table)
{
    bool *examined = ARENA_ARRAY(arena, bool, table->snapshot_count);

    mark_ancestry(table, imports->head_id, examined);
    for (const char *id = imports->other_heads, *end; id && (end = strchr(id, ' ')); id = end + 1)
        mark_ancestry(table, strtoll(id, NULL, 10), examined);
    return examined;
}

/* Marks the parents of the chosen snapshots, or of all for NULL. */
static bool *find_parents(struct arena *arena, const struct table *table, const bool *chosen)
{
    bool *parents = ARENA_ARRAY(arena, bool, table->snapshot_count);

    for (size_t i = 0; i < table->snapshot_count; i++) {
        const struct snapshot *parent = table_snapshot(table, table->snapshots[i].parent_id);

        if (parent && (!chosen || chosen[i]))
            parents[parent - table->snapshots] = true;
    }
    return parents;
}

static void note_all_examined(struct arena *arena, struct imports *imports, const struct table *table)
{
    const bool *has_child = find_parents(arena, table, NULL);
    struct buffer *others = buffer_in(arena);

    imports->head_id = table_current_id(table);
    for (size_t i = 0; i < table->snapshot_count; i++) {
        if (!has_child[i] && table->snapshots[i].id != imports->head_id)
            buffer_printf(others, "%lld ", (long long)table->snapshots[i].id);
    }
    imports->other_heads = others->size > 0 ? buffer_text(others) : NULL;
    imports->complete = true;
}

static struct outside_folders folders_of(struct arena *arena, const struct imports *imports,
                                         const struct table *table)
{
    struct outside_folders folders = {.arena = arena, .location = table->location};

    outside_folders_add_text(&folders, imports->folders);
    return folders;
}

static enum status add_file(void *folders, const char *uri, int64_t size_bytes, struct error *err)
{
    (void)size_bytes;
    (void)err;
    outside_folders_add_file(folders, uri);
    return STATUS_OK;
}

/* The files that the metadata itself names. */
static void add_named_files(struct outside_folders *folders, const struct table *table, const bool *examined)
{
    static const char *const statistics_keys[] = {"statistics", "partition-statistics"};

    outside_folders_add_file(folders, table->metadata_location);
    for (size_t i = 0; i < table->snapshot_count; i++) {
        const char *list = examined[i] ? NULL : json_get_text(table->snapshots[i].json, "manifest-list");

        if (list)
            outside_folders_add_file(folders, list);
    }
    for (size_t i = 0; i < COUNT_OF(statistics_keys); i++) {
        const struct json *files = json_get(table->json, statistics_keys[i]);

        for (size_t k = 0; k < json_length(files); k++) {
            const char *uri = json_get_text(json_at(files, k), "statistics-path");

            if (uri)
                outside_folders_add_file(folders, uri);
        }
    }
}

/* An append keeps every file of its parent, so a scan of the current snapshot has seen those too. */
static void mark_scanned(const struct table *table, bool *examined)
{
    const struct snapshot *snapshot = table->current;

    while (snapshot && !examined[snapshot - table->snapshots]) {
        bool is_append = text_equal(snapshot_summary(snapshot, "operation"), "append");

        examined[snapshot - table->snapshots] = true;
        snapshot = is_append ? table_snapshot(table, snapshot->parent_id) : NULL;
    }
}

void imports_update(struct arena *arena, struct imports *imports, const struct table *table,
                    const char *scanned)
{
    struct outside_folders folders = folders_of(arena, imports, table);
    bool *examined = find_examined(arena, imports, table);

    add_named_files(&folders, table, examined);
    if (scanned) {
        outside_folders_add_text(&folders, scanned);
        mark_scanned(table, examined);
    }
    imports->folders = outside_folders_text(&folders);
    imports->complete = false;
    if (!memchr(examined, false, table->snapshot_count))
        note_all_examined(arena, imports, table);
}

static enum status read_unexamined(struct arena *scratch, const struct imports *imports,
                                   const struct table *table, struct outside_folders *folders,
                                   struct error *err)
{
    const bool *examined = find_examined(scratch, imports, table);
    bool *wanted = ARENA_ARRAY(scratch, bool, table->snapshot_count);
    struct reach *known = reach_in(scratch, NULL), *added = reach_excluding(scratch, known);

    for (size_t i = 0; i < table->snapshot_count; i++)
        wanted[i] = !examined[i];
    /* What a snapshot has taken over from a parent that is examined needs no reading. */
    bool *known_parents = find_parents(scratch, table, wanted);

    for (size_t i = 0; i < table->snapshot_count; i++)
        known_parents[i] &= examined[i];
    enum status status = reach_add(known, table, known_parents, err);

    if (status != STATUS_CORRUPT)
        TRY(status);
    TRY(reach_add(added, table, wanted, err));
    return reach_visit(added, table, (struct reach_mark){0}, reach_end(added), add_file, folders, err);
}

enum status imports_complete(struct arena *arena, struct imports *imports, const struct table *table,
                             struct error *err)
{
    struct outside_folders folders = folders_of(arena, imports, table);
    struct arena scratch = {0};
    enum status status = read_unexamined(&scratch, imports, table, &folders, err);

    arena_release(&scratch);
    imports->folders = outside_folders_text(&folders);
    if (status == STATUS_OK)
        note_all_examined(arena, imports, table);
    return status;
}

void imports_note_move(struct arena *arena, struct imports *imports, const struct table *table,
                       const char *location)
{
    struct outside_folders folders = folders_of(arena, imports, table);

    /* Any file in the old location stands for that folder. */
    outside_folders_add_file(&folders, arena_printf(arena, "%s/file", location));
    imports->folders = outside_folders_text(&folders);
}
