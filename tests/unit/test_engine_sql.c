/* The embedded DuckDB: quoting, the causes of its errors, and the formats of results. */
#include "support/engine.h"

#include "engine/duckdb/columns.h"
#include "engine/results/results.h"

static const char *const awkward_names[] = {
    "a\"b", "it's", "x\"; SELECT 1; --", "back\\slash", "two\nlines", "%s {0} ?", "ü"};

static enum status run(struct duck *duck, const char *sql)
{
    return duck_run(duck, sql, NULL, 0, &test_error);
}

TEST(names_and_texts_come_back_as_they_were_quoted)
{
    struct duck *duck = own_duck();

    for (size_t i = 0; i < COUNT_OF(awkward_names); i++) {
        struct buffer *text = buffer_in(&test_arena), *name = buffer_in(&test_arena);

        buffer_add_text(text, "SELECT ");
        sql_add_text(text, awkward_names[i]);
        assert_string_equal(text_from(duck, buffer_text(text)), awkward_names[i]);

        buffer_add_text(name, "SELECT column_name FROM (DESCRIBE SELECT 1 AS ");
        sql_add_name(name, awkward_names[i]);
        buffer_add_byte(name, ')');
        assert_string_equal(text_from(duck, buffer_text(name)), awkward_names[i]);
    }
}

TEST(column_names_are_made_distinct_in_any_letter_case)
{
    const struct schema *schema =
        table_of(
            metadata_of(2,
                        "{'id':1,'name':'a','type':'int'},{'id':2,'name':'A','type':'int'},"
                        "{'id':3,'name':'a b','type':'int'},{'id':4,'name':'__duckdb_field_id','type':'int'}",
                        ""))
            ->schema;
    struct columns for_users = columns_of(&test_arena, schema, NAMES_FOR_USERS);
    struct columns for_files = columns_of(&test_arena, schema, NAMES_FOR_FILES);

    assert_string_equal(
        column_type(&for_users, &schema->root),
        double_quoted("STRUCT('a' INTEGER, 'A_2' INTEGER, 'a b' INTEGER, '__duckdb_field_id_4' INTEGER)"));
    assert_string_equal(columns_field_ids(&for_files),
                        double_quoted("{'a': 1, 'A_2': 2, 'a_x20b': 3, '__duckdb_field_id_4': 4}"));
}

TEST(constants_keep_their_values)
{
    static const char *const cases[][2] = {
        {"string", "it's"},     {"long", "-9223372036854775808"},
        {"double", "-0.0"},     {"decimal(9, 2)", "-1.50"},
        {"date", "1969-12-31"}, {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7"},
    };
    struct columns columns = {.arena = &test_arena};
    struct duck *duck = own_duck();

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct type *type = type_named(cases[i][0]);
        struct value value = value_of(type, cases[i][1]);
        const char *sql =
            arena_printf(&test_arena, "SELECT CAST(%s AS VARCHAR)", column_constant(&columns, type, &value));

        assert_string_equal(text_from(duck, sql), cases[i][1]);
    }
}

TEST(a_path_is_not_taken_for_a_pattern)
{
    static const char *const names[] = {"a*", "a?", "a[b]", "ab", "a\\"};
    const char *paths[COUNT_OF(names)];
    struct duck *duck = own_duck();

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        paths[i] = scratch_path(names[i]);
        assert_ok(run(duck, arena_printf(&test_arena, "COPY (SELECT '%s' AS name) TO '%s' (FORMAT parquet)",
                                         names[i], paths[i])));
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct buffer *sql = buffer_in(&test_arena);

        buffer_add_text(sql, "SELECT string_agg(name) FROM ");
        sql_add_read(sql, &paths[i], 1);
        assert_string_equal(text_from(duck, buffer_text(sql)), names[i]);
    }
}

TEST(a_mistake_in_users_sql_keeps_its_hints_but_not_its_quote)
{
    assert_fails(run(users_duck(), "SELECT nmae FROM (SELECT 1 AS name)"), STATUS_INVALID,
                 "Candidate bindings");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB);
    assert_null(strstr(test_error.message, "LINE "));
}

TEST(a_failure_of_own_sql_has_one_line)
{
    assert_fails(run(own_duck(), "SELECT '" NEGATIVE_ZERO "', nmae FROM (SELECT 1 AS name)"),
                 STATUS_UNAVAILABLE, "DuckDB: Binder Error");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB);
    assert_true(duck_caused(&test_error));
    assert_null(strchr(test_error.message, '\n'));
    error_set(&test_error, STATUS_UNAVAILABLE, "DuckDB: only in words");
    assert_false(duck_caused(&test_error));
}

TEST(a_lack_of_memory_is_an_overload)
{
    assert_fails(run(users_duck(), "SELECT len(list(range)) FROM range(100000000)"), STATUS_OVERLOADED,
                 "Out of Memory");
}

TEST(errors_that_sinter_raises_get_their_causes)
{
    struct duck *users = users_duck();

    assert_fails(run(own_duck(), "SELECT error('" NEGATIVE_ZERO "')"), STATUS_UNAVAILABLE, NEGATIVE_ZERO);
    assert_int_equal(test_error.cause, CAUSE_DUCKDB_NEGATIVE_ZERO);
    assert_fails(run(users, "SELECT error('column 1 " OUT_OF_RANGE "')"), STATUS_INVALID, OUT_OF_RANGE);
    assert_int_equal(test_error.cause, CAUSE_DUCKDB_OUT_OF_RANGE);
    assert_fails(run(users, "SELECT error('IO Error: Cannot open file')"), STATUS_INVALID, "IO Error");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB);
}

TEST(a_failing_disk_is_told_from_a_damaged_file)
{
    struct duck *users = users_duck();
    const char *missing = scratch_path("duck/no/file"), *damaged = scratch_path("duck/damaged.parquet");
    const char *copy = arena_printf(&test_arena, "COPY (SELECT 1) TO '%s' (FORMAT parquet)", missing);

    assert_fails(run(users, copy), STATUS_INVALID, "IO Error");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB_IO);
    assert_true(duck_error_names_file(&test_error, missing));
    assert_false(duck_error_names_file(&test_error, damaged));

    assert_fails(run(own_duck(), copy), STATUS_UNAVAILABLE, "IO Error");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB_UNREADABLE);
    duck_error_omit_file(&test_error, missing);
    assert_string_equal(test_error.message, "DuckDB: IO Error: Cannot open file: No such file or directory");

    write_file(damaged, BYTES("PAR1\0\0\0\0\4\0\0\0PAR1"));
    assert_fails(run(users, arena_printf(&test_arena, "FROM '%s'", damaged)), STATUS_INVALID,
                 "Invalid Error");
    assert_int_equal(test_error.cause, CAUSE_DUCKDB_DAMAGED_FILE);
}

TEST(users_sql_reaches_no_file_outside_its_folders)
{
    struct duck *users = users_duck();
    const char *inside = scratch_path("duck/a.txt"), *outside = scratch_path("a.txt");

    write_file(inside, BYTES("inside"));
    write_file(outside, BYTES("outside"));
    assert_string_equal(
        text_from(users, arena_printf(&test_arena, "SELECT content FROM read_text('%s')", inside)), "inside");
    assert_fails(run(users, arena_printf(&test_arena, "FROM read_text('%s')", outside)), STATUS_INVALID,
                 "Permission Error");
}

static enum status keep_piece(void *out, struct bytes piece, struct error *err)
{
    (void)err;
    buffer_add(out, piece.data, piece.size);
    return STATUS_OK;
}

static enum status stream(const char *sql, enum result_format format, struct buffer *out)
{
    return duck_stream(users_duck(), sql, format, scratch_path("duck/result.parquet"),
                       &(struct result_sink){keep_piece, out}, &test_error);
}

static struct buffer *result_of(const char *sql, enum result_format format)
{
    struct buffer *out = buffer_in(&test_arena);

    assert_ok(stream(sql, format, out));
    return out;
}

TEST(json_results_name_their_types)
{
    const char *sql = "SELECT sum(1) AS n, [1, NULL] AS l, {'d': DATE 'infinity'} AS s, MAP {1: 1.50} AS m, "
                      "INTERVAL 2 DAY AS i";

    assert_string_equal(
        buffer_text(result_of(sql, RESULT_JSON)),
        double_quoted("'columns':[{'name':'n','type':'HUGEINT'},{'name':'l','type':'INTEGER[]'},"
                      "{'name':'s','type':'STRUCT(d DATE)'},{'name':'m','type':'MAP(INTEGER, DECIMAL(3,2))'},"
                      "{'name':'i','type':'INTERVAL'}],"
                      "'rows':[[1,[1,null],{'d':'infinity'},{'1':'1.50'},'P0M2DT0.000000S']]"));
}

TEST(csv_results_tell_null_from_empty)
{
    const char *sql = "SELECT NULL AS a, '' AS b, 'x,\"y' AS c, ' z' AS d, '=1' AS e";

    assert_string_equal(buffer_text(result_of(sql, RESULT_CSV)), "a,b,c,d,e\n,\"\",\"x,\"\"y\",\" z\",=1\n");
}

TEST(csv_for_spreadsheets_has_no_formulas)
{
    const char *sql = "SELECT '=1' AS \"@a\", -1 AS b, '-1' AS c, 'x;+1' AS d";

    assert_string_equal(buffer_text(result_of(sql, RESULT_SPREADSHEET_CSV)),
                        "'@a,b,c,d\n'=1,-1,'-1,\"x;'+1\"\n");
}

TEST(parquet_results_keep_large_sums_exact)
{
    const char *path = scratch_path("result");

    write_file(path,
               buffer_bytes(result_of("SELECT sum(9223372036854775807) AS n FROM range(3)", RESULT_PARQUET)));
    assert_string_equal(
        text_from(own_duck(),
                  arena_printf(&test_arena, "SELECT CAST(n AS VARCHAR) FROM read_parquet('%s')", path)),
        "27670116110564327421");
}

TEST(a_failure_after_the_first_rows_is_not_taken_for_their_end)
{
    struct buffer *out = buffer_in(&test_arena);

    assert_fails(
        stream("SELECT if(range < 400000, range, error('late')) FROM range(500000)", RESULT_CSV, out),
        STATUS_INVALID, "late");
    assert_true(out->size > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(names_and_texts_come_back_as_they_were_quoted),
        CASE(column_names_are_made_distinct_in_any_letter_case),
        CASE(constants_keep_their_values),
        CASE(a_path_is_not_taken_for_a_pattern),
        CASE(a_mistake_in_users_sql_keeps_its_hints_but_not_its_quote),
        CASE(a_failure_of_own_sql_has_one_line),
        CASE(a_lack_of_memory_is_an_overload),
        CASE(errors_that_sinter_raises_get_their_causes),
        CASE(a_failing_disk_is_told_from_a_damaged_file),
        CASE(users_sql_reaches_no_file_outside_its_folders),
        CASE(json_results_name_their_types),
        CASE(csv_results_tell_null_from_empty),
        CASE(csv_for_spreadsheets_has_no_formulas),
        CASE(parquet_results_keep_large_sums_exact),
        CASE(a_failure_after_the_first_rows_is_not_taken_for_their_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
