#include "formats/iceberg/manifest_write.h"

#include "formats/iceberg/locations.h"
#include "formats/iceberg/manifest_schema.h"
#include "formats/iceberg/properties.h"

#include <math.h>
#include <strings.h>

/* What Java writes in v1's required, unused block size. */
#define DEFAULT_BLOCK_BYTES (64 * MIB)

struct value_range {
    bool has_null;
    bool has_nan;
    bool has_value;
    struct value least;
    struct value greatest;
};

/* A manifest that is being filled. */
struct open_manifest {
    struct arena arena;
    const struct partition_spec *spec;
    struct avro_writer avro;
    struct manifest manifest;
    struct value_range *ranges;
};

struct manifest_writer {
    struct arena *scratch;
    const struct table *table;
    struct snapshot_files *files;
    struct manifest_list *out;
    enum codec codec;
    int64_t target_bytes;
    struct buffer *record;
    struct open_manifest *open; /* two a spec, for data and deletes; `spec` is NULL while one is empty */
};

enum codec manifest_codec(const struct table *table)
{
    static const char *const names[] = {[CODEC_NONE] = "uncompressed",
                                        [CODEC_DEFLATE] = "gzip",
                                        [CODEC_SNAPPY] = "snappy",
                                        [CODEC_ZSTD] = "zstd"};
    const char *name = property_text(table, "write.manifest.compression-codec", "gzip");

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i] && strcasecmp(names[i], name) == 0)
            return (enum codec)i;
    }
    return CODEC_DEFLATE;
}

int64_t manifest_target_bytes(const struct table *table)
{
    return MIN(property_number(table, "commit.manifest.target-size-bytes", 8 * MIB), MAX_METADATA_BYTES / 2);
}

struct manifest_writer *manifest_writer_open(struct arena *scratch, const struct table *table,
                                             struct snapshot_files *files, struct manifest_list *out)
{
    struct manifest_writer *writer = ARENA_NEW(scratch, struct manifest_writer);

    *writer = (struct manifest_writer){scratch,
                                       table,
                                       files,
                                       out,
                                       manifest_codec(table),
                                       manifest_target_bytes(table),
                                       buffer_in(scratch),
                                       ARENA_ARRAY(scratch, struct open_manifest, 2 * table->spec_count)};
    for (size_t i = 0; i < 2 * table->spec_count; i++)
        arena_defer_release(scratch, &writer->open[i].arena);
    return writer;
}

/* A reader may bind the header's spec to the header's schema, so that must have the spec's source columns. */
static const struct schema *header_schema(const struct table *table, const struct partition_spec *spec)
{
    for (size_t i = table->schema_count + 1; i-- > 0;) {
        const struct schema *schema = i == table->schema_count ? table->schema : &table->schemas[i];
        size_t found = 0;

        while (found < spec->field_count && schema_field(schema, spec->fields[found].source_id))
            found++;
        if (found == spec->field_count)
            return schema;
    }
    return table->schema;
}

static const char *spec_fields_json(struct arena *arena, const struct partition_spec *spec)
{
    struct json *fields = json_new_array(arena);

    for (size_t i = 0; i < spec->field_count; i++) {
        struct json *field = json_put_object(fields, NULL);

        json_put_text(field, "name", spec->fields[i].name);
        json_put_text(field, "transform", spec->fields[i].transform.name);
        json_put_int64(field, "source-id", spec->fields[i].source_id);
        json_put_int64(field, "field-id", spec->fields[i].id);
    }
    return json_print(fields);
}

static void begin_manifest(const struct manifest_writer *writer, struct open_manifest *open,
                           const struct partition_spec *spec, bool holds_deletes)
{
    struct arena *arena = &open->arena;
    int version = writer->table->format_version;
    const struct schema *schema = header_schema(writer->table, spec);
    /* The list ends at its first NULL, so version 1 has no "content". */
    const char *const header[] = {
        "schema",
        json_print(json_copy(arena, schema->json)),
        "schema-id",
        arena_printf(arena, "%d", schema->id),
        "partition-spec",
        spec_fields_json(arena, spec),
        "partition-spec-id",
        arena_printf(arena, "%d", spec->id),
        "format-version",
        arena_printf(arena, "%d", version),
        version > 1 ? "content" : NULL,
        holds_deletes ? "deletes" : "data",
        NULL,
    };

    open->spec = spec;
    open->ranges = ARENA_ARRAY(arena, struct value_range, spec->field_count);
    open->manifest = (struct manifest){.spec_id = spec->id,
                                       .holds_deletes = holds_deletes,
                                       .sequence_number = UNSET,
                                       .min_sequence_number = UNSET,
                                       .added_snapshot_id = writer->files->snapshot_id};
    avro_writer_open(arena, manifest_schema(arena, version, spec), writer->codec, header, &open->avro);
}

static void widen(struct arena *arena, struct value_range *range, const struct type *type, struct value value)
{
    bool is_nan = value_form(type) == FORM_REAL && isnan(value.real);

    range->has_null |= value.is_null;
    range->has_nan |= is_nan;
    if (value.is_null || is_nan)
        return;

    bool least = !range->has_value || value_compare(type, &value, &range->least) < 0;
    bool greatest = !range->has_value || value_compare(type, &value, &range->greatest) > 0;
    if (least || greatest)
        value.bytes = arena_copy(arena, value.bytes);
    range->least = least ? value : range->least;
    range->greatest = greatest ? value : range->greatest;
    range->has_value = true;
}

static void write_partition(struct buffer *out, const struct partition_spec *spec, struct bytes key)
{
    struct cursor values = partition_key_values(key);

    for (size_t i = 0; i < spec->field_count; i++) {
        const struct type *type = spec->fields[i].type;
        struct value value = partition_key_next(&values, type);

        if (!avro_write_optional(out, !value.is_null))
            continue;
        if (type->kind == TYPE_DECIMAL)
            decimal_encode(out, value.decimal, decimal_bytes(type->precision));
        else if (type->kind == TYPE_STRING || type->kind == TYPE_BINARY || type->kind == TYPE_FIXED)
            avro_write_bytes(out, value.bytes);
        else if (value_form(type) == FORM_INTEGER && type->kind != TYPE_BOOLEAN)
            buffer_add_zigzag(out, value.integer);
        else
            value_encode(out, type, &value);
    }
}

static void write_metrics(struct buffer *out, const struct data_file *file, enum metrics_kind kind)
{
    const struct metrics *metrics = &file->metrics[kind];

    if (!avro_write_optional(out, metrics->present))
        return;
    if (metrics->count)
        buffer_add_zigzag(out, (int64_t)metrics->count);
    for (size_t i = 0; i < metrics->count; i++) {
        if (kind < SPLIT_OFFSETS)
            buffer_add_zigzag(out, metrics->items[i].column_id);
        if (kind == LOWER_BOUNDS || kind == UPPER_BOUNDS)
            avro_write_bytes(out, metrics->items[i].bound);
        else
            buffer_add_zigzag(out, metrics->items[i].count);
    }
    buffer_add_zigzag(out, 0);
}

static void write_optional(struct buffer *out, struct optional_long number)
{
    avro_write_optional_long(out, number.present, number.value);
}

/* The fields are in the order of manifest_schema(). */
static void write_entry(struct buffer *out, const struct partition_spec *spec, int version,
                        const struct manifest_entry *entry)
{
    bool v1 = version == 1;
    const struct data_file *file = &entry->file;
    const char *referenced = file->referenced_data_file;

    buffer_add_zigzag(out, entry->status);
    if (v1) {
        buffer_add_zigzag(out, entry->snapshot_id);
    } else {
        avro_write_optional_long(out, true, entry->snapshot_id);
        avro_write_optional_long(out, entry->sequence_number != UNSET, entry->sequence_number);
        avro_write_optional_long(out, entry->file_sequence_number != UNSET, entry->file_sequence_number);
        buffer_add_zigzag(out, file->content);
    }
    avro_write_bytes(out, bytes_of_text(file->path));
    avro_write_bytes(out, bytes_of_text(file->format));
    write_partition(out, spec, file->partition);
    buffer_add_zigzag(out, file->record_count);
    buffer_add_zigzag(out, file->size_bytes);
    if (v1)
        buffer_add_zigzag(out,
                          file->block_size_bytes == UNSET ? DEFAULT_BLOCK_BYTES : file->block_size_bytes);
    for (enum metrics_kind kind = 0; kind <= UPPER_BOUNDS; kind++)
        write_metrics(out, file, kind);
    avro_write_optional_bytes(out, file->key_metadata);
    write_metrics(out, file, SPLIT_OFFSETS);
    if (!v1)
        write_metrics(out, file, EQUALITY_IDS);
    avro_write_optional_long(out, file->sort_order_id != UNSET, file->sort_order_id);
    if (!v1)
        avro_write_optional_bytes(out, referenced ? bytes_of_text(referenced) : (struct bytes){0});
    if (version >= FIRST_VERSION_WITH_LINEAGE) {
        write_optional(out, file->first_row_id);
        write_optional(out, file->content_offset);
        write_optional(out, file->content_size);
    }
}

static struct bytes encode_bound(struct arena *arena, const struct type *type, const struct value *value)
{
    struct buffer *out = buffer_in(arena);

    value_encode(out, type, value);
    return buffer_bytes(out);
}

static struct field_summary summarize(struct arena *arena, const struct type *type, struct value_range range)
{
    struct field_summary summary = {.contains_null = range.has_null, .contains_nan = range.has_nan};

    if (range.has_value) {
        summary.lower_bound = encode_bound(arena, type, &range.least);
        summary.upper_bound = encode_bound(arena, type, &range.greatest);
    }
    return summary;
}

/* A summary with no bounds says that every value is null. So where one field's bounds would mislead a reader,
 * the manifest gets no summaries at all. */
static void summarize_partitions(struct arena *arena, const struct open_manifest *open,
                                 struct manifest *manifest)
{
    size_t count = open->spec->field_count;
    struct field_summary *summaries = ARENA_ARRAY(arena, struct field_summary, count);

    for (size_t i = 0; i < count; i++) {
        const struct type *type = open->spec->fields[i].type;
        const struct value_range *range = &open->ranges[i];

        if (range->has_value && !value_bounds_are_portable(type, &range->least, &range->greatest))
            return;
        summaries[i] = summarize(arena, type, *range);
    }
    manifest->partitions = summaries;
    manifest->partition_count = count;
}

static enum status end_manifest(struct manifest_writer *writer, struct open_manifest *open, struct error *err)
{
    struct snapshot_files *files = writer->files;
    struct bytes content = avro_writer_finish(&open->avro);
    struct manifest *manifest = ARENA_PUSH(files->arena, writer->out->items, writer->out->count);

    *manifest = open->manifest;
    manifest->path =
        location_of_metadata(files->arena, writer->table,
                             arena_printf(&open->arena, "%s-m%d.avro", files->name, files->written++));
    manifest->length = (int64_t)content.size;
    summarize_partitions(files->arena, open, manifest);

    enum status status = storage_write(writer->table->storage, files->recorder, manifest->path, content, err);
    arena_release(&open->arena);
    open->spec = NULL;
    return status;
}

enum status manifest_entry_encode(const struct table *table, const struct manifest_entry *entry,
                                  struct buffer *out, struct error *err)
{
    const struct partition_spec *spec = table_spec(table, partition_key_spec_id(entry->file.partition));

    if (!spec || spec_unknown_field(spec) || spec_has_opaque_field(spec))
        return error_set(err, STATUS_UNSUPPORTED, "the partition spec of %s is gone or not understood",
                         entry->file.path);
    bool deletes = entry->file.content != CONTENT_DATA;

    if (entry->foreign_field || (deletes && table->format_version == 1))
        return error_set(err, STATUS_UNSUPPORTED,
                         "the manifest entry of %s has a field, %s, that Sinter cannot carry over",
                         entry->file.path, entry->foreign_field ? entry->foreign_field : "content");
    write_entry(out, spec, table->format_version, entry);
    return STATUS_OK;
}

enum status manifest_writer_add_encoded(struct manifest_writer *writer, const struct encoded_entry *entry,
                                        struct error *err)
{
    const struct partition_spec *spec = table_spec(writer->table, partition_key_spec_id(entry->partition));
    struct open_manifest *open = &writer->open[2 * (spec - writer->table->specs) + entry->deletes];
    struct manifest *manifest = &open->manifest;
    struct cursor values = partition_key_values(entry->partition);

    if (!open->spec)
        begin_manifest(writer, open, spec, entry->deletes);
    for (size_t i = 0; i < spec->field_count; i++)
        widen(&open->arena, &open->ranges[i], spec->fields[i].type,
              partition_key_next(&values, spec->fields[i].type));
    buffer_add(open->avro.record, entry->record.data, entry->record.size);
    avro_writer_end_record(&open->avro);
    manifest->file_counts[entry->status]++;
    manifest->row_counts[entry->status] += entry->record_count;

    bool counts_for_min = entry->status != ENTRY_DELETED && entry->sequence_number != UNSET;
    bool is_below_min =
        manifest->min_sequence_number == UNSET || entry->sequence_number < manifest->min_sequence_number;

    if (counts_for_min && is_below_min)
        manifest->min_sequence_number = entry->sequence_number;
    if ((int64_t)open->avro.file->size >= writer->target_bytes)
        return end_manifest(writer, open, err);
    return STATUS_OK;
}

enum status manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *entry,
                                struct error *err)
{
    buffer_resize(writer->record, 0);
    TRY(manifest_entry_encode(writer->table, entry, writer->record, err));
    return manifest_writer_add_encoded(
        writer,
        &(struct encoded_entry){entry->status, entry->file.content != CONTENT_DATA, entry->sequence_number,
                                entry->file.record_count, entry->file.partition,
                                buffer_bytes(writer->record)},
        err);
}

enum status manifest_writer_finish(struct manifest_writer *writer, struct error *err)
{
    for (size_t i = 0; i < 2 * writer->table->spec_count; i++) {
        if (writer->open[i].spec)
            TRY(end_manifest(writer, &writer->open[i], err));
    }
    return STATUS_OK;
}
