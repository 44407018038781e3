#include "engine/results/results.h"

#include "base/files.h"
#include "base/text.h"
#include "engine/results/csv_cells.h"
#include "engine/results/result_values.h"

#include <unistd.h>

#define PIECE_BYTES (64 * KIB)

struct stream {
    struct arena arena;
    struct duck *duck;
    const struct result_sink *sink;
    bool json;
    bool for_spreadsheet;
    duckdb_prepared_statement statement;
    duckdb_pending_result pending;
    duckdb_result result;
    struct result_type *types;
    size_t column_count;
    size_t row_count;
    struct buffer *out;
    struct buffer *cell;
};

static enum status send_piece(struct stream *stream, struct error *err)
{
    TRY(stream->sink->write(stream->sink->context, buffer_bytes(stream->out), err));
    buffer_resize(stream->out, 0);
    return STATUS_OK;
}

static bool is_number(const struct result_type *type)
{
    enum type_kind kind = type->iceberg.kind;

    return kind == TYPE_LONG || kind == TYPE_DECIMAL || kind == TYPE_FLOAT || kind == TYPE_DOUBLE;
}

/* `type` is NULL for a column's name. */
static void add_csv_cell(struct stream *stream, const struct result_type *type, struct bytes text)
{
    /* A negative number is no formula. */
    bool holds_number = type && is_number(type);

    if (stream->for_spreadsheet && !holds_number)
        csv_add_spreadsheet_text(stream->out, text);
    else
        csv_add_cell(stream->out, text);
}

static enum status add_header(struct stream *stream, struct error *err)
{
    struct buffer *out = stream->out;

    stream->column_count = duckdb_column_count(&stream->result);
    stream->types = ARENA_ARRAY(&stream->arena, struct result_type, stream->column_count);
    buffer_add_text(out, stream->json ? "\"columns\":[" : "");
    for (size_t i = 0; i < stream->column_count; i++) {
        const char *name = duckdb_column_name(&stream->result, i);

        TRY_IN(result_type_of(&stream->arena, duckdb_column_logical_type(&stream->result, i),
                              &stream->types[i], err),
               "column %s", name);
        buffer_add_text(out, i ? "," : "");
        if (!stream->json) {
            add_csv_cell(stream, NULL, bytes_of_text(name));
            continue;
        }
        buffer_add_text(out, "{\"name\":");
        text_add_json(out, bytes_of_text(name));
        buffer_add_text(out, ",\"type\":");
        text_add_json(out, bytes_of_text(stream->types[i].name));
        buffer_add_byte(out, '}');
    }
    buffer_add_text(out, stream->json ? "],\"rows\":[" : "\n");
    return STATUS_OK;
}

static void add_row(struct stream *stream, duckdb_data_chunk chunk, size_t row)
{
    if (stream->json)
        buffer_add_text(stream->out, stream->row_count++ ? ",[" : "[");
    for (size_t i = 0; i < stream->column_count; i++) {
        duckdb_vector vector = duckdb_data_chunk_get_vector(chunk, i);

        buffer_add_text(stream->out, i ? "," : "");
        if (stream->json) {
            result_add_json(stream->out, &stream->types[i], vector, row);
        } else if (!result_is_null(vector, row)) {
            buffer_resize(stream->cell, 0);
            result_add_text(stream->cell, &stream->types[i], vector, row);
            add_csv_cell(stream, &stream->types[i], buffer_bytes(stream->cell));
        }
    }
    buffer_add_byte(stream->out, stream->json ? ']' : '\n');
}

static enum status add_chunk(struct stream *stream, duckdb_data_chunk chunk, struct error *err)
{
    for (size_t row = 0, count = duckdb_data_chunk_get_size(chunk); row < count; row++) {
        add_row(stream, chunk, row);
        if (stream->out->size >= PIECE_BYTES)
            TRY(send_piece(stream, err));
    }
    return STATUS_OK;
}

static enum status stream_text(struct stream *stream, const char *sql, struct error *err)
{
    struct duck *duck = stream->duck;

    if (duckdb_prepare(duck->connection, sql, &stream->statement) != DuckDBSuccess)
        return duck_failure(duck, duckdb_prepare_error(stream->statement), err);
    if (duckdb_pending_prepared_streaming(stream->statement, &stream->pending) != DuckDBSuccess)
        return duck_failure(duck, duckdb_pending_error(stream->pending), err);
    if (duckdb_execute_pending(stream->pending, &stream->result) != DuckDBSuccess)
        return duck_failure(duck, duckdb_result_error(&stream->result), err);
    TRY(add_header(stream, err));
    for (duckdb_data_chunk chunk; (chunk = duckdb_fetch_chunk(stream->result));) {
        enum status status = add_chunk(stream, chunk, err);

        duckdb_destroy_data_chunk(&chunk);
        TRY(status);
    }
    /* duckdb_fetch_chunk() gives NULL both at the end of the rows and on a failure. */
    if (duckdb_result_error(&stream->result))
        return duck_failure(duck, duckdb_result_error(&stream->result), err);
    buffer_add_text(stream->out, stream->json ? "]" : "");
    return send_piece(stream, err);
}

static enum status send_file(struct stream *stream, int file, int64_t size, struct error *err)
{
    for (int64_t offset = 0; offset < size; offset += PIECE_BYTES) {
        size_t piece = (size_t)MIN(size - offset, PIECE_BYTES);

        TRY(files_read_at(file, offset, buffer_reserve(stream->out, piece), piece, err));
        buffer_resize(stream->out, piece);
        TRY(send_piece(stream, err));
    }
    return STATUS_OK;
}

/* query() takes the statement as a string, so nothing in it can reach the SQL around it. */
static const char *as_source(struct arena *arena, const char *sql)
{
    struct buffer *source = buffer_in(arena);

    buffer_add_text(source, "FROM query(");
    sql_add_text(source, sql);
    buffer_add_byte(source, ')');
    return buffer_text(source);
}

/* DuckDB would write a 128-bit integer, which is what sum() gives, as a double. So this makes a select list
 * that casts each to a decimal, at any depth. */
static const char exact_columns[] =
    "SELECT '*' || coalesce(' REPLACE (' || string_agg(format('CAST({0} AS {1}) AS {0}', name, exact)) || "
    "')', '') "
    "FROM (SELECT '\"' || replace(column_name, '\"', '\"\"') || '\"' AS name, "
    "regexp_replace(column_type, '(^|[ (])U?HUGEINT($|[,)[])', '\\1DECIMAL(38, 0)\\2', 'g') AS exact "
    "FROM (DESCRIBE %s) WHERE exact <> column_type)";

static enum status stream_parquet(struct stream *stream, const char *sql, const char *path, struct error *err)
{
    struct arena *arena = &stream->arena;
    struct buffer *copy = buffer_in(arena);
    const char *source = as_source(arena, sql), *columns;
    int64_t size;
    int file;

    TRY(duck_run_for_text(stream->duck, arena, arena_printf(arena, exact_columns, source), &columns, err));
    buffer_printf(copy, "COPY (SELECT %s %s) TO ", columns, source);
    sql_add_text(copy, path);
    /* A dictionary would take -0.0 for 0.0. */
    buffer_add_text(copy, " (FORMAT parquet, COMPRESSION zstd, DICTIONARY_SIZE_LIMIT 0, USE_TMP_FILE false)");

    enum status status = duck_run(stream->duck, buffer_text(copy), NULL, 0, err);
    if (status == STATUS_OK)
        status = files_open(path, &file, &size, err);
    if (status == STATUS_OK) {
        status = send_file(stream, file, size, err);
        close(file);
    }
    unlink(path);
    return status;
}

enum status duck_stream(struct duck *duck, const char *sql, enum result_format format,
                        const char *scratch_path, const struct result_sink *sink, struct error *err)
{
    struct stream stream = {.duck = duck,
                            .sink = sink,
                            .json = format == RESULT_JSON,
                            .for_spreadsheet = format == RESULT_SPREADSHEET_CSV};

    stream.out = buffer_in(&stream.arena);
    stream.cell = buffer_in(&stream.arena);
    enum status status;

    if (format == RESULT_PARQUET)
        status = stream_parquet(&stream, sql, scratch_path, err);
    else
        status = stream_text(&stream, sql, err);
    duckdb_destroy_result(&stream.result);
    duckdb_destroy_pending(&stream.pending);
    duckdb_destroy_prepare(&stream.statement);
    arena_release(&stream.arena);
    return status;
}
