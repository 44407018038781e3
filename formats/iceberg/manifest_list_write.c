/* Writing a snapshot's manifest list (spec, "Manifest Lists"). */
#include "formats/iceberg/manifest_write.h"

#include "formats/iceberg/locations.h"
#include "formats/iceberg/manifest_schema.h"

#include <inttypes.h>

static void write_partition_summaries(struct buffer *out, const struct manifest *manifest)
{
    avro_write_optional(out, manifest->partitions != NULL);
    if (!manifest->partitions)
        return;
    if (manifest->partition_count)
        buffer_add_zigzag(out, (int64_t)manifest->partition_count);
    for (size_t i = 0; i < manifest->partition_count; i++) {
        const struct field_summary *summary = &manifest->partitions[i];

        buffer_add_byte(out, summary->contains_null);
        if (avro_write_optional(out, summary->contains_nan != UNSET))
            buffer_add_byte(out, (uint8_t)summary->contains_nan);
        avro_write_optional_bytes(out, summary->lower_bound);
        avro_write_optional_bytes(out, summary->upper_bound);
    }
    buffer_add_zigzag(out, 0);
}

/* A new manifest takes its snapshot's sequence number (spec, "Sequence Number Inheritance"). */
static int64_t or_inherited(int64_t own, int64_t of_snapshot)
{
    return own == UNSET ? of_snapshot : own;
}

/* The counts are optional fields in version 1. */
static void write_counts(struct buffer *out, bool v1, const int64_t counts[ENTRY_STATUS_COUNT])
{
    static const enum entry_status order[] = {ENTRY_ADDED, ENTRY_EXISTING, ENTRY_DELETED};

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        if (v1)
            avro_write_optional(out, true);
        buffer_add_zigzag(out, counts[order[i]]);
    }
}

/* The fields are in the order of manifest_list_schema(). */
static void write_list_entry(struct buffer *out, bool v1, int64_t sequence_number,
                             const struct manifest *manifest)
{
    avro_write_bytes(out, bytes_of_text(manifest->path));
    buffer_add_zigzag(out, manifest->length);
    buffer_add_zigzag(out, manifest->spec_id);
    if (!v1) {
        buffer_add_zigzag(out, manifest->holds_deletes);
        buffer_add_zigzag(out, or_inherited(manifest->sequence_number, sequence_number));
        buffer_add_zigzag(out, or_inherited(manifest->min_sequence_number, sequence_number));
    }
    buffer_add_zigzag(out, manifest->added_snapshot_id);
    write_counts(out, v1, manifest->file_counts);
    write_counts(out, v1, manifest->row_counts);
    write_partition_summaries(out, manifest);
    avro_write_optional_bytes(out, manifest->key_metadata);
}

static bool needs_row_ids(const struct manifest *manifest)
{
    return !manifest->holds_deletes && !manifest->first_row_id.present;
}

int64_t manifest_list_new_rows(const struct manifest_list *list)
{
    int64_t rows = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (needs_row_ids(&list->items[i]))
            rows +=
                MAX(list->items[i].row_counts[ENTRY_ADDED] + list->items[i].row_counts[ENTRY_EXISTING], 0);
    }
    return rows;
}

enum status manifest_list_write(const struct table *table, struct snapshot_files *files,
                                const struct manifest_list *list, const char **uri, struct error *err)
{
    int64_t sequence_number = table->last_sequence_number + 1;
    bool v1 = table->format_version == 1;
    bool lineage = table->format_version >= FIRST_VERSION_WITH_LINEAGE;
    int64_t next_row_id = table_next_row_id(table);
    struct arena scratch = {0};
    struct avro_writer avro;
    enum codec codec = manifest_codec(table);

    if (lineage && (next_row_id < 0 || next_row_id > INT64_MAX / 2))
        return error_set(err, STATUS_CORRUPT, "%s has no valid next-row-id", table->metadata_location);
    /* The list ends at its first NULL, which leaves out the keys of later format versions. */
    const char *const header[] = {
        "snapshot-id",
        arena_printf(&scratch, "%" PRId64, files->snapshot_id),
        "parent-snapshot-id",
        table->current ? arena_printf(&scratch, "%" PRId64, table->current->id) : "null",
        "format-version",
        arena_printf(&scratch, "%d", table->format_version),
        v1 ? NULL : "sequence-number",
        arena_printf(&scratch, "%" PRId64, sequence_number),
        lineage ? "first-row-id" : NULL,
        arena_printf(&scratch, "%" PRId64, next_row_id),
        NULL,
    };
    avro_writer_open(&scratch, manifest_list_schema(&scratch, table->format_version), codec, header, &avro);
    for (size_t i = 0; i < list->count; i++) {
        write_list_entry(avro.record, v1, sequence_number, &list->items[i]);
        if (lineage) {
            const struct manifest *manifest = &list->items[i];

            struct optional_long first_row_id = manifest->first_row_id;

            if (needs_row_ids(manifest))
                first_row_id = (struct optional_long){true, next_row_id};
            avro_write_optional_long(avro.record, first_row_id.present, first_row_id.value);
            next_row_id += manifest_list_new_rows(&(struct manifest_list){&list->items[i], 1});
        }
        avro_writer_end_record(&avro);
    }

    *uri = location_of_metadata(files->arena, table,
                                arena_printf(&scratch, "snap-%" PRId64 "-%d-%s.avro", files->snapshot_id,
                                             files->written++, files->name));
    enum status status = storage_write(table->storage, files->recorder, *uri, avro_writer_finish(&avro), err);
    arena_release(&scratch);
    return status;
}
