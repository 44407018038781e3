#include "engine/duckdb/instance.h"

#include "base/text.h"

#include <errno.h>
#include <math.h>

enum {
    MAX_PROBLEM_BYTES = 1000,
};

static void interrupt(void *connection)
{
    duckdb_interrupt(connection);
}

static enum status read_numbers(duckdb_result *result, double *numbers, size_t count, struct error *err)
{
    duckdb_data_chunk chunk = duckdb_fetch_chunk(*result);
    bool fits = chunk && duckdb_data_chunk_get_size(chunk) > 0 && duckdb_column_count(result) >= count;

    for (size_t i = 0; fits && i < count; i++) {
        duckdb_vector vector = duckdb_data_chunk_get_vector(chunk, i);
        const void *data = duckdb_vector_get_data(vector);
        duckdb_type type = duckdb_column_type(result, i);

        if (!duckdb_validity_row_is_valid(duckdb_vector_get_validity(vector), 0))
            numbers[i] = NAN;
        else if (type == DUCKDB_TYPE_DOUBLE)
            numbers[i] = *(const double *)data;
        else if (type == DUCKDB_TYPE_BIGINT)
            numbers[i] = (double)*(const int64_t *)data;
        else
            fits = false;
    }
    duckdb_destroy_data_chunk(&chunk);
    if (!fits)
        return error_set(err, STATUS_UNAVAILABLE, "DuckDB gave a result of the wrong shape");
    return STATUS_OK;
}

/* Later lines of DuckDB's text quote the statement, or offer settings that Sinter's users do not have. A user
 * still gets its hints about their own SQL, which come before the quote. */
static int shown_length(const char *problem, bool with_hints)
{
    size_t length = strcspn(problem, "\n");

    if (with_hints) {
        const char *quote = strstr(problem, "\n\nLINE ");

        length = quote ? (size_t)(quote - problem) : strlen(problem);
    }
    return (int)MIN(length, MAX_PROBLEM_BYTES);
}

static bool tells_of_unreadable_file(const char *problem)
{
    return strstr(problem, "IO Error: Could not read from file") ||
           strstr(problem, "IO Error: Cannot open file");
}

/* Only DuckDB's text tells a damaged file or a failing disk from a mistake in the SQL. No other file reads
 * it. */
static enum error_cause cause_of(const char *problem, bool for_users)
{
    /* A user can put any words in an error's text, but cannot choose its beginning. */
    if (!for_users && strstr(problem, NEGATIVE_ZERO))
        return CAUSE_DUCKDB_NEGATIVE_ZERO;
    if (!for_users && tells_of_unreadable_file(problem))
        return CAUSE_DUCKDB_UNREADABLE;
    if (text_starts_with(problem, "IO Error"))
        return strstr(problem, strerror(EFBIG)) ? CAUSE_DUCKDB_FILE_LIMIT : CAUSE_DUCKDB_IO;
    if (text_starts_with(problem, "Invalid Input Error") && strstr(problem, OUT_OF_RANGE))
        return CAUSE_DUCKDB_OUT_OF_RANGE;
    if (text_starts_with(problem, "Invalid Error")) /* from the Parquet reader's Thrift library */
        return CAUSE_DUCKDB_DAMAGED_FILE;
    return CAUSE_DUCKDB;
}

enum status duck_failure(const struct duck *duck, const char *problem, struct error *err)
{
    const char *prefix = duck->for_users ? "" : "DuckDB: ";
    enum status status = duck->for_users ? STATUS_INVALID : STATUS_UNAVAILABLE;

    if (text_starts_with(problem, "Out of Memory"))
        status = STATUS_OVERLOADED;
    error_set(err, status, "%s%.*s", prefix, shown_length(problem, status == STATUS_INVALID), problem);
    /* Only the text that is shown counts. The rest may quote the statement, which can contain any words. */
    err->cause = cause_of(err->message + strlen(prefix), duck->for_users);
    return status;
}

bool duck_caused(const struct error *err)
{
    switch (err->cause) {
    case CAUSE_DUCKDB:
    case CAUSE_DUCKDB_IO:
    case CAUSE_DUCKDB_UNREADABLE:
    case CAUSE_DUCKDB_FILE_LIMIT:
    case CAUSE_DUCKDB_DAMAGED_FILE:
    case CAUSE_DUCKDB_OUT_OF_RANGE:
    case CAUSE_DUCKDB_NEGATIVE_ZERO:
        return true;
    default:
        return false;
    }
}

bool duck_error_names_file(const struct error *err, const char *path)
{
    return strstr(err->message, path) != NULL;
}

void duck_error_omit_file(struct error *err, const char *path)
{
    struct buffer quoted = {0};

    buffer_printf(&quoted, " \"%s\"", path);
    char *found = strstr(err->message, buffer_text(&quoted));

    if (found)
        memmove(found, found + quoted.size, strlen(found + quoted.size) + 1);
    buffer_free(&quoted);
}

/* The caller destroys the result, whatever the status. */
static enum status run(struct duck *duck, const char *sql, duckdb_result *result, struct error *err)
{
    *result = (duckdb_result){0};
    TRY(cancel_check(duck->cancel, err));
    cancel_set_interrupt(duck->cancel, interrupt, duck->connection);
    bool failed = duckdb_query(duck->connection, sql, result) != DuckDBSuccess;
    cancel_set_interrupt(duck->cancel, NULL, NULL);
    TRY(cancel_check(duck->cancel, err));
    if (failed)
        return duck_failure(duck, duckdb_result_error(result), err);
    return STATUS_OK;
}

enum status duck_run(struct duck *duck, const char *sql, double *numbers, size_t count, struct error *err)
{
    duckdb_result result;
    enum status status = run(duck, sql, &result, err);

    if (status == STATUS_OK && count > 0)
        status = read_numbers(&result, numbers, count, err);
    duckdb_destroy_result(&result);
    return status;
}

enum status duck_register(struct duck *duck, const char *name, const duckdb_type *parameters,
                          duckdb_type result, duckdb_scalar_function_t run_chunk, struct error *err)
{
    duckdb_scalar_function function = duckdb_create_scalar_function();
    duckdb_logical_type type = duckdb_create_logical_type(result);

    duckdb_scalar_function_set_name(function, name);
    duckdb_scalar_function_set_return_type(function, type);
    duckdb_destroy_logical_type(&type);
    for (bool last = false; !last && *parameters != DUCKDB_TYPE_INVALID; parameters++) {
        last = *parameters == DUCKDB_TYPE_ANY;
        type = duckdb_create_logical_type(*parameters);
        if (last)
            duckdb_scalar_function_set_varargs(function, type);
        else
            duckdb_scalar_function_add_parameter(function, type);
        duckdb_destroy_logical_type(&type);
    }
    duckdb_scalar_function_set_special_handling(function);
    duckdb_scalar_function_set_volatile(function);
    duckdb_scalar_function_set_extra_info(function, duck, NULL);
    duckdb_scalar_function_set_function(function, run_chunk);

    bool registered = duckdb_register_scalar_function(duck->connection, function) == DuckDBSuccess;
    duckdb_destroy_scalar_function(&function);
    if (!registered)
        return error_set(err, STATUS_UNAVAILABLE, "DuckDB refuses the function %s", name);
    return STATUS_OK;
}

struct bytes duck_string_at(duckdb_vector vector, size_t index)
{
    duckdb_string_t *string = (duckdb_string_t *)duckdb_vector_get_data(vector) + index;

    return bytes_of(duckdb_string_t_data(string), duckdb_string_t_length(*string));
}

enum status duck_run_for_text(struct duck *duck, struct arena *arena, const char *sql, const char **text,
                              struct error *err)
{
    duckdb_result result;
    enum status status = run(duck, sql, &result, err);
    duckdb_data_chunk chunk = NULL;

    *text = "";
    if (status == STATUS_OK)
        chunk = duckdb_fetch_chunk(result);
    if (chunk && duckdb_column_type(&result, 0) == DUCKDB_TYPE_VARCHAR)
        *text =
            (const char *)arena_copy(arena, duck_string_at(duckdb_data_chunk_get_vector(chunk, 0), 0)).data;
    duckdb_destroy_data_chunk(&chunk);
    duckdb_destroy_result(&result);
    return status;
}

enum status duck_visit(struct duck *duck, const char *sql, void (*visit)(void *, duckdb_data_chunk),
                       void *context, struct error *err)
{
    duckdb_prepared_statement statement = NULL;
    duckdb_result result = {0};
    const char *problem = NULL;

    cancel_set_interrupt(duck->cancel, interrupt, duck->connection);
    if (duckdb_prepare(duck->connection, sql, &statement) != DuckDBSuccess) {
        problem = duckdb_prepare_error(statement);
    } else {
        bool started = duckdb_execute_prepared_streaming(statement, &result) == DuckDBSuccess;

        for (duckdb_data_chunk chunk; started && (chunk = duckdb_fetch_chunk(result));
             duckdb_destroy_data_chunk(&chunk))
            visit(context, chunk);
        problem = duckdb_result_error(&result);
    }
    cancel_set_interrupt(duck->cancel, NULL, NULL);

    enum status status = cancel_check(duck->cancel, err);
    if (status == STATUS_OK && problem)
        status = duck_failure(duck, problem, err);
    duckdb_destroy_result(&result);
    duckdb_destroy_prepare(&statement);
    return status;
}

static void add_quoted(struct buffer *sql, const char *text, uint8_t quote)
{
    buffer_add_byte(sql, quote);
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (*at == quote)
            buffer_add_byte(sql, quote);
        buffer_add_byte(sql, *at);
    }
    buffer_add_byte(sql, quote);
}

void sql_add_text(struct buffer *sql, const char *text)
{
    add_quoted(sql, text, '\'');
}

void sql_add_name(struct buffer *sql, const char *name)
{
    add_quoted(sql, name, '"');
}

/* DuckDB splits a pattern at every backslash, even one in brackets, so a pattern cannot name that character.
 * It is matched by a class that rules out the rest of ASCII. No other byte can stand alone in UTF-8. */
void duck_add_pattern(struct buffer *pattern, const char *path)
{
    for (const char *at = path; *at; at++) {
        if (*at == '\\')
            buffer_add_text(pattern, "[!]\x01-[^-\x7f]");
        else
            buffer_printf(pattern, strchr("*?[", *at) ? "[%c]" : "%c", *at);
    }
}

static void add_path(struct buffer *sql, const char *path)
{
    struct buffer pattern = {0};

    duck_add_pattern(&pattern, path);
    sql_add_text(sql, buffer_text(&pattern));
    buffer_free(&pattern);
}

void sql_add_read(struct buffer *sql, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(sql, i ? ", " : "read_parquet([");
        add_path(sql, paths[i]);
    }
    buffer_add_text(sql, "], hive_partitioning = false, can_have_nan = true)");
}
