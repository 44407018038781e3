/* What Iceberg's writers leave: metadata, commits, Avro, manifests and deletion vectors; and conditions and
 * values. What is accepted is then put to use, since that is where an absurd number does its harm. */
#include "base/codec.h"
#include "engine/scan/projection.h"
#include "evaluator/housekeeping.h"
#include "evaluator/plan.h"
#include "formats/avro/container.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/creation.h"
#include "formats/iceberg/locations.h"
#include "formats/iceberg/manifest_schema.h"
#include "formats/iceberg/retry_policy.h"
#include "formats/iceberg/snapshot_draft.h"
#include "formats/iceberg/sort_order.h"
#include "formats/iceberg/write_options.h"
#include "formats/puffin/deletion_vector.h"
#include "jobs/housekeeping/unreferenced_files.h"
#include "support/columns.h"
#include "support/stand_ins.h"
#include "support/target.h"
#include "wal/marks.h"

#define NOW_MS INT64_C(1800000000000)
#define METADATA_URI "/t/metadata/00001-a.metadata.json"

enum {
    SPEC_COUNT = 3
};

/* The list of its one snapshot is the input's first part. */
static const char own_metadata[] =
    "{'format-version':%d,'table-uuid':'9c12d441-03fe-4693-9a96-a0705ddf69c1','location':'/t',"
    "'last-sequence-number':9,'last-updated-ms':1000,'last-column-id':28,'last-partition-id':1011,"
    "'next-row-id':0,'current-schema-id':0,'schemas':[{'type':'struct','schema-id':0,'fields':%s}],"
    "'properties':{'write.manifest.compression-codec':'uncompressed','self-optimizing.minor.trigger.file-"
    "count':'2'},"
    "'default-spec-id':0,'partition-specs':[{'spec-id':0,'fields':[]},{'spec-id':1,'fields':["
    "{'source-id':11,'field-id':1000,'name':'ts_hour','transform':'hour'},"
    "{'source-id':2,'field-id':1001,'name':'s_cut','transform':'truncate[2]'},"
    "{'source-id':1,'field-id':1002,'name':'id_bucket','transform':'bucket[4]'}]},{'spec-id':2,'fields':["
    "{'source-id':9,'field-id':1003,'name':'month','transform':'month'},"
    "{'source-id':7,'field-id':1004,'name':'n_cut','transform':'truncate[10]'},"
    "{'source-id':4,'field-id':1005,'name':'i_cut','transform':'truncate[10]'},"
    "{'source-id':6,'field-id':1006,'name':'d','transform':'identity'},"
    "{'source-id':14,'field-id':1007,'name':'u','transform':'identity'},"
    "{'source-id':12,'field-id':1008,'name':'tz','transform':'identity'},"
    "{'source-id':13,'field-id':1009,'name':'ns_day','transform':'day'},"
    "{'source-id':10,'field-id':1010,'name':'t','transform':'identity'},"
    "{'source-id':3,'field-id':1011,'name':'b','transform':'identity'}]}],"
    "'current-snapshot-id':7,'snapshots':[{'snapshot-id':7,'sequence-number':9,'timestamp-ms':1000,"
    "'manifest-list':'/t/0','summary':{'operation':'append'}}]}";

/* The input's first byte chooses the format version, and the others are the table's files. */
static const struct table *own_table(struct bytes input)
{
    static struct table *tables[NEWEST_PARSED_VERSION];
    size_t skip = MIN(input.size, 1), index = skip ? (input.data[0] + 2U) % COUNT_OF(tables) : 0;
    const struct storage *storage = stand_in_storage(bytes_of(input.data + skip, input.size - skip));

    if (!tables[index]) {
        struct json *json =
            lasting_json(arena_printf(&fuzz_arena, own_metadata, (int)index + 1, own_columns));

        REQUIRE(ACCEPTS(
            table_from_json(&lasting_arena, storage, METADATA_URI, json, &tables[index], &fuzz_error)));
    }
    return tables[index];
}

static struct bytes part_at(const struct table *table, int index)
{
    struct bytes content = {0};

    return ACCEPTS(storage_read(table->storage, &fuzz_arena, arena_printf(&fuzz_arena, "/t/%d", index), MIB,
                                &content, &fuzz_error))
               ? content
               : bytes_of(NULL, 0);
}

/* What Sinter makes of sound metadata must be sound. */
static const struct table *table_after(const struct table *base, const struct json *metadata)
{
    struct table *table;

    REQUIRE(
        ACCEPTS(table_from_json(&fuzz_arena, base->storage, METADATA_URI, metadata, &table, &fuzz_error)));
    return table;
}

/* The default spec's partition whose values are all null; absent where Sinter cannot apply that spec. */
static struct bytes null_partition(const struct table *table)
{
    struct buffer *key = buffer_in(&fuzz_arena);
    const struct partition_spec *spec = table_default_spec(table);

    if (!spec || spec_unknown_field(spec))
        return bytes_of(NULL, 0);
    partition_key_begin(key, spec);
    for (size_t i = 0; i < spec->field_count; i++)
        partition_key_add(key, spec->fields[i].type, &(struct value){.is_null = true});
    return buffer_bytes(key);
}

/* Of a file whose one column has no field id, so that the name mapping and the defaults are read. */
static void project(const struct table *table, struct bytes partition)
{
    struct parquet_node id = {.name = "id", .field_id = PARQUET_NO_ID, .physical = PARQUET_INT64},
                        root = {.physical = PARQUET_GROUP, .children = &id, .child_count = 1};
    struct columns columns = columns_of(&fuzz_arena, table->schema, NAMES_FOR_FILES);
    struct projector projector;

    if (!ACCEPTS(projector_init(&projector, &columns, table, &fuzz_error)))
        return;
    projector.partition = partition;
    projector.notes = &(struct projection_notes){.reads_bytes = &(bool){false}};
    root.child_count = projector.name_mapping != NULL;
    ACCEPTS(projection_make(&projector, &root, buffer_in(&fuzz_arena), &fuzz_error));
}

static void append_to(const struct table *table, struct bytes partition, const struct planned_file *removed,
                      size_t removed_count)
{
    struct json *commit, *metadata;
    struct data_file file = {.path = location_of_data(&fuzz_arena, table, partition, "new.parquet"),
                             .format = "PARQUET",
                             .partition = partition,
                             .record_count = 10,
                             .size_bytes = 100,
                             .block_size_bytes = UNSET,
                             .sort_order_id = UNSET};
    struct file_change change = {.operation = removed_count ? "replace" : "append",
                                 .added = &file,
                                 .added_count = 1,
                                 .added_sequence_number = UNSET,
                                 .removed = removed,
                                 .removed_count = removed_count};
    struct arena arena = {0};

    if (ACCEPTS(draft_commit(draft_begin(&arena, &change, NULL, "job"), &arena, table, NOW_MS, &commit,
                             &(struct strings){0}, &fuzz_error)) &&
        commit && ACCEPTS(commit_apply(&arena, table, commit, NOW_MS, &metadata, &fuzz_error)))
        table_after(table, metadata);
    arena_release(&arena);
}

/* Does to a table all that a refresh and a job do with its metadata. */
static void maintain(const struct table *table)
{
    static const struct setting_layers layers;
    struct configured_table configured = configured_table_of(&fuzz_arena, table, &layers);
    struct retention_policy policy = housekeeping_retention(&configured.settings);
    struct housekeeping_timing timings[HOUSEKEEPING_TYPE_COUNT] = {0};
    struct evaluation evaluation;
    struct retry_policy retries;
    struct plan plan = {0};

    if (ACCEPTS(evaluate(&fuzz_arena, &configured, &(struct evaluation){0}, READ_AGAIN, NOW_MS, &evaluation,
                         &(const char *){0}, &fuzz_error))) {
        REQUIRE(evaluation_health(&evaluation) >= 0 && evaluation_health(&evaluation) <= 100);
        housekeeping_assess(&configured, &evaluation, NOW_MS, timings);
    }
    if (table->format_version <= NEWEST_PARSED_VERSION) {
        settings_describe(&layers, table->properties, json_new_object(&fuzz_arena));
        ACCEPTS(marks_read(table, &(struct marks){0}, &fuzz_error));
        ACCEPTS(retention_compute(&fuzz_arena, table, &policy, NOW_MS, &(struct retention){0}, &fuzz_error));
        retries = commit_retry_policy(table);
        REQUIRE(retry_wait_ms(&retries, 70) >= 0);
    }
    if (configured.write_block.reason == REASON_NOT_EVALUATED) {
        REQUIRE(write_options_of(&fuzz_arena, table).codec);
        bool planned = ACCEPTS(plan_make(&fuzz_arena, &configured, &(struct plan_request){.scope = PLAN_FULL},
                                         NOW_MS, &plan, &fuzz_error)) &&
                       plan.group_count > 0;
        struct bytes partition = null_partition(table);

        ACCEPTS(sort_order_read(&fuzz_arena, table, &(struct sort_order){0}, &fuzz_error));
        if (partition.data) {
            project(table, partition);
            append_to(table, partition, planned ? plan.groups->files : NULL,
                      planned ? plan.groups->count : 0);
        }
    }
    summary_cache_clear();
}

static void read_metadata(struct bytes input)
{
    const struct storage *storage = stand_in_storage(input);
    struct listed_file orphan = {.uri = "/t/metadata/1", .size = KIB};
    struct table *table;

    if (!ACCEPTS(table_read(&fuzz_arena, storage, "/t/metadata/00000-0", &table, &fuzz_error)))
        return;
    maintain(table);
    if (table->format_version <= NEWEST_PARSED_VERSION && table->uuid)
        ACCEPTS(unreferenced_check_metadata(table, &orphan, &fuzz_error));
}

static void apply(const struct table *own, const struct table *base, const struct json *commit)
{
    struct json *metadata;
    struct table *table;

    if (ACCEPTS(commit_apply_request(&fuzz_arena, base, commit, NOW_MS, &metadata, &fuzz_error)) &&
        metadata &&
        ACCEPTS(table_from_json(&fuzz_arena, own->storage, METADATA_URI, metadata, &table, &fuzz_error)))
        maintain(table);
}

static void read_commit(struct bytes input)
{
    const struct table *table = own_table(input);
    struct bytes text = part_at(table, 0);
    const struct json *commit = take_json(&text);

    if (commit)
        apply(table, table, commit);
}

static void read_creation(struct bytes input)
{
    const struct json *request = take_json(&input);
    struct json *commit;

    if (request && ACCEPTS(creation_commit(&fuzz_arena, request, "/t", &commit, &fuzz_error)))
        apply(own_table(bytes_of("", 0)), NULL, commit);
}

struct copying {
    const struct table *table;
    const struct filter *filter;
    struct manifest_writer *writer;
    int64_t count;
};

static enum status copy_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct copying *copying = context;
    const struct partition_spec *spec =
        table_spec(copying->table, partition_key_spec_id(entry->file.partition));
    struct file_filter filter = file_filter_of(&fuzz_arena, copying->filter, copying->table);

    partition_format(buffer_in(&fuzz_arena), spec, entry->file.partition, true);
    filter_matches_file(&filter, &entry->file);
    copying->count++;
    return manifest_writer_add(copying->writer, entry, err);
}

static enum status count_down(void *count, const struct manifest_entry *entry, struct error *err)
{
    (void)entry, (void)err;
    --*(int64_t *)count;
    return STATUS_OK;
}

/* Copies the manifests, which must leave as many entries to read. The copies then become the table's. */
static void use_manifests(const struct table *table, const struct manifest_list *list)
{
    struct manifest_reader reader = manifest_reader_in(&fuzz_arena, table);
    struct snapshot_files files = {.arena = &fuzz_arena, .name = "copy", .snapshot_id = 7};
    struct copying copying = {.table = table};
    struct manifest_list copies = {0};
    const char *uri;

    REQUIRE(ACCEPTS(filter_parse(&fuzz_arena, table,
                                 "ts > '2026-01-01' OR n = 1.5 AND d < 0 OR s IN ('a') OR id = 3",
                                 &copying.filter, &fuzz_error)));
    copying.writer = manifest_writer_open(&fuzz_arena, table, &files, &copies);
    for (const struct manifest *manifest = list->items; manifest < list->items + list->count; manifest++) {
        struct manifest completed = *manifest;

        ACCEPTS(manifest_complete(&reader, &completed, &fuzz_error));
        filter_matches_manifest(copying.filter, table, manifest);
        if (!ACCEPTS(manifest_read(&reader, manifest, WITH_METRICS, copy_entry, &copying, &fuzz_error)))
            return;
    }
    if (!ACCEPTS(manifest_writer_finish(copying.writer, &fuzz_error)) ||
        !ACCEPTS(manifest_list_write(table, &files, &copies, &uri, &fuzz_error)))
        return;
    struct json *metadata = json_copy(&fuzz_arena, table->json);

    json_put_text(json_at(json_get(metadata, "snapshots"), 0), "manifest-list", uri);
    table = table_after(table, metadata);
    REQUIRE(ACCEPTS(manifest_list_read(&reader, table->current, &copies, &fuzz_error)));
    for (size_t i = 0; i < copies.count; i++)
        REQUIRE(ACCEPTS(manifest_read(&reader, &copies.items[i], WITHOUT_METRICS, count_down, &copying.count,
                                      &fuzz_error)));
    REQUIRE(copying.count == 0);
    maintain(table);
}

static void describe_into(const struct table *table, const char *uri, struct manifest_list *list)
{
    struct manifest_reader reader = manifest_reader_in(&fuzz_arena, table);
    struct manifest manifest;

    if (!ACCEPTS(manifest_describe(&reader, uri, &manifest, &fuzz_error)))
        return;
    manifest.sequence_number = table->format_version > 1 ? 9 : 0;
    manifest.added_snapshot_id = 7;
    *ARENA_PUSH(&fuzz_arena, list->items, list->count) = manifest;
}

/* A whole Avro file, with its schema and codec. */
static void read_manifest(struct bytes input)
{
    const struct table *table = own_table(input);
    struct manifest_list list = {0};

    describe_into(table, "/t/0", &list);
    use_manifests(table, &list);
}

static void write_avro(const struct table *table, const char *uri, const char *schema,
                       const char *const *header, struct bytes records)
{
    struct avro_writer avro;

    avro_writer_open(&fuzz_arena, schema, CODEC_NONE, header, &avro);
    buffer_add(avro.record, records.data + 1, records.size - 1);
    for (int i = 0; i < records.data[0] % 8; i++)
        avro_writer_end_record(&avro);
    REQUIRE(ACCEPTS(storage_write(table->storage, NULL, uri, avro_writer_finish(&avro), &fuzz_error)));
}

/* Each part is a byte that chooses the spec and the content, a count, and records in Sinter's own schema. */
static void read_entries(struct bytes input)
{
    const struct table *table = own_table(input);
    struct manifest_list list = {0};

    for (int i = 0; i < 3; i++) {
        struct bytes part = part_at(table, i);

        if (part.size < 2)
            break;
        const struct partition_spec *spec = &table->specs[part.data[0] % SPEC_COUNT];
        const char *uri = arena_printf(&fuzz_arena, "/t/%d.avro", i),
                   *header[] = {"partition-spec-id", arena_printf(&fuzz_arena, "%d", spec->id), "content",
                                part.data[0] / SPEC_COUNT % 2 ? "deletes" : "data", NULL};

        write_avro(table, uri, manifest_schema(&fuzz_arena, table->format_version, spec), header,
                   bytes_of(part.data + 1, part.size - 1));
        describe_into(table, uri, &list);
    }
    use_manifests(table, &list);
}

/* The list is a whole Avro file, or else a count and records in Sinter's own schema. Manifests follow it. */
static void read_list(struct bytes input)
{
    const struct table *table = own_table(input);
    struct manifest_reader reader = manifest_reader_in(&fuzz_arena, table);
    struct bytes first = part_at(table, 0);
    struct manifest_list list;

    if (first.size > 0 && first.data[0] != 'O')
        write_avro(table, "/t/0", manifest_list_schema(&fuzz_arena, table->format_version),
                   (const char *[]){NULL}, first);
    if (!ACCEPTS(manifest_list_read(&reader, table->current, &list, &fuzz_error)))
        return;
    maintain(table);
    use_manifests(table, &list);
}

/* A count, and a blob without its size and checksum. A vector that is accepted must keep its positions. */
static void read_vector(struct bytes input)
{
    static const int64_t probes[] = {0, 1, 5, 100, 4096, 65535, 65536, 65540, (1LL << 32) + 1};
    struct buffer *blob = buffer_in(&fuzz_arena), *again = buffer_in(&fuzz_arena);
    struct cursor in = cursor_over(input);
    int64_t count = cursor_zigzag(&in);
    struct bytes checked = cursor_take(&in, cursor_left(&in));
    struct deletion_vector *vector, *copy;

    buffer_add_le(blob, __builtin_bswap32((uint32_t)checked.size), 4);
    buffer_add(blob, checked.data, checked.size);
    buffer_add_le(blob, __builtin_bswap32(codec_crc32(0, checked)), 4);
    ACCEPTS(deletion_vector_parse(&fuzz_arena, checked, count, &vector, &fuzz_error));
    if (!ACCEPTS(deletion_vector_parse(&fuzz_arena, arena_copy(&fuzz_arena, buffer_bytes(blob)), count,
                                       &vector, &fuzz_error)))
        return;
    deletion_vector_encode(vector, again);
    REQUIRE(ACCEPTS(deletion_vector_parse(&fuzz_arena, buffer_bytes(again), count, &copy, &fuzz_error)));
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        REQUIRE(deletion_vector_has(vector, probes[i]) == deletion_vector_has(copy, probes[i]));
}

/* A condition, tried in each spec on the partition whose values are all 0 or null. */
static void read_condition(struct bytes input)
{
    const struct table *table = own_table(bytes_of("2", 1));
    const struct filter *filter;

    if (!ACCEPTS(filter_parse(&fuzz_arena, table, take_text(&input), &filter, &fuzz_error)))
        return;
    for (const struct partition_spec *spec = table->specs; spec < table->specs + table->spec_count; spec++) {
        struct buffer *key = buffer_in(&fuzz_arena);

        partition_key_begin(key, spec);
        for (size_t i = 0; i < spec->field_count; i++)
            partition_key_add(key, spec->fields[i].type,
                              &(struct value){.is_null = value_form(spec->fields[i].type) == FORM_BYTES});
        filter_matches(filter, table, buffer_bytes(key));
    }
}

static void use_value(const struct type *type, const struct value *value, const struct transform *transform)
{
    const struct type *result_type = transform_result_type(transform, type);
    struct buffer *out = buffer_in(&fuzz_arena);

    value_add_json(out, type, value);
    if (result_type) {
        struct value result = transform_apply(transform, type, value);

        transform_format(out, transform, result_type, &result);
    }
}

/* A transform, and a value of each type in turn: as text, which must survive both encodings, and as bytes. */
static void read_value(struct bytes input)
{
    const struct type *row = &own_table(bytes_of("2", 1))->schema->root;
    struct transform transform = transform_parse(take_text(&input));
    struct bytes given = take_part(&input);

    for (const struct field *field = row->fields; given.data && !type_is_nested(&field->type); field++) {
        const struct type *type = &field->type;
        struct buffer *text = buffer_in(&fuzz_arena), *encoded = buffer_in(&fuzz_arena);
        struct value value, again;

        if (value_decode(type, given, &value))
            use_value(type, &value, &transform);
        if (!value_parse(&fuzz_arena, type, given, &value))
            continue;
        use_value(type, &value, &transform);
        value_format(text, type, &value);
        REQUIRE(value_parse(&fuzz_arena, type, bytes_of(buffer_text(text), text->size), &again));
        REQUIRE(value_compare(type, &value, &again) == 0);
        value_encode(encoded, type, &value);
        REQUIRE(value_decode(type, bytes_of(buffer_text(encoded), encoded->size), &again));
        REQUIRE(value_compare(type, &value, &again) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'t', read_metadata}, {'c', read_commit},    {'n', read_creation},
        {'m', read_manifest}, {'e', read_entries},   {'l', read_list},
        {'d', read_vector},   {'w', read_condition}, {'v', read_value},
    };

    return fuzz_run(parsers, COUNT_OF(parsers), data, size);
}
