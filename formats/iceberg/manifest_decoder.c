#include "formats/iceberg/manifest_decoder.h"

#include "formats/iceberg/deletes.h"
#include "formats/iceberg/manifest_fields.h"

#include <math.h>

/* No file is this large, and sums of sizes must not overflow. */
#define MAX_SIZE_OR_COUNT (INT64_C(1) << 50)

enum {
    UUID_TEXT_BYTES = 36
};

/* The texts of an entry, each of which has a buffer of its own. */
enum text_slot {
    TEXT_PATH,
    TEXT_FORMAT,
    TEXT_REFERENCED_FILE,
    TEXT_COUNT,
};

struct manifest_decoder {
    uint64_t inherited_rows;
    struct arena entry_arena;
    const struct manifest *manifest;
    const struct partition_spec *spec; /* NULL where partitions are not read */
    enum entry_detail detail;
    struct cursor *in;
    struct buffer *key;
    struct buffer *texts[TEXT_COUNT];
    struct value *values;
    const struct avro_type *partition_type; /* the record that `slots` describes */
    size_t *slots;                          /* the spec's field for each of the record's */
    bool has_other_spec;                    /* that record is not of the manifest's spec */
};

/* An empty text is a missing one. DuckDB writes it where a file has no referenced_data_file. */
static const char *read_text(struct manifest_decoder *decoder, const struct avro_type *type,
                             enum text_slot slot)
{
    struct bytes text = avro_read_bytes(decoder->in, type);

    if (text.size == 0)
        return NULL;
    if (memchr(text.data, 0, text.size))
        cursor_fail(decoder->in);
    buffer_resize(decoder->texts[slot], 0);
    buffer_add(decoder->texts[slot], text.data, text.size);
    return buffer_text(decoder->texts[slot]);
}

/* False where the item, its key or its value is null, which says no more than a missing item. */
static bool read_metric(struct cursor *in, const struct avro_type *type, enum metrics_kind kind,
                        struct metric *item)
{
    bool has_key = true;

    type = avro_resolve(in, type);
    if (type && kind < SPLIT_OFFSETS && avro_expect(in, type, AVRO_RECORD) && type->field_count == 2) {
        const struct avro_type *key_type = avro_resolve(in, type->fields[0].type);

        has_key = key_type != NULL;
        if (has_key)
            item->column_id = avro_read_int32(in, key_type);
        type = avro_resolve(in, type->fields[1].type);
    }
    if (!type)
        return false;
    if (kind == LOWER_BOUNDS || kind == UPPER_BOUNDS)
        item->bound = avro_read_bytes(in, type);
    else
        item->count = avro_read_integer(in, type);
    return has_key;
}

static void read_metrics(struct manifest_decoder *decoder, const struct avro_type *type,
                         enum metrics_kind kind, struct data_file *file)
{
    struct cursor *in = decoder->in;

    if (decoder->detail != WITH_METRICS) {
        avro_skip(in, type);
        return;
    }
    file->metrics[kind].present = avro_expect(in, type, AVRO_ARRAY);
    for (int64_t left = 0; avro_next_item(in, &left);) {
        struct metric item = {0};

        if (read_metric(in, type->items, kind, &item))
            *metrics_add_item(&decoder->entry_arena, &file->metrics[kind], item.column_id) = item;
    }
}

static struct value read_value(struct manifest_decoder *decoder, const struct avro_type *stored,
                               const struct type *type)
{
    struct cursor *in = decoder->in;
    struct value value = {.is_null = !(stored = avro_resolve(in, stored))};
    bool fits = true;

    if (value.is_null)
        return value;
    if (type->kind == TYPE_INT || type->kind == TYPE_DATE)
        value.integer = avro_read_int32(in, stored);
    else if (stored->in_millis && type_is_timestamp(type) && !type_is_in_nanos(type))
        fits = !__builtin_mul_overflow(avro_read_integer(in, stored), 1000, &value.integer);
    else if (value_form(type) == FORM_INTEGER)
        value.integer = avro_read_integer(in, stored);
    else if (value_form(type) == FORM_REAL)
        value.real = avro_read_real(in, stored);
    else
        fits = value_decode(type, avro_read_bytes(in, stored), &value);

    if (type->kind == TYPE_UUID && value.bytes.size == UUID_TEXT_BYTES)
        fits = value_parse(&decoder->entry_arena, type, value.bytes, &value);
    if (!fits || (type->length && value.bytes.size != (size_t)type->length))
        cursor_fail(in);
    return value;
}

/* Gives equal values the same bytes, also across a promotion of their lost source column. */
static struct value read_opaque_value(struct manifest_decoder *decoder, const struct avro_type *stored)
{
    struct cursor *in = decoder->in;
    struct buffer *bytes = buffer_in(&decoder->entry_arena);
    int128 unscaled = 0;

    if (!(stored = avro_resolve(in, stored)))
        return (struct value){.is_null = true};
    if (stored->kind == AVRO_BOOLEAN || stored->kind == AVRO_INT || stored->kind == AVRO_LONG) {
        decimal_encode(bytes, (int128)avro_read_integer(in, stored) * (stored->in_millis ? 1000 : 1), 0);
    } else if (stored->kind == AVRO_FLOAT || stored->kind == AVRO_DOUBLE) {
        double real = avro_read_real(in, stored);

        buffer_add(bytes, &(double){isnan(real) ? NAN : real}, sizeof real);
    } else {
        struct bytes value = avro_read_bytes(in, stored);

        if (!stored->has_logical_type || !decimal_decode(value, &unscaled))
            return (struct value){.bytes = value};
        decimal_encode(bytes, unscaled, 0);
    }
    return (struct value){.bytes = buffer_bytes(bytes)};
}

/* Matches by field id. Old v1 writers had no stable ids, so failing that, position decides. */
static void match_partition_fields(struct manifest_decoder *decoder, const struct avro_type *record)
{
    size_t count = decoder->spec->field_count;
    size_t matched = 0;

    for (size_t slot = 0; slot < count; slot++) {
        size_t i = 0;

        while (i < count && record->fields[i].id != decoder->spec->fields[slot].id)
            i++;
        if (i < count &&
            (slot == 0 || decoder->spec->fields[slot].id != decoder->spec->fields[slot - 1].id)) {
            decoder->slots[i] = slot;
            matched++;
        }
    }
    for (size_t i = 0; matched < count && i < count; i++)
        decoder->slots[i] = i;
    decoder->partition_type = record;
}

static bool is_of_other_spec(const struct avro_type *record, const struct partition_spec *spec)
{
    bool differs = record->field_count != spec->field_count;

    for (size_t i = 0; !differs && i < record->field_count; i++) {
        differs = record->fields[i].id != AVRO_NO_ID;
        for (size_t k = 0; k < spec->field_count; k++)
            differs &= record->fields[i].id != spec->fields[k].id;
    }
    return differs;
}

/* DuckDB lists position deletes under the table's newest spec, but with their data file's partition. As in
 * Java, such a partition is read as nulls. The deletes still apply to the file that they name. */
static struct bytes read_partition(struct manifest_decoder *decoder, const struct avro_type *record)
{
    const struct partition_spec *spec = decoder->spec;

    partition_key_begin(decoder->key, spec);
    decoder->has_other_spec =
        decoder->manifest->holds_deletes && record->kind == AVRO_RECORD && is_of_other_spec(record, spec);
    if (decoder->has_other_spec) {
        avro_skip(decoder->in, record);
        for (size_t i = 0; i < spec->field_count; i++)
            partition_key_add(decoder->key, spec->fields[i].type, &(struct value){.is_null = true});
        return buffer_bytes(decoder->key);
    }
    if (!avro_expect(decoder->in, record, AVRO_RECORD) || record->field_count != spec->field_count) {
        cursor_fail(decoder->in);
        return buffer_bytes(decoder->key);
    }
    if (record != decoder->partition_type)
        match_partition_fields(decoder, record);
    for (size_t i = 0; i < spec->field_count; i++) {
        size_t slot = decoder->slots[i];

        if (spec->fields[slot].is_opaque)
            decoder->values[slot] = read_opaque_value(decoder, record->fields[i].type);
        else
            decoder->values[slot] = read_value(decoder, record->fields[i].type, spec->fields[slot].type);
    }
    for (size_t i = 0; i < spec->field_count; i++)
        partition_key_add(decoder->key, spec->fields[i].type, &decoder->values[i]);
    return buffer_bytes(decoder->key);
}

static bool metrics_kind_of(int id, enum metrics_kind *kind)
{
    static const int ids[] = {ID_COLUMN_SIZES, ID_VALUE_COUNTS, ID_NULL_VALUE_COUNTS, ID_NAN_VALUE_COUNTS,
                              ID_LOWER_BOUNDS, ID_UPPER_BOUNDS, ID_SPLIT_OFFSETS,     ID_EQUALITY_IDS};

    for (*kind = 0; *kind < METRICS_KIND_COUNT; ++*kind) {
        if (ids[*kind] == id)
            return true;
    }
    return false;
}

static void read_record(struct manifest_decoder *decoder, const struct avro_type *record,
                        struct manifest_entry *entry);

/* The ids of an entry and of its data_file do not overlap, so one function reads both. */
static void read_field(struct manifest_decoder *decoder, const struct avro_field *field,
                       const struct avro_type *type, struct manifest_entry *entry)
{
    struct cursor *in = decoder->in;
    struct data_file *file = &entry->file;
    enum metrics_kind kind;

    switch (field->id) {
    case ID_STATUS:
        entry->status = (enum entry_status)avro_read_int32(in, type);
        break;
    case ID_SNAPSHOT_ID:
        entry->snapshot_id = avro_read_integer(in, type);
        break;
    case ID_SEQUENCE_NUMBER:
        entry->sequence_number = avro_read_integer(in, type);
        break;
    case ID_FILE_SEQUENCE_NUMBER:
        entry->file_sequence_number = avro_read_integer(in, type);
        break;
    case ID_DATA_FILE:
        read_record(decoder, type, entry);
        break;
    case ID_CONTENT:
        file->content = (enum file_content)avro_read_int32(in, type);
        break;
    case ID_FILE_PATH:
        file->path = read_text(decoder, type, TEXT_PATH);
        break;
    case ID_FILE_FORMAT:
        file->format = read_text(decoder, type, TEXT_FORMAT);
        break;
    case ID_REFERENCED_DATA_FILE:
        file->referenced_data_file = read_text(decoder, type, TEXT_REFERENCED_FILE);
        break;
    case ID_PARTITION:
        if (decoder->spec)
            file->partition = read_partition(decoder, type);
        else
            avro_skip(in, type);
        break;
    case ID_RECORD_COUNT:
        file->record_count = avro_read_integer(in, type);
        break;
    case ID_FILE_SIZE:
        file->size_bytes = avro_read_integer(in, type);
        break;
    case ID_BLOCK_SIZE:
        file->block_size_bytes = avro_read_integer(in, type);
        break;
    case ID_SORT_ORDER_ID:
        file->sort_order_id = avro_read_int32(in, type);
        break;
    case ID_FIRST_ROW_ID:
        file->first_row_id = (struct optional_long){true, avro_read_integer(in, type)};
        break;
    case ID_CONTENT_OFFSET:
        file->content_offset = (struct optional_long){true, avro_read_integer(in, type)};
        break;
    case ID_CONTENT_SIZE:
        file->content_size = (struct optional_long){true, avro_read_integer(in, type)};
        break;
    case ID_KEY_METADATA:
        file->key_metadata = avro_read_bytes(in, type);
        break;
    case ID_FILE_ORDINAL: /* the spec says not to write these */
    case ID_SORT_COLUMNS:
    case ID_DISTINCT_COUNTS:
    case ID_SPEC_ID:
        avro_skip(in, type);
        break;
    default:
        if (metrics_kind_of(field->id, &kind)) {
            read_metrics(decoder, type, kind, file);
        } else {
            entry->foreign_field = field->name;
            avro_skip(in, type);
        }
    }
}

static void read_record(struct manifest_decoder *decoder, const struct avro_type *record,
                        struct manifest_entry *entry)
{
    if (!avro_expect(decoder->in, record, AVRO_RECORD))
        return;
    for (size_t i = 0; i < record->field_count; i++) {
        const struct avro_type *type = avro_resolve(decoder->in, record->fields[i].type);

        if (type)
            read_field(decoder, &record->fields[i], type, entry);
    }
}

/* Spec, "Sequence Number Inheritance". A manifest of sequence number 0 comes from v1, which has none. */
static void inherit(const struct manifest *manifest, struct manifest_entry *entry)
{
    bool inherits = entry->status == ENTRY_ADDED || manifest->sequence_number == 0;

    if (entry->snapshot_id == NO_SNAPSHOT)
        entry->snapshot_id = manifest->added_snapshot_id;
    if (entry->sequence_number == UNSET && inherits)
        entry->sequence_number = manifest->sequence_number;
    if (entry->file_sequence_number == UNSET && inherits)
        entry->file_sequence_number = manifest->sequence_number;
}

/* Spec, "First Row ID Inheritance". As in Java, a DELETED entry takes no ids, and no file has any until its
 * manifest has. */
static void inherit_row_id(struct manifest_decoder *decoder, struct manifest_entry *entry)
{
    const struct optional_long *base = &decoder->manifest->first_row_id;
    struct data_file *file = &entry->file;

    if (!base->present || file->content != CONTENT_DATA) {
        file->first_row_id = (struct optional_long){0};
    } else if (!file->first_row_id.present && entry->status != ENTRY_DELETED) {
        file->first_row_id =
            (struct optional_long){true, (int64_t)((uint64_t)base->value + decoder->inherited_rows)};
        decoder->inherited_rows += (uint64_t)file->record_count;
    }
}

static const char *entry_problem(const struct manifest_decoder *decoder, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;

    if ((unsigned)entry->status >= ENTRY_STATUS_COUNT)
        return "a valid status";
    if (!file->path || !file->format || (decoder->spec && !file->partition.data))
        return "a path, a format or a partition";
    /* Some imports of Avro files record -1 rows. */
    if (file->size_bytes < 0 || file->size_bytes > MAX_SIZE_OR_COUNT || file->record_count < -1 ||
        file->record_count > MAX_SIZE_OR_COUNT)
        return "a plausible size or row count";

    bool has_valid_place = file->content_offset.present == file->content_size.present &&
                           file->content_size.value >= 0 && file->content_size.value <= file->size_bytes;
    bool may_be_vector = file->content == CONTENT_POSITION_DELETES && file->referenced_data_file;

    if (!has_valid_place || (file->content_offset.present && !may_be_vector))
        return "a deletion vector's place or data file";
    if (decoder->has_other_spec && decoder->detail == WITH_METRICS && delete_only_target(file).size == 0)
        return "a partition of its manifest's spec";
    if ((unsigned)file->content > CONTENT_EQUALITY_DELETES ||
        (file->content != CONTENT_DATA) != decoder->manifest->holds_deletes)
        return "the kind of content that the manifest list states";
    return entry->status != ENTRY_DELETED && entry->sequence_number < 0 ? "a sequence number" : NULL;
}

enum status manifest_decoder_next(struct manifest_decoder *decoder, struct cursor *record,
                                  const struct avro_type *type, struct manifest_entry *entry,
                                  struct error *err)
{
    decoder->in = record;
    *entry = (struct manifest_entry){
        .status = ENTRY_STATUS_COUNT,
        .snapshot_id = NO_SNAPSHOT,
        .sequence_number = UNSET,
        .file_sequence_number = UNSET,
        .file = {.record_count = INT64_MIN,
                 .size_bytes = UNSET,
                 .block_size_bytes = UNSET,
                 .sort_order_id = UNSET},
    };
    arena_release(&decoder->entry_arena);
    read_record(decoder, type, entry);
    if (decoder->in->failed)
        return error_set(err, STATUS_CORRUPT, "an entry does not match its schema or the partition spec");
    /* BigQuery writes null for the partition of an unpartitioned table. */
    if (!entry->file.partition.data && decoder->spec && decoder->spec->field_count == 0) {
        partition_key_begin(decoder->key, decoder->spec);
        entry->file.partition = buffer_bytes(decoder->key);
    }
    inherit(decoder->manifest, entry);
    inherit_row_id(decoder, entry);

    const char *problem = entry_problem(decoder, entry);
    return problem ? error_set(err, STATUS_CORRUPT, "an entry lacks %s", problem) : STATUS_OK;
}

static enum status bind_spec(struct manifest_decoder *decoder, struct arena *arena, const struct table *table,
                             struct error *err)
{
    const struct partition_spec *spec = table_spec(table, decoder->manifest->spec_id);

    if (!spec)
        return error_set(err, STATUS_CORRUPT, "the table has no partition spec %d",
                         decoder->manifest->spec_id);
    if (spec_unknown_field(spec))
        return error_set(err, STATUS_UNSUPPORTED, "its partition field %s is not understood",
                         spec_unknown_field(spec)->name);
    decoder->spec = spec;
    decoder->key = buffer_in(arena);
    decoder->values = ARENA_ARRAY(arena, struct value, spec->field_count);
    decoder->slots = ARENA_ARRAY(arena, size_t, spec->field_count);
    return STATUS_OK;
}

enum status manifest_decoder_new(struct arena *arena, const struct table *table,
                                 const struct manifest *manifest, enum entry_detail detail,
                                 struct manifest_decoder **out, struct error *err)
{
    struct manifest_decoder *decoder = *out = ARENA_NEW(arena, struct manifest_decoder);

    *decoder = (struct manifest_decoder){.manifest = manifest, .detail = detail};
    arena_defer_release(arena, &decoder->entry_arena);
    for (size_t i = 0; i < COUNT_OF(decoder->texts); i++)
        decoder->texts[i] = buffer_in(arena);
    return detail == WITHOUT_PARTITION ? STATUS_OK : bind_spec(decoder, arena, table, err);
}
