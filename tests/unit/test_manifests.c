/* Manifests and manifest lists: Sinter's own, other writers', and damaged ones. */
#include "support/tables.h"

#include <inttypes.h>

enum {
    SNAPSHOT_ID = 77
};

static const struct table *unpartitioned(int format_version)
{
    return table_of(metadata_of(format_version, "{'id':1,'name':'x','type':'int'}", ""));
}

static struct snapshot_files *new_files(void)
{
    struct snapshot_files *files = ARENA_NEW(&test_arena, struct snapshot_files);
    static int next;

    *files =
        (struct snapshot_files){&test_arena, NULL, arena_printf(&test_arena, "n%d", next++), SNAPSHOT_ID, 0};
    return files;
}

static enum status read_list(const struct table *table, const char *uri, const char *summary,
                             struct manifest_list *list)
{
    struct snapshot snapshot = {
        .json = json_of(arena_printf(&test_arena, "{'manifest-list':'%s','summary':{%s}}", uri, summary))};
    struct manifest_reader reader = manifest_reader_in(&test_arena, table);

    return manifest_list_read(&reader, &snapshot, list, &test_error);
}

/* Writes the entries and their list, and returns the list as it reads back. */
static struct manifest_list round_trip(const struct table *table, const struct manifest_entry *entries,
                                       size_t count)
{
    struct snapshot_files *files = new_files();
    struct manifest_list list = {0};
    struct manifest_writer *writer;
    const char *uri;

    writer = manifest_writer_open(&test_arena, table, files, &list);
    for (size_t i = 0; i < count; i++)
        assert_ok(manifest_writer_add(writer, &entries[i], &test_error));
    assert_ok(manifest_writer_finish(writer, &test_error));
    assert_ok(manifest_list_write(table, files, &list, &uri, &test_error));
    assert_ok(read_list(table, uri, "", &list));
    return list;
}

static struct manifest_entry some_entry(bool v1, struct bytes partition)
{
    struct manifest_entry entry = {
        .status = (enum entry_status)seeded_below(ENTRY_STATUS_COUNT),
        .snapshot_id = (int64_t)(seeded_bits() >> 1),
        .sequence_number = v1 ? 0 : (int64_t)seeded_below(5),
        .file_sequence_number = v1 ? 0 : (int64_t)seeded_below(5),
        .file = data_file_of(arena_printf(&test_arena, "file:/a%%20é/%" PRIx64, seeded_bits()), partition),
    };

    entry.file.block_size_bytes = v1 ? 123 : UNSET;
    entry.file.sort_order_id = (int64_t)seeded_below(3) - 1;
    entry.file.key_metadata = seeded_below(2) ? BYTES("k\0") : (struct bytes){0};
    for (enum metrics_kind kind = 0; kind <= SPLIT_OFFSETS; kind++) {
        entry.file.metrics[kind].present = seeded_below(2);
        for (int id = (int)seeded_below(4); id > 0; id--) {
            struct metric *item =
                metrics_add_item(&test_arena, &entry.file.metrics[kind], kind == SPLIT_OFFSETS ? 0 : id);

            if (kind == LOWER_BOUNDS || kind == UPPER_BOUNDS)
                item->bound = bytes_of("\xff\0ab", seeded_below(5));
            else
                item->count = (int64_t)seeded_bits();
        }
    }
    return entry;
}

static void assert_same_entry(const struct manifest_entry *a, const struct manifest_entry *b)
{
    assert_true(a->status == b->status && a->snapshot_id == b->snapshot_id);
    assert_true(a->sequence_number == b->sequence_number &&
                a->file_sequence_number == b->file_sequence_number);
    assert_true(a->file.record_count == b->file.record_count && a->file.size_bytes == b->file.size_bytes);
    assert_true(a->file.block_size_bytes == b->file.block_size_bytes &&
                a->file.sort_order_id == b->file.sort_order_id);
    assert_string_equal(a->file.path, b->file.path);
    assert_bytes_equal(a->file.partition, b->file.partition);
    assert_bytes_equal(a->file.key_metadata, b->file.key_metadata);
    for (size_t kind = 0; kind < METRICS_KIND_COUNT; kind++) {
        const struct metrics *x = &a->file.metrics[kind], *y = &b->file.metrics[kind];

        assert_true(x->present == y->present && x->count == y->count);
        for (size_t i = 0; i < x->count; i++) {
            assert_true(x->items[i].column_id == y->items[i].column_id &&
                        x->items[i].count == y->items[i].count);
            assert_bytes_equal(x->items[i].bound, y->items[i].bound);
        }
    }
}

/* Each type, with a lower and a higher value. */
static const char *const samples[][3] = {
    {"boolean", "false", "true"},
    {"int", "-2147483648", "5"},
    {"long", "-1", "9223372036854775807"},
    {"date", "1969-12-31", "2026-03-04"},
    {"time", "00:00", "23:59:59.999999"},
    {"timestamp", "1900-01-01", "2100-01-01"},
    {"timestamptz", "1900-01-01", "2100-01-01"},
    {"float", "-0", "0"},
    {"double", "-1e300", "0.1"},
    {"decimal(9,2)", "-1.29", "9999999.99"},
    {"decimal(38,0)", "-1e37", "1"},
    {"string", "", "é"},
    {"fixed[2]", "7f00", "8000"},
    {"binary", "", "00"},
    {"uuid", "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-7479-3f349cb785e7"},
};

static const struct table *partitioned_by_every_type(int format_version, const char *codec)
{
    struct buffer *columns = buffer_in(&test_arena), *fields = buffer_in(&test_arena);

    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        buffer_printf(columns, "%s{'id':%zu,'name':'%zu.c','type':'%s'}", i ? "," : "", i + 1, i,
                      samples[i][0]);
        buffer_printf(fields, "%s{'source-id':%zu,'name':'%zu.c','transform':'identity'}", i ? "," : "",
                      i + 1, i);
    }
    return table_of(metadata_with(
        metadata_of(format_version, buffer_text(columns), buffer_text(fields)),
        arena_printf(&test_arena, "{'properties':{'write.manifest.compression-codec':'%s'}}", codec)));
}

static struct manifest_entry *some_entries(const struct table *table, size_t count)
{
    struct manifest_entry *entries = ARENA_ARRAY(&test_arena, struct manifest_entry, count);

    for (size_t i = 0; i < count; i++) {
        const char *texts[COUNT_OF(samples)];

        for (size_t j = 0; j < COUNT_OF(samples); j++)
            texts[j] = seeded_below(3) ? samples[j][1 + seeded_below(2)] : NULL;
        entries[i] = some_entry(table->format_version == 1, partition_of(table->specs, texts));
    }
    return entries;
}

static void assert_bound(const struct type *type, struct bytes bound, const char *text)
{
    struct buffer *wanted = buffer_in(&test_arena);
    struct value value = value_of(type, text);

    value_encode(wanted, type, &value);
    assert_bytes_equal(bound, buffer_bytes(wanted));
}

TEST(every_field_survives_in_both_versions_and_all_codecs)
{
    static const char *const codecs[] = {"uncompressed", "gzip", "snappy", "zstd"};

    for (int round = 0; round < 8; round++) {
        const struct table *table = partitioned_by_every_type(1 + round % 2, codecs[round / 2]);
        const struct manifest_entry *entries = some_entries(table, 500);
        struct manifest_list list = round_trip(table, entries, 500);
        struct entries found = {0};

        assert_int_equal(list.count, 1);
        assert_ok(read_entries(table, list.items, &found));
        assert_int_equal(found.count, 500);
        for (size_t i = 0; i < found.count; i++)
            assert_same_entry(&found.items[i], &entries[i]);
        for (size_t i = 0; i < COUNT_OF(samples); i++) {
            assert_true(list.items->partitions[i].contains_null);
            assert_bound(table->specs->fields[i].type, list.items->partitions[i].lower_bound, samples[i][1]);
            assert_bound(table->specs->fields[i].type, list.items->partitions[i].upper_bound, samples[i][2]);
        }
    }
}

static const struct table *partitioned_by(const char *type)
{
    return table_of(metadata_of(2, arena_printf(&test_arena, "{'id':1,'name':'x','type':'%s'}", type),
                                "{'source-id':1,'name':'x','transform':'identity'}"));
}

static struct manifest_entry added_to(const struct table *table, const char *x)
{
    return (struct manifest_entry){
        ENTRY_ADDED, SNAPSHOT_ID, UNSET, UNSET, data_file_of("/a", partition_of(table->specs, &x)), NULL};
}

TEST(nan_is_kept_out_of_partition_bounds)
{
    const struct table *table = partitioned_by("double");
    const struct manifest_entry entries[] = {added_to(table, "NaN"), added_to(table, "2")};
    const struct field_summary *summary = round_trip(table, entries, 2).items->partitions;

    assert_true(summary->contains_nan == 1 && !summary->contains_null);
    assert_bound(type_named("double"), summary->upper_bound, "2");
}

TEST(uuid_partition_bounds_hold_in_both_orders)
{
    const struct table *table = partitioned_by("uuid");
    const struct manifest_entry entries[] = {added_to(table, "10000000-0000-4000-8000-000000000000"),
                                             added_to(table, "90000000-0000-4000-8000-000000000000"),
                                             added_to(table, "20000000-0000-4000-8000-000000000000")};
    struct manifest_list list = round_trip(table, entries, 3);

    assert_int_equal(list.count, 1);
    assert_null(list.items->partitions);
}

TEST(partitions_keep_their_keys_across_a_promotion)
{
    static const char *const cases[][3] = {
        {"int", "long", "-5"}, {"float", "double", "1.5"}, {"decimal(4,2)", "decimal(30,2)", "-1.25"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct manifest_entry entry = added_to(partitioned_by(cases[i][0]), cases[i][2]);
        struct entries found = {0};

        assert_ok(read_entries(partitioned_by(cases[i][1]),
                               round_trip(partitioned_by(cases[i][0]), &entry, 1).items, &found));
        assert_bytes_equal(found.items->file.partition, entry.file.partition);
    }
}

TEST(sequence_numbers_are_inherited_and_zero_is_one_of_them)
{
    const struct table *table = unpartitioned(2);
    struct manifest_entry entries[] = {added_to(table, NULL), added_to(table, NULL)};
    struct entries found = {0};

    assert_int_equal(round_trip(table, entries, 2).items->min_sequence_number, 1);
    entries[1].sequence_number = 0;
    const struct manifest *manifest = round_trip(table, entries, 2).items;
    assert_true(manifest->sequence_number == 1 && manifest->min_sequence_number == 0);
    assert_ok(read_entries(table, manifest, &found));
    assert_true(found.items[0].sequence_number == 1 && found.items[0].file_sequence_number == 1);
    assert_true(found.items[1].sequence_number == 0 && found.items[1].file_sequence_number == 1);

    entries[0].status = ENTRY_EXISTING;
    assert_fails(read_entries(table, round_trip(table, entries, 2).items, &found), STATUS_CORRUPT,
                 "sequence number");
}

TEST(manifests_roll_over_at_their_target_size)
{
    const struct table *table =
        table_of(metadata_with(partitioned_by_every_type(2, "gzip")->json,
                               "{'properties':{'commit.manifest.target-size-bytes':'20000'}}"));
    struct manifest_list list = round_trip(table, some_entries(table, 2000), 2000);
    struct entries found = {0};

    assert_in_range(list.count, 2, 20);
    for (size_t i = 0; i < list.count; i++)
        assert_ok(read_entries(table, &list.items[i], &found));
    assert_int_equal(found.count, 2000);
}

/* A manifest with no field ids, whose one entry ends with the given fields. */
static struct manifest *foreign_manifest(const char *partition_fields, const char *more_fields,
                                         const char *values)
{
    struct manifest *manifest = ARENA_NEW(&test_arena, struct manifest);
    const char *schema = arena_printf(
        &test_arena,
        "{'type':'record','name':'e','fields':[{'name':'status','type':'int'},{'name':'data_file','type':{'"
        "type':'record',"
        "'name':'d','fields':[{'name':'file_path','type':'string'},{'name':'file_format','type':'string'},"
        "{'name':'record_count','type':'long'},{'name':'file_size_in_bytes','type':'long'},"
        "{'name':'partition','type':{'type':'record','name':'p','fields':[%s]}}%s]}}]}",
        partition_fields, more_fields);

    *manifest = (struct manifest){
        .path = write_avro("m.avro", schema, arena_printf(&test_arena, "1 /a PARQUET 10 100 %s ;", values)),
        .added_snapshot_id = SNAPSHOT_ID,
        .file_counts = {UNSET, UNSET, UNSET}};
    return manifest;
}

TEST(equality_ids_are_ints_or_longs)
{
    static const char *const types[] = {"int", "long"};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *fields =
            arena_printf(&test_arena,
                         ",{'name':'content','type':'int'},"
                         "{'name':'equality_ids','type':['null',{'type':'array','items':'%s'}]}",
                         types[i]);
        struct manifest *manifest = foreign_manifest("", fields, "2 1 2 4 9 0");
        struct entries found = {0};

        assert_fails(read_entries(unpartitioned(2), manifest, &found), STATUS_CORRUPT, "kind of content");
        manifest->holds_deletes = true;
        assert_ok(read_entries(unpartitioned(2), manifest, &found));
        const struct metrics *ids = &found.items->file.metrics[EQUALITY_IDS];
        assert_true(ids->count == 2 && ids->items[0].count == 4 && ids->items[1].count == 9);
        assert_int_equal(found.items->snapshot_id, SNAPSHOT_ID);
    }
}

TEST(fields_are_matched_by_id_before_position)
{
    const struct table *table = table_of(metadata_of(
        2, "{'id':1,'name':'x','type':'date'},{'id':2,'name':'y','type':'int'}",
        "{'source-id':1,'name':'d','transform':'day'},{'source-id':2,'name':'y','transform':'identity'}"));
    struct entries found = {0};

    assert_ok(read_entries(
        table,
        foreign_manifest("{'name':'d','type':'int','field-id':1001},"
                         "{'name':'y','type':{'type':'int','logicalType':'date'},'field-id':1000}",
                         ",{'name':'value_counts','type':{'type':'array',"
                         "'items':{'type':'record','name':'kv','fields':[{'name':'key','type':'int'},{'name':"
                         "'value','type':'long'}]}}}",
                         "7 1 1 2 10 0"),
        &found));
    assert_ok(read_entries(
        table, foreign_manifest("{'name':'a','type':'int'},{'name':'b','type':'int'}", "", "1 7"), &found));
    for (size_t i = 0; i < 2; i++)
        assert_bytes_equal(found.items[i].file.partition,
                           partition_of(table->specs, (const char *[]){"1970-01-02", "7"}));
    assert_int_equal(metrics_find(&found.items->file.metrics[VALUE_COUNTS], 2)->count, 10);
}

TEST(an_entry_with_an_unknown_field_is_not_carried)
{
    const struct table *table = unpartitioned(2);
    const char *field = ",{'name':'novel','type':['null','long'],'field-id':999}";
    struct manifest_writer *writer;
    struct manifest_list list = {0};
    struct entries found = {0};

    assert_ok(read_entries(table, foreign_manifest("", field, "0"), &found));
    assert_ok(read_entries(table, foreign_manifest("", field, "1 5"), &found));
    writer = manifest_writer_open(&test_arena, table, new_files(), &list);
    assert_ok(manifest_writer_add(writer, &found.items[0], &test_error));
    assert_fails(manifest_writer_add(writer, &found.items[1], &test_error), STATUS_UNSUPPORTED, "novel");
}

static const char old_list_schema[] =
    "{'type':'record','name':'m','fields':[{'name':'manifest_path','type':'string'},{'name':'manifest_length'"
    ",'type':'long'},"
    "{'name':'partition_spec_id','type':'int'},{'name':'added_data_files_count','type':['null','int']},"
    "{'name':'existing_data_files_count','type':['null','int']},{'name':'deleted_data_files_count','type':['"
    "null','int']}]}";

TEST(old_count_names_are_read_and_null_counts_are_unknown)
{
    const struct table *table = unpartitioned(1);
    struct manifest_entry entry = added_to(table, NULL);
    const char *records = arena_printf(&test_arena, "/m 9 0 1 3 1 4 1 5 ; %s 9 0 0 0 0 ;",
                                       round_trip(table, &entry, 1).items->path);
    struct manifest_reader reader = manifest_reader_in(&test_arena, table);
    struct manifest_list list;

    assert_ok(read_list(table, write_avro("list.avro", old_list_schema, records), "", &list));
    assert_memory_equal(list.items[0].file_counts, ((int64_t[]){4, 3, 5}), sizeof list.items->file_counts);
    struct manifest *unknown = &list.items[1];
    assert_true(unknown->file_counts[ENTRY_ADDED] == UNSET && unknown->sequence_number == 0 &&
                manifest_may_be_live(unknown));
    assert_ok(manifest_complete(&reader, unknown, &test_error));
    assert_true(unknown->file_counts[ENTRY_ADDED] == 1 && unknown->row_counts[ENTRY_ADDED] == 10);
    assert_true(unknown->file_counts[ENTRY_EXISTING] == 0 && unknown->added_snapshot_id == SNAPSHOT_ID);
}

TEST(a_negative_count_is_damage)
{
    struct manifest_list list;

    assert_fails(read_list(unpartitioned(1),
                           write_avro("list.avro", old_list_schema, "/m 9 0 1 -3 1 3 1 0 ;"), "", &list),
                 STATUS_CORRUPT, "list.avro");
}

TEST(a_v1_snapshot_may_name_its_manifests)
{
    const struct table *table = unpartitioned(1);
    struct manifest_entry entry = added_to(table, NULL);
    const struct manifest *written = round_trip(table, &entry, 1).items;
    struct snapshot snapshot = {
        .json = json_of(arena_printf(&test_arena, "{'manifests':['%s']}", written->path))};
    struct manifest_reader reader = manifest_reader_in(&test_arena, table);
    struct manifest_list list;

    assert_ok(manifest_list_read(&reader, &snapshot, &list, &test_error));
    assert_true(list.count == 1 && list.items->length == written->length && list.items->spec_id == 0);
    snapshot.json = json_of("{}");
    assert_fails(manifest_list_read(&reader, &snapshot, &list, &test_error), STATUS_CORRUPT,
                 "names no manifests");
}

/* Drops an Avro file's last block. */
static void cut_last_block(const char *uri)
{
    const char *path = storage_canonical(&test_arena, uri);
    struct bytes file = read_file(path);
    size_t end = file.size - 1;

    while (memcmp(file.data + end - AVRO_SYNC_BYTES, file.data + file.size - AVRO_SYNC_BYTES,
                  AVRO_SYNC_BYTES) != 0)
        end--;
    write_file(path, bytes_of(file.data, end));
}

TEST(a_manifest_cut_between_blocks_is_found)
{
    const struct table *table = partitioned_by_every_type(2, "gzip");
    struct manifest *manifest = round_trip(table, some_entries(table, 500), 500).items;
    struct entries found = {0};

    cut_last_block(manifest->path);
    assert_fails(read_entries(table, manifest, &found), STATUS_CORRUPT, "entries where");
    manifest->file_counts[ENTRY_ADDED] = UNSET;
    assert_fails(read_entries(table, manifest, &found), STATUS_CORRUPT, "bytes where");
}

TEST(a_list_cut_between_blocks_is_found)
{
    const char *path = memset(arena_alloc(&test_arena, 1001), 'm', 1000);
    const struct table *table = unpartitioned(2);
    struct manifest manifests[100];

    /* Java puts the delete manifests last, so they may be all that a cut takes. */
    for (size_t data_count = 50; data_count <= 100; data_count += 50) {
        const char *summary = arena_printf(&test_arena, "'total-data-files':'%zu','total-delete-files':'%zu'",
                                           data_count, 100 - data_count);
        struct manifest_list list = {manifests, COUNT_OF(manifests)};
        const char *uri;

        for (size_t i = 0; i < COUNT_OF(manifests); i++)
            manifests[i] =
                (struct manifest){.path = path, .holds_deletes = i >= data_count, .file_counts = {1}};
        assert_ok(manifest_list_write(table, new_files(), &list, &uri, &test_error));
        assert_ok(read_list(table, uri, summary, &list));
        cut_last_block(uri);
        assert_fails(read_list(table, uri, summary, &list), STATUS_CORRUPT, "cut short");
    }
}

TEST(a_damaged_manifest_is_refused_or_keeps_its_count)
{
    const struct table *table = partitioned_by_every_type(2, "uncompressed");
    struct manifest *manifest = round_trip(table, some_entries(table, 8), 8).items;
    struct bytes file = read_file(storage_canonical(&test_arena, manifest->path));

    manifest->path = scratch_path("damaged.avro");
    for (int round = 0; round < 600; round++) {
        struct entries found = {0};

        write_file(manifest->path, seeded_damage(file, round % 4 ? file.size - 1500 : 0));
        enum status status = read_entries(table, manifest, &found);
        if (status == STATUS_OK)
            assert_int_equal(found.count, 8);
        else
            assert_fails(status, status == STATUS_UNSUPPORTED ? status : STATUS_CORRUPT, "damaged.avro");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_field_survives_in_both_versions_and_all_codecs),
        CASE(nan_is_kept_out_of_partition_bounds),
        CASE(uuid_partition_bounds_hold_in_both_orders),
        CASE(partitions_keep_their_keys_across_a_promotion),
        CASE(sequence_numbers_are_inherited_and_zero_is_one_of_them),
        CASE(manifests_roll_over_at_their_target_size),
        CASE(equality_ids_are_ints_or_longs),
        CASE(fields_are_matched_by_id_before_position),
        CASE(an_entry_with_an_unknown_field_is_not_carried),
        CASE(old_count_names_are_read_and_null_counts_are_unknown),
        CASE(a_negative_count_is_damage),
        CASE(a_v1_snapshot_may_name_its_manifests),
        CASE(a_manifest_cut_between_blocks_is_found),
        CASE(a_list_cut_between_blocks_is_found),
        CASE(a_damaged_manifest_is_refused_or_keeps_its_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
