/* Mutated and truncated bodies are refused or give a sound batch, whose export reads back as the same. */
#include "support/tables.h"

#include "base/map.h"
#include "wal/rows/export.h"
#include "wal/rows/reader.h"

#include <stdlib.h>

enum {
    MUTATIONS = 6000
};

static const char columns[] =
    "{'id':1,'name':'id','required':true,'type':'long'},"
    "{'id':2,'name':'note','required':false,'type':'string'},"
    "{'id':3,'name':'at','required':false,'type':'timestamptz'},"
    "{'id':4,'name':'price','required':false,'type':'decimal(38,2)'},"
    "{'id':5,'name':'real','required':false,'type':'float'},"
    "{'id':6,'name':'key','required':false,'type':'uuid'},"
    "{'id':7,'name':'blob','required':false,'type':'binary'},"
    "{'id':8,'name':'list','required':false,'type':{'type':'list','element-id':20,'element-required':false,"
    "'element':{'type':'struct','fields':[{'id':21,'name':'x','required':true,'type':'int'}]}}},"
    "{'id':9,'name':'map','required':false,'type':{'type':'map','key-id':22,'key':'string','value-id':23,"
    "'value-required':false,'value':'double'}}";

static const char json_body[] =
    "{'id':1,'note':'a\\u00e9\\ud83d\\ude00\\n','at':'2026-03-04 05:06:07.25 "
    "+01:00','price':-12.5e1,'to':'a'}\n"
    "{'to':'a','ID':'2','real':NaN,'key':'f79c3e09-677c-4bbd-a479-3f349cb785e7','blob':'00ff','note':null}\n"
    "{'id':3,'list':[{'x':1},null,{'x':-2}],'map':{'a':1.5,'b':null},'to':'b'}\n"
    "{'id':4,'list':[],'map':{'keys':['k','l'],'values':[1e3,-0.0]},'to':'b'}";

static const char csv_body[] = "\xef\xbb\xbfTitle\r\n\r\nid;Note;to;at;price;list;map;\r\n"
                               "1;'a;''b''\nc';a;2026-03-04T05:06:07Z;1.25;;;\r\n"
                               "2.0;'';b;2026-03-04;;'[{''x'':1},null]';'{''a'':2}';\r\n";

static enum status choose(void *context, struct bytes route, struct batch_builder **builder,
                          struct error *err)
{
    (void)route;
    (void)err;
    *builder = context;
    return STATUS_OK;
}

/* The body is copied to a block of its exact size, so that ASan sees a read past its end. */
static enum status read_and_export(struct arena *arena, const struct schema *schema, enum rows_format format,
                                   const char *route_field, struct bytes body, struct buffer *out)
{
    size_t total_bytes = 0;
    struct batch_builder *builder = builder_new(arena, schema, &total_bytes);
    struct rows_sink sink = {.route_field = route_field,
                             .choose = choose,
                             .context = builder,
                             .total_bytes = &total_bytes,
                             .max_bytes = MIB};
    struct buffer *directory = buffer_in(arena), *data = buffer_in(arena);
    void *copy = memcpy(memory_zeroed(MAX(body.size, 1)), body.data, body.size);
    enum status status =
        rows_read(arena, format, bytes_of(copy, body.size), &sink, &(struct rows_report){0}, &test_error);
    struct batch_column row;

    free(copy);
    if (status != STATUS_OK || builder->row.count == 0)
        return status;
    builder_encode(builder, directory, data);
    assert_ok(batch_parse(arena, buffer_bytes(directory), &row, &test_error));
    assert_int_equal(row.tree_size, data->size);
    assert_ok(batch_load(&row, data->data, &test_error));
    for (size_t i = 0; i < row.child_count; i++)
        assert_int_equal(row.children[i].count, row.count);
    for (size_t i = 0; i < row.count; i++)
        batch_export_row(out, &row, i);
    return STATUS_OK;
}

static bool is_accepted(const struct schema *schema, enum rows_format format, const char *route_field,
                        struct bytes body)
{
    struct arena arena = {0};
    struct buffer *first = buffer_in(&arena), *second = buffer_in(&arena);
    enum status status = read_and_export(&arena, schema, format, route_field, body, first);

    if (status != STATUS_OK)
        assert_int_equal(status, STATUS_INVALID);
    if (first->size > 0) {
        assert_ok(read_and_export(&arena, schema, ROWS_JSON, NULL, buffer_bytes(first), second));
        assert_string_equal(buffer_text(first), buffer_text(second));
    }
    arena_release(&arena);
    return status == STATUS_OK;
}

/* Random bytes seldom make syntax, so this puts a piece of the body in place of another. */
static struct bytes spliced(struct bytes body)
{
    struct buffer *out = buffer_in(&test_arena);
    size_t at = seeded_below(body.size), from = seeded_below(body.size);
    size_t added = seeded_below(12), removed = seeded_below(4), end = MIN(at + removed, body.size);

    buffer_add(out, body.data, at);
    buffer_add(out, body.data + from, MIN(added, body.size - from));
    buffer_add(out, body.data + end, body.size - end);
    return buffer_bytes(out);
}

static void mutate(enum rows_format format, const char *route_field, const char *all_columns,
                   const char *text)
{
    const struct schema *schema = table_of(metadata_of(2, all_columns, ""))->schema;
    struct bytes body = bytes_of_text(double_quoted(text));
    int accepted = 0;

    assert_true(is_accepted(schema, format, route_field, body));
    for (size_t size = 0; size < body.size; size++)
        is_accepted(schema, format, route_field, bytes_of(body.data, size));
    for (int i = 0; i < MUTATIONS; i++)
        accepted += is_accepted(schema, format, route_field, i % 2 ? spliced(body) : seeded_damage(body, 0));
    assert_true(accepted > MUTATIONS / 100);
}

static const char *with_route_column(void)
{
    return arena_printf(&test_arena, "%s,{'id':10,'name':'to','required':false,'type':'string'}", columns);
}

TEST(mutated_json)
{
    mutate(ROWS_JSON, NULL, with_route_column(), json_body);
    mutate(ROWS_JSON, "to", columns, json_body);
    mutate(ROWS_JSON, NULL, columns, "[{'id':1,'note':'\\\\'}, {'id':2,'real':-Infinity}]");
}

TEST(mutated_csv)
{
    mutate(ROWS_CSV, NULL, with_route_column(), csv_body);
    mutate(ROWS_CSV, "to", columns, csv_body);
}

/* Of one row whose one column is the string "ab". */
static struct bytes small_batch(struct buffer *data)
{
    struct buffer *directory = buffer_in(&test_arena);
    size_t total_bytes = 0;
    struct schema schema;

    assert_ok(schema_parse(&test_arena, json_of("{'fields':[{'id':1,'name':'s','type':'string'}]}"), &schema,
                           &test_error));
    struct batch_builder *builder = builder_new(&test_arena, &schema, &total_bytes);

    builder_add_value(builder->row.children, &(struct value){.bytes = BYTES("ab")});
    assert_ok(builder_end_nested(&builder->row, &test_error));
    builder_encode(builder, directory, data);
    return buffer_bytes(directory);
}

TEST(a_batch_that_contradicts_itself_is_refused_whatever_its_checksums)
{
    struct buffer *data = buffer_in(&test_arena);
    struct bytes directory = small_batch(data);
    struct batch_column row;

    assert_ok(batch_parse(&test_arena, directory, &row, &test_error));
    data->data[0]++; /* the string's end */
    row.children->checksum = hash_bytes(buffer_bytes(data), 0);
    assert_fails(batch_load(&row, data->data, &test_error), STATUS_CORRUPT, "lie outside it");

    ((uint8_t *)directory.data)[6] += 2; /* the row count */
    assert_fails(batch_parse(&test_arena, directory, &row, &test_error), STATUS_CORRUPT, "damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(mutated_json), CASE(mutated_csv),
        CASE(a_batch_that_contradicts_itself_is_refused_whatever_its_checksums)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
