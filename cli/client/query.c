/* `sinter query`. The result is read with the scanner of posted rows, which keeps every digit of a number. */
#include "cli/commands.h"

#include "base/json_scanner.h"
#include "base/text.h"
#include "cli/client/calls.h"
#include "cli/client/local_files.h"
#include "cli/grid.h"
#include "cli/screen.h"

#include <unistd.h>

enum {
    MEMBER_DEPTH = 8
};

struct result {
    struct arena *arena;
    struct json_scanner in;
    struct json *columns, *stats;
    struct grid *grid;
    long long row_count;
};

static enum status take_value(struct json_scanner *in, struct bytes *text, struct error *err)
{
    scanner_peek(in);
    const uint8_t *start = in->at;

    TRY(scanner_skip(in, err));
    *text = bytes_of(start, (size_t)(in->at - start));
    return STATUS_OK;
}

static bool is_number_type(const char *type)
{
    bool is_integer = text_ends_with(type, "INT") || text_ends_with(type, "INTEGER");
    bool is_float = text_equal(type, "FLOAT") || text_equal(type, "DOUBLE");
    bool is_decimal = text_starts_with(type, "DECIMAL") && text_ends_with(type, ")"); /* not a list of them */

    return is_integer || is_float || is_decimal;
}

static enum status read_row(struct result *result, struct error *err)
{
    struct json_scanner *in = &result->in;

    for (size_t i = 0; i < json_length(result->columns); i++) {
        struct bytes text;

        if (!scanner_take(in, i == 0 ? '[' : ','))
            return scanner_expected(in, "a value for each column", err);
        bool nested = scanner_peek(in) == '[' || scanner_peek(in) == '{';

        if (nested)
            TRY(take_value(in, &text, err));
        else
            TRY(scanner_scalar(in, &text, err));
        grid_add_bytes(result->grid, text.data ? text : bytes_of_text("NULL"));
    }
    result->row_count++;
    return scanner_take(in, ']') ? STATUS_OK : scanner_expected(in, "the end of a row", err);
}

static enum status read_rows(struct result *result, struct error *err)
{
    size_t count = json_length(result->columns);

    if (count == 0 || !scanner_take(&result->in, '['))
        return scanner_expected(&result->in, "columns, and then rows", err);
    result->grid = grid_new(result->arena, count);
    for (size_t i = 0; i < count; i++) {
        if (is_number_type(text_in(json_at(result->columns, i), "type")))
            grid_align_right(result->grid, i);
        grid_add(result->grid, text_in(json_at(result->columns, i), "name"));
    }
    for (bool first = true, more;; first = false) {
        TRY(scanner_next(&result->in, first, ']', NULL, &more, err));
        if (!more)
            return STATUS_OK;
        TRY(read_row(result, err));
    }
}

static enum status read_result(struct result *result, struct error *err)
{
    if (!scanner_take(&result->in, '{'))
        return scanner_expected(&result->in, "an object", err);
    for (bool first = true, more;; first = false) {
        struct bytes key, text;

        TRY(scanner_next(&result->in, first, '}', &key, &more, err));
        if (!more)
            return result->grid ? STATUS_OK : error_set(err, STATUS_INVALID, "it has no rows");
        if (bytes_equal(key, bytes_of_text("rows"))) {
            TRY(read_rows(result, err));
            continue;
        }
        TRY(take_value(&result->in, &text, err));
        if (bytes_equal(key, bytes_of_text("columns")))
            TRY(json_parse(result->arena, text, MEMBER_DEPTH, &result->columns, err));
        else if (bytes_equal(key, bytes_of_text("stats")))
            TRY(json_parse(result->arena, text, MEMBER_DEPTH, &result->stats, err));
    }
}

static void warn_of_gaps(const struct json *stats)
{
    if (json_is_true(json_get(stats, "stale")))
        screen_line(stderr, "The result may be out of date.");
    if (count_in(stats, "wal-rows-held") > 0)
        screen_line(stderr, "Held rows are left out (%lld); sinter explain says why.",
                    count_in(stats, "wal-rows-held"));
}

static enum status print_grid(struct arena *arena, struct bytes content, struct error *err)
{
    struct result result = {
        .arena = arena,
        .in = {.at = content.data, .end = content.data + content.size, .unescaped = buffer_in(arena)}};

    TRY_IN(read_result(&result, err), "the reply is not a query's result");
    grid_print(result.grid);
    fflush(stdout);
    if (isatty(STDOUT_FILENO))
        screen_line(stderr, "(%lld row%s)", result.row_count, text_plural(result.row_count));
    warn_of_gaps(result.stats);
    return STATUS_OK;
}

static enum status deliver(struct arena *arena, const char *format, struct download *download,
                           const struct http_reply *reply, struct error *err)
{
    const char *stats_text = http_header(&reply->headers, "Sinter-Stats");
    struct bytes content;
    struct json *stats;

    if (stats_text && json_parse(arena, bytes_of_text(stats_text), MEMBER_DEPTH, &stats, err) == STATUS_OK)
        warn_of_gaps(stats);
    /* Text for a terminal is escaped. Files, Parquet and piped CSV keep every byte. */
    bool is_piped_csv = text_equal(format, "csv") && !isatty(STDOUT_FILENO);

    if (download->path || text_equal(format, "parquet") || is_piped_csv)
        return download_keep(arena, download, err);
    TRY(download_map(arena, download, &content, err));
    if (text_equal(format, "table"))
        return print_grid(arena, content, err);
    if (text_equal(format, "csv"))
        screen_lines(content);
    else
        screen_json(content);
    return STATUS_OK;
}

/* NULL for an ending that would promise another format, as .xlsx does. */
static const char *format_by_name(const char *path)
{
    static const char *const formats[] = {"csv", "json", "parquet"};
    const char *ending = strrchr(path, '.');

    if (!ending || strchr(ending, '/'))
        return "csv";
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(ending + 1, formats[i]) == 0)
            return formats[i];
    }
    return NULL;
}

static enum status choose_format(struct invocation *invocation, const char *output, const char **format,
                                 struct error *err)
{
    bool to_file = !text_equal(output, "-");

    if (flag_is_on(invocation, "json"))
        *format = "json";
    else
        *format = to_file ? format_by_name(output) : "table";
    TRY(flag_choice(invocation, "format", (const char *const[]){"table", "csv", "json", "parquet", NULL},
                    format, err));
    if (!*format)
        return error_set(err, STATUS_INVALID, "end %.200s in .csv, .json or .parquet, or give --format",
                         output);
    if (flag_is_on(invocation, "json") && !text_equal(*format, "json"))
        return error_set(err, STATUS_INVALID, "give --json or --format, and not both");
    if (to_file && text_equal(*format, "table"))
        return error_set(err, STATUS_INVALID, "--output takes csv, json or parquet");
    if (!to_file && text_equal(*format, "parquet") && isatty(STDOUT_FILENO))
        return error_set(err, STATUS_INVALID, "Parquet is not for a terminal; give --output");
    return STATUS_OK;
}

static enum status build_request(struct invocation *invocation, struct json *body, struct error *err)
{
    struct bytes sql = bytes_of_text(operand_at(invocation, 0));

    if (text_equal(operand_at(invocation, 0), "-"))
        TRY(input_read(&invocation->arena, "-", &sql, err));
    if (!utf8_is_valid(sql) || memchr(sql.data, '\0', sql.size))
        return error_set(err, STATUS_INVALID, "the SQL is not UTF-8 text");
    json_put_text(body, "sql", arena_strndup(&invocation->arena, sql.data, sql.size));
    pass_text(invocation, "catalog", body);
    pass_switch(invocation, "allow-stale", body);
    return STATUS_OK;
}

static const char *media_type_of(const char *format)
{
    if (text_equal(format, "csv"))
        return "text/csv";
    return text_equal(format, "parquet") ? "application/vnd.apache.parquet" : "application/json";
}

static enum status query(struct invocation *invocation, struct error *err)
{
    struct arena *arena = &invocation->arena;
    const char *output = flag_text(invocation, "output") ? flag_text(invocation, "output") : "-", *format;
    struct json *body = json_new_object(arena);
    struct download *download;
    struct http_reply reply;

    TRY(blame_usage(invocation, choose_format(invocation, output, &format, err)));
    TRY(build_request(invocation, body, err));
    TRY(download_begin(arena, output, false, &download, err));
    TRY(call_send(invocation, arena,
                  &(struct call){"POST", API "/query", body, .accept = media_type_of(format),
                                 .reply_file = &download->part},
                  &reply, err));
    return deliver(arena, format, download, &reply, err);
}

const struct command query_command = {
    .name = "query",
    .operands = "SQL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "run a SELECT over tables and their unflushed rows",
    .details = "The dialect is DuckDB's. With - the SQL is read from standard input. Nothing is written\n"
               "until the whole result has come.",
    .flags = FLAG_LISTS(
        FLAGS({"format", "NAME", "table, csv, json or parquet (table; for --output, by its ending)"},
              {"output", "FILE", "write the result to this file"},
              {"allow-stale", NULL, "with the catalog down, read tables as they last were"}),
        catalog_flags, server_flags),
    .run = query,
};
