#include "formats/iceberg/snapshot_summary.h"

#include "base/map.h"

struct tally {
    int64_t files;
    int64_t records;
};

/* Java leaves out the counters of a change that are zero. */
static void put_change(struct json *summary, const char *key, int64_t value)
{
    if (value > 0)
        json_put_digits(summary, key, value);
}

/* A total that the parent does not know stays unknown. */
static void put_total(struct json *summary, const struct snapshot *parent, const char *key,
                      int64_t difference)
{
    int64_t before = parent ? snapshot_counter(parent, key, UNSET) : 0;

    if (before != UNSET && before + difference >= 0)
        json_put_digits(summary, key, before + difference);
}

static void put_list_totals(struct json *summary, const struct manifest_list *list)
{
    struct tally data = {0}, deletes = {0};

    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *manifest = &list->items[i];
        struct tally *tally = manifest->holds_deletes ? &deletes : &data;

        tally->files += manifest->file_counts[ENTRY_ADDED] + manifest->file_counts[ENTRY_EXISTING];
        tally->records += manifest->row_counts[ENTRY_ADDED] + manifest->row_counts[ENTRY_EXISTING];
    }
    json_put_digits(summary, "total-data-files", data.files);
    json_put_digits(summary, "total-records", data.records);
    json_put_digits(summary, "total-delete-files", deletes.files);
}

/* The files that a change adds, or removes, by their content. */
struct side {
    struct tally of[CONTENT_EQUALITY_DELETES + 1];
    int64_t vectors; /* among the position deletes */
    int64_t bytes;
};

struct counting {
    struct arena *arena;
    struct map *partitions;
};

static void count(struct counting *counting, struct side *side, enum file_content content,
                  struct bytes partition, int64_t records, int64_t bytes)
{
    side->of[content].files++;
    side->of[content].records += records;
    side->bytes += bytes;
    map_put(counting->arena, counting->partitions, partition, side);
}

static void put_side(struct arena *arena, struct json *summary, const struct side *side, const char *for_data,
                     const char *for_others)
{
    const struct tally *positions = &side->of[CONTENT_POSITION_DELETES],
                       *equalities = &side->of[CONTENT_EQUALITY_DELETES];

    put_change(summary, arena_printf(arena, "%s-data-files", for_data), side->of[CONTENT_DATA].files);
    put_change(summary, arena_printf(arena, "%s-records", for_data), side->of[CONTENT_DATA].records);
    put_change(summary, arena_printf(arena, "%s-files-size", for_others), side->bytes);
    put_change(summary, arena_printf(arena, "%s-delete-files", for_others),
               positions->files + equalities->files);
    put_change(summary, arena_printf(arena, "%s-position-delete-files", for_others),
               positions->files - side->vectors);
    put_change(summary, arena_printf(arena, "%s-dvs", for_others), side->vectors);
    put_change(summary, arena_printf(arena, "%s-position-deletes", for_others), positions->records);
    put_change(summary, arena_printf(arena, "%s-equality-delete-files", for_others), equalities->files);
    put_change(summary, arena_printf(arena, "%s-equality-deletes", for_others), equalities->records);
}

void summary_write(struct arena *arena, const struct file_change *change, const struct delete_set *dropped,
                   const struct snapshot *parent, const struct manifest_list *list, struct json *summary)
{
    struct counting counting = {arena, map_in(arena)};
    struct side added = {0}, removed = {0};

    for (size_t i = 0; i < change->added_count + change->added_delete_count; i++) {
        const struct data_file *file;

        if (i < change->added_count)
            file = &change->added[i];
        else
            file = &change->added_deletes[i - change->added_count].file;

        added.vectors += file->content_size.present;
        count(&counting, &added, file->content, file->partition, file->record_count,
              file->content_size.present ? file->content_size.value : file->size_bytes);
    }
    for (size_t i = 0; i < change->removed_count; i++) {
        const struct planned_file *file = &change->removed[i];

        count(&counting, &removed, CONTENT_DATA, file->partition, file->record_count, file->size_bytes);
    }
    for (size_t i = 0; i < dropped->count; i++) {
        const struct delete_file *deletes = dropped->items[i];
        const struct planned_file *file = &deletes->file;

        removed.vectors += deletes->offset.present;
        count(&counting, &removed, deletes->content, file->partition, file->record_count, file->size_bytes);
    }
    json_put_text(summary, "operation", change->operation);
    put_side(arena, summary, &added, "added", "added");
    put_side(arena, summary, &removed, "deleted", "removed");
    json_put_digits(summary, "changed-partition-count", (int64_t)map_size(counting.partitions));
    put_list_totals(summary, list);
    put_total(summary, parent, "total-files-size", added.bytes - removed.bytes);
    put_total(summary, parent, "total-position-deletes",
              added.of[CONTENT_POSITION_DELETES].records - removed.of[CONTENT_POSITION_DELETES].records);
    put_total(summary, parent, "total-equality-deletes", -removed.of[CONTENT_EQUALITY_DELETES].records);
    for (struct json_member member = {0}; json_next(change->summary, &member);)
        json_put_copy(summary, member.key, member.value);
}
