/* Reading the list of a snapshot's manifests. */
#include "formats/iceberg/manifest.h"

#include "base/arena_meter.h"
#include "base/metrics.h"
#include "base/text.h"
#include "formats/iceberg/manifest_fields.h"

#include <inttypes.h>

/* The smallest block size that Avro's libraries use by default. */
enum {
    MIN_FULL_BLOCK_BYTES = 16000
};

/* Keeps sums of row counts from overflowing. */
#define MAX_MANIFEST_ROWS (INT64_C(1) << 50)

static const struct manifest blank = {
    .length = UNSET,
    .spec_id = UNSET,
    .added_snapshot_id = NO_SNAPSHOT,
    .file_counts = {UNSET, UNSET, UNSET},
    .row_counts = {UNSET, UNSET, UNSET},
};

static void read_field_summary(struct arena *arena, struct cursor *in, const struct avro_type *record,
                               struct field_summary *summary)
{
    *summary = (struct field_summary){.contains_null = true, .contains_nan = UNSET};
    if (!avro_expect(in, record, AVRO_RECORD))
        return;
    for (size_t i = 0; i < record->field_count; i++) {
        const struct avro_type *type = avro_resolve(in, record->fields[i].type);

        switch (type ? record->fields[i].id : AVRO_NO_ID) {
        case ID_CONTAINS_NULL:
            summary->contains_null = avro_read_integer(in, type) != 0;
            break;
        case ID_CONTAINS_NAN:
            summary->contains_nan = avro_read_integer(in, type) != 0;
            break;
        case ID_LOWER_BOUND:
            summary->lower_bound = arena_copy(arena, avro_read_bytes(in, type));
            break;
        case ID_UPPER_BOUND:
            summary->upper_bound = arena_copy(arena, avro_read_bytes(in, type));
            break;
        default:
            if (type)
                avro_skip(in, type);
        }
    }
}

static void read_partitions(struct arena *arena, struct cursor *in, const struct avro_type *type,
                            struct manifest *manifest)
{
    manifest->partitions = ARENA_NEW(arena, struct field_summary);
    avro_expect(in, type, AVRO_ARRAY);
    for (int64_t left = 0; avro_next_item(in, &left);)
        read_field_summary(arena, in, avro_resolve(in, type->items),
                           ARENA_PUSH(arena, manifest->partitions, manifest->partition_count));
}

static void read_field(struct arena *arena, struct cursor *in, int id, const struct avro_type *type,
                       struct manifest *manifest)
{
    int64_t content;

    switch (id) {
    case ID_MANIFEST_PATH:
        manifest->path = (const char *)arena_copy(arena, avro_read_bytes(in, type)).data;
        break;
    case ID_MANIFEST_LENGTH:
        manifest->length = avro_read_integer(in, type);
        break;
    case ID_MANIFEST_SPEC_ID:
        manifest->spec_id = avro_read_int32(in, type);
        break;
    case ID_MANIFEST_SEQUENCE_NUMBER:
        manifest->sequence_number = avro_read_integer(in, type);
        break;
    case ID_MIN_SEQUENCE_NUMBER:
        manifest->min_sequence_number = avro_read_integer(in, type);
        break;
    case ID_ADDED_SNAPSHOT_ID:
        manifest->added_snapshot_id = avro_read_integer(in, type);
        break;
    case ID_ADDED_FILES:
        manifest->file_counts[ENTRY_ADDED] = avro_read_int32(in, type);
        break;
    case ID_EXISTING_FILES:
        manifest->file_counts[ENTRY_EXISTING] = avro_read_int32(in, type);
        break;
    case ID_DELETED_FILES:
        manifest->file_counts[ENTRY_DELETED] = avro_read_int32(in, type);
        break;
    case ID_ADDED_ROWS:
        manifest->row_counts[ENTRY_ADDED] = avro_read_integer(in, type);
        break;
    case ID_EXISTING_ROWS:
        manifest->row_counts[ENTRY_EXISTING] = avro_read_integer(in, type);
        break;
    case ID_DELETED_ROWS:
        manifest->row_counts[ENTRY_DELETED] = avro_read_integer(in, type);
        break;
    case ID_PARTITIONS:
        read_partitions(arena, in, type, manifest);
        break;
    case ID_MANIFEST_KEY_METADATA:
        manifest->key_metadata = arena_copy(arena, avro_read_bytes(in, type));
        break;
    case ID_MANIFEST_FIRST_ROW_ID:
        manifest->first_row_id = (struct optional_long){true, avro_read_integer(in, type)};
        break;
    case ID_MANIFEST_CONTENT:
        content = avro_read_integer(in, type);
        manifest->holds_deletes = content == 1;
        if (content != 0 && content != 1)
            cursor_fail(in);
        break;
    default:
        avro_skip(in, type);
    }
}

/* Whether the summary's count of data or of delete files is evidence that the list was truncated. Some
 * writers get their totals wrong, so a total is trusted only where the file ends as a truncated one would:
 * with no block, or with a block that may be full.
 *
 * DuckDB goes on counting the deletion vectors that it replaces, and later writers add to its totals. So in a
 * table that can have vectors, the count of delete files is trusted only if the last block has just filled
 * up. DuckDB's own lists are one block of any size, and are recognized by a header that names no snapshot. */
static bool is_total_trusted(const struct table *table, const struct manifest_list *list,
                             const struct avro_reader *file, bool of_deletes)
{
    if (list->count == 0)
        return true;
    if (of_deletes && table->format_version >= FIRST_VERSION_WITH_LINEAGE)
        return avro_reader_filled_block(file) && avro_reader_metadata(file, "snapshot-id").data;
    return file->block->size >= MIN_FULL_BLOCK_BYTES;
}

/* A list cut at the end of a block is valid Avro, and committing on top of it would drop the missing
 * manifests for good. The summary's totals are the only evidence. */
static enum status check_totals(const struct table *table, const struct snapshot *snapshot,
                                const struct manifest_list *list, const struct avro_reader *file,
                                struct error *err)
{
    static const char *const keys[] = {"total-data-files", "total-delete-files"};
    int64_t found[COUNT_OF(keys)] = {0};

    for (size_t i = 0; i < list->count; i++) {
        const int64_t *counts = list->items[i].file_counts;

        if (counts[ENTRY_ADDED] == UNSET || counts[ENTRY_EXISTING] == UNSET)
            return STATUS_OK;
        found[list->items[i].holds_deletes] += counts[ENTRY_ADDED] + counts[ENTRY_EXISTING];
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int64_t expected = snapshot_counter(snapshot, keys[i], 0);

        if (found[i] < expected && is_total_trusted(table, list, file, i == 1))
            return error_set(err, STATUS_CORRUPT,
                             "it lists %" PRId64 " %s files where the snapshot's summary counts %" PRId64
                             ", so it may be cut short",
                             found[i], i ? "delete" : "data", expected);
    }
    return STATUS_OK;
}

/* Row counts may be negative, since some imports record -1 rows for each file. */
static bool is_plausible(const struct manifest *manifest)
{
    for (size_t i = 0; i < ENTRY_STATUS_COUNT; i++) {
        if (manifest->file_counts[i] < UNSET || manifest->row_counts[i] < INT32_MIN ||
            manifest->row_counts[i] > MAX_MANIFEST_ROWS)
            return false;
    }
    return manifest->path && manifest->length >= 0 && manifest->spec_id >= 0 &&
           manifest->sequence_number >= 0;
}

static enum status read_list(struct manifest_reader *reader, struct arena *arena, struct arena *scratch,
                             const struct snapshot *snapshot, const char *uri, struct manifest_list *list,
                             int64_t *size_bytes, struct error *err)
{
    const struct avro_type *record;
    struct avro_reader file;
    struct bytes content;

    metrics_add(COUNT_MANIFEST_LISTS_READ, 1);
    /* The list's arena also takes what is gathered from its manifests. */
    arena_meter(arena);
    TRY(table_file_read(reader->table->storage, scratch, uri, &content, err));
    *size_bytes = (int64_t)content.size;
    TRY(manifest_reader_open(reader, scratch, content, manifest_list_field_id, &file, &record, err));
    for (bool more;;) {
        TRY(avro_reader_next(&file, &more, err));
        if (!more)
            return check_totals(reader->table, snapshot, list, &file, err);

        struct manifest *manifest = ARENA_PUSH(arena, list->items, list->count);
        *manifest = blank;
        for (size_t i = 0; i < record->field_count; i++) {
            const struct avro_type *type = avro_resolve(&file.record, record->fields[i].type);

            if (type)
                read_field(arena, &file.record, record->fields[i].id, type, manifest);
        }
        if (!is_plausible(manifest))
            return error_set(err, STATUS_CORRUPT,
                             "an entry lacks a valid path, length, spec, count or sequence number");
    }
}

/* A v1 snapshot may name its manifests itself, and then only their headers tell their specs. */
static enum status describe_inline(struct manifest_reader *reader, struct arena *scratch,
                                   struct manifest *manifest, struct error *err)
{
    struct avro_reader file;
    struct bytes content;
    int64_t spec_id = 0;

    TRY(table_file_read(reader->table->storage, scratch, manifest->path, &content, err));
    TRY(avro_reader_open(scratch, content, &file, err));

    struct bytes stated = arena_copy(scratch, avro_reader_metadata(&file, "partition-spec-id"));
    if (stated.data && (!text_to_int64((const char *)stated.data, &spec_id) || spec_id != (int)spec_id))
        return error_set(err, STATUS_CORRUPT, "its partition-spec-id is malformed");
    manifest->spec_id = (int)spec_id;
    manifest->holds_deletes = bytes_equal(avro_reader_metadata(&file, "content"), bytes_of_text("deletes"));
    manifest->length = (int64_t)content.size;
    return STATUS_OK;
}

static enum status read_inline(struct manifest_reader *reader, struct arena *arena, struct arena *scratch,
                               const struct snapshot *snapshot, struct manifest_list *list, struct error *err)
{
    const struct json *paths = json_get(snapshot->json, "manifests");
    bool malformed = json_kind(paths) != JSON_ARRAY;

    for (size_t i = 0; !malformed && i < json_length(paths); i++) {
        struct manifest *manifest = ARENA_PUSH(arena, list->items, list->count);

        *manifest = blank;
        manifest->path = json_text(json_at(paths, i));
        malformed = !manifest->path;
        if (!malformed && describe_inline(reader, scratch, manifest, err) != STATUS_OK)
            return table_file_error(err, "manifest", manifest->path);
        arena_release(scratch);
    }
    if (!malformed)
        return STATUS_OK;
    error_set(err, STATUS_CORRUPT, "snapshot %" PRId64 " names no manifests", snapshot->id);
    return table_file_error(err, "metadata file", reader->table->metadata_location);
}

enum status manifest_describe(struct manifest_reader *reader, const char *path, struct manifest *manifest,
                              struct error *err)
{
    struct arena scratch = {0};

    *manifest = blank;
    manifest->path = path;
    enum status status = describe_inline(reader, &scratch, manifest, err);

    arena_release(&scratch);
    return status == STATUS_OK ? status : table_file_error(err, "manifest", path);
}

enum status manifest_list_read(struct manifest_reader *reader, const struct snapshot *snapshot,
                               struct manifest_list *list, struct error *err)
{
    return manifest_list_read_in(reader, reader->arena, snapshot, list, &(int64_t){0}, err);
}

enum status manifest_list_read_in(struct manifest_reader *reader, struct arena *arena,
                                  const struct snapshot *snapshot, struct manifest_list *list,
                                  int64_t *size_bytes, struct error *err)
{
    const char *uri = snapshot ? json_get_text(snapshot->json, "manifest-list") : NULL;
    struct arena scratch = {0};
    enum status status = STATUS_OK;

    *list = (struct manifest_list){0};
    if (uri && read_list(reader, arena, &scratch, snapshot, uri, list, size_bytes, err) != STATUS_OK)
        status = table_file_error(err, "manifest list", uri);
    else if (!uri && snapshot)
        status = read_inline(reader, arena, &scratch, snapshot, list, err);
    arena_release(&scratch);
    return status;
}

static enum status count_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct manifest *counted = context;

    (void)err;
    counted->file_counts[entry->status]++;
    counted->row_counts[entry->status] += entry->file.record_count;
    /* An ADDED or DELETED entry names the snapshot that wrote the manifest; an EXISTING one is the
     * next best. */
    if (entry->status != ENTRY_EXISTING || counted->added_snapshot_id == NO_SNAPSHOT)
        counted->added_snapshot_id = entry->snapshot_id;
    return STATUS_OK;
}

enum status manifest_complete(struct manifest_reader *reader, struct manifest *manifest, struct error *err)
{
    struct manifest counted = {.added_snapshot_id = NO_SNAPSHOT};
    bool complete = manifest->added_snapshot_id != NO_SNAPSHOT;

    for (size_t i = 0; i < ENTRY_STATUS_COUNT; i++)
        complete = complete && manifest->file_counts[i] != UNSET && manifest->row_counts[i] != UNSET;
    if (complete)
        return STATUS_OK;

    TRY(manifest_read(reader, manifest, WITHOUT_PARTITION, count_entry, &counted, err));
    memcpy(manifest->file_counts, counted.file_counts, sizeof counted.file_counts);
    memcpy(manifest->row_counts, counted.row_counts, sizeof counted.row_counts);
    if (manifest->added_snapshot_id == NO_SNAPSHOT)
        manifest->added_snapshot_id = counted.added_snapshot_id;
    return STATUS_OK;
}

bool manifest_may_be_live(const struct manifest *manifest)
{
    return manifest->file_counts[ENTRY_ADDED] != 0 || manifest->file_counts[ENTRY_EXISTING] != 0;
}

bool manifest_list_has_deletes(const struct manifest_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].holds_deletes && manifest_may_be_live(&list->items[i]))
            return true;
    }
    return false;
}
