/* Parquet files: Thrift, footers, schemas and pages. */
#include "base/map.h"
#include "engine/scan/column_flaws.h"
#include "engine/scan/projection.h"
#include "formats/iceberg/manifest.h"
#include "formats/iceberg/name_mapping.h"
#include "formats/parquet/encoders.h"
#include "formats/parquet/join.h"
#include "formats/parquet/splice.h"
#include "formats/parquet/transcode.h"
#include "formats/parquet/value_search.h"
#include "support/columns.h"
#include "support/target.h"

#include <stdio.h>

enum {
    MAX_ENTRIES = 20000,
    MAX_WIDTH = 64,
};

/* Whether a table could have this schema. It drops the annotations that no table has. */
static bool tidy(struct parquet_node *node)
{
    bool is_group = node->physical == PARQUET_GROUP;
    bool sound = is_group
                     ? node->child_count > 0
                     : node->physical != PARQUET_FIXED || (node->length > 0 && node->length <= MAX_WIDTH);

    if (node->meaning == MEANS_INTEGER || node->meaning == MEANS_MAP_ENTRY)
        node->meaning = MEANS_NOTHING;
    for (size_t i = 0; i < node->child_count; i++)
        sound = tidy(&node->children[i]) && sound;
    return sound && node->meaning < MEANS_NULL &&
           !(node->meaning == MEANS_DECIMAL && !is_group && node->physical != PARQUET_INT32 &&
             node->physical != PARQUET_INT64 && node->physical != PARQUET_FIXED);
}

/* Without `content` the pages are read from the file. */
static enum status splice_into(const char *name, const char *path, struct bytes content,
                               const struct parquet_layout *layout, size_t copies,
                               struct parquet_writer **writer, struct error *err)
{
    static const struct parquet_options options = {PARQUET_UNCOMPRESSED, 1, 1500, 200, 16, 100, KIB};
    const struct column_match *matches;
    struct parquet_slice *slices = NULL;
    struct parquet_footer footer;
    struct parquet_source source;
    size_t count = 0;

    TRY(parquet_read_footer(&fuzz_arena, path, &footer, err));
    TRY(parquet_match(&fuzz_arena, layout, &footer.root, &matches, err));
    TRY(parquet_source_init(&fuzz_arena, &source, path, &footer, layout, matches, err));
    source.content = content;
    for (size_t i = 0; i < copies * source.group_count; i++) {
        const struct source_group *group = &source.groups[i % source.group_count];

        *ARENA_PUSH(&fuzz_arena, slices, count) = (struct parquet_slice){group, 0, group->row_count};
    }
    remove(fuzz_path(name));
    TRY(parquet_writer_open(&fuzz_arena, fuzz_path(name), layout, &options, writer, err));
    struct splice splice = {.writer = *writer, .threads = 1, .memory_bytes = copies > 1 ? MIB : GIB};

    TRY(parquet_splice(&splice, slices, count, 1, err));
    return parquet_writer_finish(*writer, err);
}

static bool agree(const struct column_summary *a, const struct column_summary *b)
{
    return a->entry_count == b->entry_count && a->null_count == b->null_count &&
           a->nan_count == b->nan_count &&
           bytes_equal(buffer_bytes(&a->bounds.least), buffer_bytes(&b->bounds.least)) &&
           bytes_equal(buffer_bytes(&a->bounds.greatest), buffer_bytes(&b->bounds.greatest));
}

static int64_t count_entries(const struct parquet_footer *footer)
{
    int64_t entries = 0;

    for (size_t i = 0; i < footer->row_group_count * footer->leaf_count; i++)
        entries += MIN(footer->row_groups[i / footer->leaf_count].chunks[i % footer->leaf_count].value_count,
                       INT32_MAX);
    return entries;
}

/* The file is spliced with itself into one of its own schema. That may be refused; but what is written has to
 * be readable, and to give the same counts and bounds when it is spliced again. */
static void splice_twice(const char *path, struct bytes content, struct parquet_footer *footer)
{
    struct parquet_writer *first = NULL, *second = NULL;

    if (!tidy(&footer->root))
        return;
    struct parquet_layout *layout = ARENA_NEW(&fuzz_arena, struct parquet_layout);

    *layout = parquet_layout_of(&fuzz_arena, &footer->root);
    layout->columns->bloom_error_rate = 0.1;
    for (size_t i = 0; content.size % 2 == 0 && i < layout->column_count; i++)
        layout->columns[i].encodings = parquet_advanced_encodings(layout->columns[i].node->physical);
    if (count_entries(footer) > MAX_ENTRIES ||
        !ACCEPTS(splice_into("first", path, content, layout, 2, &first, &fuzz_error)))
        return;
    REQUIRE(first);
    REQUIRE(ACCEPTS(splice_into("second", first->path, bytes_of(NULL, 0), layout, 1, &second, &fuzz_error)));
    REQUIRE(second && second->row_count == 2 * footer->row_count);
    for (size_t i = 0; i < layout->column_count; i++)
        REQUIRE(agree(&first->summaries[i], &second->summaries[i]));
}

/* Reads the file's schema as that of a table with a column of each type. */
static void project(const char *path, struct parquet_footer *footer)
{
    static const char metadata[] =
        "{'format-version':3,'table-uuid':'9c12d441-03fe-4693-9a96-a0705ddf69c1','location':'/t',"
        "'last-sequence-number':0,'last-updated-ms':1,'last-column-id':28,'next-row-id':0,"
        "'current-schema-id':0,'schemas':[{'type':'struct','schema-id':0,'fields':%s}],"
        "'default-spec-id':0,'partition-specs':[{'spec-id':0,'fields':[]}]}";
    static struct table *table;
    static const struct json *mapping;
    struct buffer *partition = buffer_in(&fuzz_arena);
    uint8_t *flaws = column_flaws_in_footer(&fuzz_arena, footer);

    if (!table) {
        REQUIRE(ACCEPTS(table_from_json(&lasting_arena, NULL, "/t/metadata.json",
                                        lasting_json(arena_printf(&fuzz_arena, metadata, own_columns)),
                                        &table, &fuzz_error)));
        mapping = lasting_json("[{'field-id':1,'names':['i']},{'field-id':2,'names':['s']}]");
    }
    struct columns columns = columns_of(&fuzz_arena, table->schema, NAMES_FOR_FILES);

    partition_key_begin(partition, table->specs);
    name_mapping_find_unread(&fuzz_arena, table, mapping, &footer->root);
    for (size_t i = 0; count_entries(footer) <= MAX_ENTRIES && i < footer->leaf_count; i++) {
        if (flaws[i] & FLAW_UNCHECKED)
            ACCEPTS(column_flaws_in_pages(&fuzz_arena, path, path, footer, i, &flaws[i], &fuzz_error));
    }
    struct projector projector = {.columns = &columns,
                                  .table = table,
                                  .name_mapping = mapping,
                                  .partition = buffer_bytes(partition),
                                  .flaws = flaws,
                                  .uri = path,
                                  .notes = &(struct projection_notes){
                                      .reads_bytes = ARENA_ARRAY(&fuzz_arena, bool, footer->leaf_count)}};

    ACCEPTS(projection_make(&projector, &footer->root, buffer_in(&fuzz_arena), &fuzz_error));
}

/* What is done to the files that DuckDB reads and writes. */
static void check_and_join(const char *path, const struct parquet_footer *footer)
{
    struct parquet_piece piece = {path, footer, 0, footer->row_group_count};
    const char *joined = fuzz_path("joined");
    struct parquet_footer copy;

    remove(joined);
    if (!ACCEPTS(parquet_check_pages(path, footer, &fuzz_error)) ||
        !ACCEPTS(parquet_join(joined, &piece, 1, &fuzz_error)) ||
        !ACCEPTS(parquet_read_footer(&fuzz_arena, joined, &copy, &fuzz_error)))
        return;
    REQUIRE(copy.row_count == footer->row_count);
    if (parquet_has_nanos_in_utc(&copy)) {
        REQUIRE(ACCEPTS(parquet_hide_nanos_zones(joined, &copy, &fuzz_error)));
        REQUIRE(ACCEPTS(parquet_read_footer(&fuzz_arena, joined, &copy, &fuzz_error)));
        REQUIRE(!parquet_has_nanos_in_utc(&copy));
    }
}

static void digest_values(void *digest, const struct values *values)
{
    *(uint64_t *)digest = hash_bytes(values_range(values, 0, values->count), *(uint64_t *)digest);
}

/* Every second column is encoded anew. Those have to read as they did. */
static void transcode(const char *path, struct parquet_footer *footer)
{
    static const enum column_action cycle[] = {ACTION_RECODE, ACTION_COPY, ACTION_RECODE, ACTION_OMIT};
    struct transcoding transcoding = {
        .from = path, .footer = footer, .to = fuzz_path("transcoded"), .max_bytes = INT64_MAX};
    enum column_action *actions = ARENA_ARRAY(&fuzz_arena, enum column_action, footer->leaf_count);
    struct parquet_footer copy;
    int64_t size;

    for (size_t i = 0; i < footer->leaf_count; i++) {
        if (parquet_width(footer->leaves[i]) > MAX_WIDTH)
            return;
        actions[i] = cycle[i % COUNT_OF(cycle)];
    }
    transcoding.actions = actions;
    remove(transcoding.to);
    if (count_entries(footer) > MAX_ENTRIES ||
        !ACCEPTS(parquet_transcode(&fuzz_arena, &transcoding, &size, &fuzz_error)) ||
        !ACCEPTS(parquet_read_footer(&fuzz_arena, transcoding.to, &copy, &fuzz_error)))
        return;
    REQUIRE(copy.row_count == footer->row_count && copy.leaf_count == footer->leaf_count);
    for (size_t i = 0; i < footer->leaf_count; i += 2) {
        uint64_t before = 0, after = 0;

        REQUIRE(
            ACCEPTS(parquet_visit_values(&fuzz_arena, path, footer, i, digest_values, &before, &fuzz_error)));
        REQUIRE(ACCEPTS(
            parquet_visit_values(&fuzz_arena, transcoding.to, &copy, i, digest_values, &after, &fuzz_error)));
        REQUIRE(before == after);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes content = bytes_of(data, size);
    struct parquet_footer footer;

    fuzz_begin();
    if (ACCEPTS(parquet_decode_footer(&fuzz_arena, content, &footer, &fuzz_error))) {
        const char *path = fuzz_file("input", content);

        project(path, &footer);
        check_and_join(path, &footer);
        transcode(path, &footer);
        splice_twice(path, content, &footer);
    }
    arena_release(&fuzz_arena);
    return 0;
}
