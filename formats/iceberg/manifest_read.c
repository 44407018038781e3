/* Reading a manifest's file, and checking it against its entry in the manifest list. */
#include "formats/iceberg/manifest.h"

#include "base/metrics.h"
#include "formats/iceberg/manifest_decoder.h"
#include "formats/iceberg/manifest_fields.h"

#include <inttypes.h>

struct manifest_reader manifest_reader_in(struct arena *arena, const struct table *table)
{
    return (struct manifest_reader){arena, table, map_in(arena), NULL};
}

enum status manifest_reader_open(struct manifest_reader *reader, struct arena *scratch, struct bytes content,
                                 avro_id_finder *find_id, struct avro_reader *file,
                                 const struct avro_type **type, struct error *err)
{
    TRY(avro_reader_open(scratch, content, file, err));

    struct bytes text = avro_reader_metadata(file, "avro.schema");
    *type = text.data ? map_get(reader->schemas, text) : NULL;
    if (!*type) {
        TRY(avro_schema_parse(reader->arena, text, find_id, type, err));
        map_put(reader->arena, reader->schemas, arena_copy(reader->arena, text), *type);
    }
    if ((*type)->kind != AVRO_RECORD)
        return error_set(err, STATUS_CORRUPT, "it does not hold records");
    return STATUS_OK;
}

static enum status check_counts(const struct manifest *manifest, const int64_t *seen, struct error *err)
{
    static const char *const names[] = {"existing", "added", "deleted"};

    for (size_t i = 0; i < ENTRY_STATUS_COUNT; i++) {
        if (manifest->file_counts[i] != UNSET && manifest->file_counts[i] != seen[i])
            return error_set(err, STATUS_CORRUPT,
                             "it has %" PRId64 " %s entries where the manifest list counts %" PRId64, seen[i],
                             names[i], manifest->file_counts[i]);
    }
    return STATUS_OK;
}

/* Java reads a manifest whatever length the list states, and some lists state a wrong one. The counts show
 * any lost entry, so the length decides only where the list leaves one of them out. */
static enum status check_length(const struct manifest *manifest, size_t size, struct error *err)
{
    for (size_t i = 0; i < ENTRY_STATUS_COUNT; i++) {
        if (manifest->file_counts[i] == UNSET && (int64_t)size < manifest->length)
            return error_set(err, STATUS_CORRUPT, "it has %zu bytes where the manifest list says %" PRId64,
                             size, manifest->length);
    }
    return STATUS_OK;
}

/* How well a file reads by one form of its schema, from worst to best. */
enum fit {
    FIT_NONE,
    FIT_DECODES,
    FIT_ROW_COUNTS, /* it also has as many rows as the manifest list says */
};

static enum status try_schema(const struct manifest_reader *reader, struct arena *scratch,
                              const struct manifest *manifest, struct bytes content,
                              const struct avro_type *type, enum fit *fit, struct error *err)
{
    struct manifest_decoder *decoder;
    struct manifest_entry entry;
    struct avro_reader file;
    uint64_t rows[ENTRY_STATUS_COUNT] = {0};
    enum status status;
    bool more;

    *fit = FIT_NONE;
    TRY(manifest_decoder_new(scratch, reader->table, manifest, WITHOUT_PARTITION, &decoder, err));
    TRY(avro_reader_open(scratch, content, &file, err));
    while ((status = avro_reader_next(&file, &more, err)) == STATUS_OK && more &&
           (status = manifest_decoder_next(decoder, &file.record, type, &entry, err)) == STATUS_OK)
        rows[entry.status] += (uint64_t)entry.file.record_count;
    if (status != STATUS_OK)
        return status == STATUS_CORRUPT ? STATUS_OK : status;
    *fit = memcmp(rows, manifest->row_counts, sizeof rows) == 0 ? FIT_ROW_COUNTS : FIT_DECODES;
    return STATUS_OK;
}

/* Recent versions of Iceberg's Java library, up to 1.12 at least, put a length before a partition value of
 * type fixed, against Avro's specification. The header does not tell, so the file is tried both ways. It may
 * decode both ways, because the row count follows the partition and absorbs the extra byte. Then only one way
 * gives the manifest list's row counts. Both ways give them where all such values are null. */
static enum status choose_fixed_form(const struct manifest_reader *reader, struct arena *scratch,
                                     const struct manifest *manifest, struct bytes content,
                                     const struct avro_type **type, struct error *err)
{
    const struct avro_type *with_lengths = avro_with_fixed_lengths(scratch, *type);
    enum fit javas, standard;

    if (with_lengths == *type)
        return STATUS_OK;
    TRY(try_schema(reader, scratch, manifest, content, with_lengths, &javas, err));
    if (javas == FIT_NONE)
        return STATUS_OK;
    TRY(try_schema(reader, scratch, manifest, content, *type, &standard, err));
    if (javas == FIT_DECODES && standard == FIT_DECODES && manifest->row_counts[ENTRY_ADDED] != UNSET)
        return error_set(err, STATUS_CORRUPT,
                         "its partition values of type fixed can be read in two ways, and neither gives the "
                         "manifest list's row counts");
    if (javas > standard)
        *type = with_lengths;
    return STATUS_OK;
}

static enum status open_manifest(struct manifest_reader *reader, struct arena *scratch,
                                 const struct manifest *manifest, struct avro_reader *file,
                                 const struct avro_type **type, struct error *err)
{
    struct bytes content;

    metrics_add(COUNT_MANIFESTS_READ, 1);
    TRY(manifest_content(reader, scratch, manifest, &content, err));
    TRY(check_length(manifest, content.size, err));
    TRY(manifest_reader_open(reader, scratch, content, manifest_field_id, file, type, err));
    return choose_fixed_form(reader, scratch, manifest, content, type, err);
}

enum status manifest_read(struct manifest_reader *reader, const struct manifest *manifest,
                          enum entry_detail detail, entry_visitor *visit, void *context, struct error *err)
{
    struct arena scratch = {0};
    struct manifest_decoder *decoder;
    int64_t seen[ENTRY_STATUS_COUNT] = {0};
    const struct avro_type *type = NULL;
    struct manifest_entry entry;
    struct avro_reader file;
    bool more;
    enum status status = manifest_decoder_new(&scratch, reader->table, manifest, detail, &decoder, err);

    if (status == STATUS_OK)
        status = open_manifest(reader, &scratch, manifest, &file, &type, err);
    while (status == STATUS_OK && (status = avro_reader_next(&file, &more, err)) == STATUS_OK && more &&
           (status = manifest_decoder_next(decoder, &file.record, type, &entry, err)) == STATUS_OK) {
        seen[entry.status]++;
        if ((status = visit(context, &entry, err)) != STATUS_OK)
            goto done;
    }
    if (status != STATUS_OK || check_counts(manifest, seen, err) != STATUS_OK)
        status = table_file_error(err, "manifest", manifest->path);
done:
    arena_release(&scratch);
    return status;
}
