/* Each query runs in one transaction, which is rolled back. So nothing of it stays, and now() is the same in
 * the plan that prunes as in the one that runs. */
#include "query/worker.h"

#include "base/budget.h"
#include "base/files.h"
#include "base/log.h"
#include "base/reservation.h"
#include "base/text.h"
#include "engine/duckdb/duck_memory.h"
#include "engine/duckdb/row_source.h"
#include "engine/results/results.h"
#include "engine/scan/live_scan.h"
#include "query/guard.h"
#include "query/pruning.h"
#include "query/pushdown.h"
#include "query/remote_files.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    MAX_FOLDERS = 1024
};

#define MAX_DATA_BYTES ((size_t)128 * KIB)

struct worker {
    struct channel channel;
    struct duck_options options;
    struct duck *duck;
    int64_t threads; /* that it has now */
    bool buffers_little;
    struct arena folders_arena;
    struct strings folders; /* that DuckDB may read in, each with a slash at its end */
};

struct bound_table {
    const char *sql_name;
    struct query_table given;
    struct table *table;
    struct columns columns;
    struct pruned pruned;
    struct live_scan scan;
};

struct query {
    struct arena arena;
    struct worker *worker;
    enum result_format format;
    struct guarded guarded;
    struct bound_table *tables;
    struct row_source *sources;
    struct readable_copies copies; /* of all its tables */
    struct arena copies_arena;
    bool abandoned; /* by the service, which expects no answer */
};

static enum status reopen(struct worker *worker, struct error *err)
{
    duck_close(worker->duck);
    worker->duck = NULL;
    worker->threads = worker->options.threads;
    worker->buffers_little = false;
    return duck_open(&worker->options, &worker->duck, err);
}

static enum status run(struct query *query, const char *sql, struct error *err)
{
    return duck_run(query->worker->duck, sql, NULL, 0, err);
}

static enum status bind_table(struct query *query, struct cursor *in, struct table_name name,
                              struct bound_table *bound, struct error *err)
{
    struct arena *arena = &query->arena;
    struct buffer *sql_name = buffer_in(arena);
    struct json *json;

    query_table_decode(arena, in, &bound->given);
    if (in->failed)
        return error_set(err, STATUS_UNAVAILABLE, "the worker cannot read what the service sent of a table");
    TRY(json_parse(arena, bytes_of_text(bound->given.metadata), METADATA_JSON_DEPTH, &json, err));
    const struct storage *storage =
        remote_files_storage(arena, &query->worker->channel, (size_t)(bound - query->tables));

    TRY(table_from_json(arena, storage, bound->given.metadata_location, json, &bound->table, err));
    bound->columns = columns_of(arena, bound->table->schema, NAMES_FOR_USERS);
    buffer_add_text(sql_name, "memory.");
    sql_add_name(sql_name, name.namespace);
    buffer_add_byte(sql_name, '.');
    sql_add_name(sql_name, name.table);
    bound->sql_name = buffer_text(sql_name);
    return STATUS_OK;
}

static enum status fetch_tables(struct query *query, struct error *err)
{
    const struct guarded *guarded = &query->guarded;
    struct buffer *message = buffer_in(&query->arena);
    enum message_kind kind;

    for (size_t i = 0; i < guarded->table_count; i++) {
        const char *namespace = guarded->tables[i].namespace;

        wire_add_text(message, namespace + text_starts_with(namespace, NAMESPACE_ESCAPE));
        wire_add_text(message, guarded->tables[i].table);
    }
    TRY(channel_send(&query->worker->channel, MESSAGE_NAMES, buffer_bytes(message), err));
    TRY(channel_receive(&query->worker->channel, &kind, message, err));
    if ((query->abandoned = kind != MESSAGE_TABLES))
        return failure_decode(message, err);

    struct cursor in = cursor_over(buffer_bytes(message));
    query->tables = ARENA_ARRAY(&query->arena, struct bound_table, guarded->table_count);
    query->sources = ARENA_ARRAY(&query->arena, struct row_source, guarded->table_count);
    for (size_t i = 0; i < guarded->table_count; i++)
        TRY(bind_table(query, &in, guarded->tables[i], &query->tables[i], err));
    return STATUS_OK;
}

static enum status begin(struct query *query, struct error *err)
{
    struct buffer *sql = buffer_in(&query->arena);

    buffer_add_text(sql, "BEGIN");
    for (size_t i = 0; i < query->guarded.table_count; i++) {
        buffer_add_text(sql, "; CREATE SCHEMA IF NOT EXISTS memory.");
        sql_add_name(sql, query->guarded.tables[i].namespace);
    }
    return run(query, buffer_text(sql), err);
}

/* Plans the query over empty tables. Their statistics would prove every scan empty, so they are not used.
 * Where there is no plan to be had, *plan is NULL and the real run says why. */
static enum status plan_on_stubs(struct query *query, struct json **plan, struct error *err)
{
    struct buffer *sql = buffer_in(&query->arena), *undo = buffer_in(&query->arena);
    const char *text;

    for (size_t i = 0; i < query->guarded.table_count; i++) {
        const struct bound_table *bound = &query->tables[i];
        const char *row = column_type(&bound->columns, &bound->table->schema->root);

        buffer_printf(sql, "CREATE TABLE %s %s; ", bound->sql_name, strchr(row, '('));
        buffer_printf(undo, "DROP TABLE %s; ", bound->sql_name);
    }
    buffer_add_text(sql,
                    "SET disabled_optimizers = 'statistics_propagation,late_materialization,common_subplan'");
    TRY(run(query, buffer_text(sql), err));
    buffer_resize(sql, 0);
    buffer_add_text(sql, "SELECT json_serialize_plan(");
    sql_add_text(sql, query->guarded.sql);
    buffer_add_text(sql, ", optimize := true, skip_null := true)");
    TRY(duck_run_for_text(query->worker->duck, &query->arena, buffer_text(sql), &text, err));
    if (json_parse(&query->arena, bytes_of_text(text), TREE_JSON_DEPTH, plan, err) != STATUS_OK)
        *plan = NULL;
    buffer_add_text(undo, "RESET disabled_optimizers");
    return run(query, buffer_text(undo), err);
}

/* Few files make a scan ask which columns are used, so the query is planned for that only once one does. */
struct use_search {
    struct query *query;
    size_t table;
    const struct json *plan; /* or NULL */
    bool searched;
    const bool *used; /* or NULL for all */
};

static enum status find_use(void *context, int64_t field_id, bool *used, struct error *err)
{
    struct use_search *search = context;
    struct query *query = search->query;
    const struct table_name *name = &query->guarded.tables[search->table];
    const struct schema *schema = query->tables[search->table].table->schema;

    if (!search->searched) {
        struct json *plan = NULL;

        if (!search->plan)
            TRY(plan_on_stubs(query, &plan, err));
        search->used =
            pushdown_columns(&query->arena, plan ? plan : search->plan, name->namespace, name->table, schema);
        search->searched = true;
    }
    *used = true;
    for (size_t i = 0; search->used && i < schema->root.field_count; i++) {
        if (schema->root.fields[i].id == field_id)
            *used = search->used[i];
    }
    return STATUS_OK;
}

static enum status open_scan(struct query *query, size_t index, const struct json *plan, struct error *err)
{
    struct bound_table *bound = &query->tables[index];
    const struct table_name *name = &query->guarded.tables[index];
    const struct pruned *pruned = &bound->pruned;
    struct column_use column_use = {find_use,
                                    &(struct use_search){.query = query, .table = index, .plan = plan}};

    TRY(prune(&query->arena, bound->table, &bound->given,
              pushdown_filter(&query->arena, plan, name->namespace, name->table, bound->table->schema),
              &bound->pruned, err));
    TRY(live_scan_open(&bound->scan,
                       (struct scan_input){.columns = &bound->columns,
                                           .table = bound->table,
                                           .files = pruned->files,
                                           .count = pruned->file_count,
                                           .hides_real_bounds = query->guarded.has_min_or_max,
                                           .column_use = &column_use,
                                           .copies = &query->copies},
                       &pruned->deletes, false, err));
    query->sources[index] = (struct row_source){.columns = &bound->columns,
                                                .row_count = (size_t)pruned->wal_rows,
                                                .stored = pruned->batches,
                                                .stored_count = pruned->batch_count};
    if (pruned->wal_rows > 0)
        scan_add_rows(&bound->scan.data, index, pruned->wal_rows);
    return STATUS_OK;
}

static bool is_allowed(const struct worker *worker, const char *path)
{
    for (size_t i = worker->folders.count; i-- > 0;) {
        if (text_starts_with(path, worker->folders.items[i]))
            return true;
    }
    return false;
}

/* DuckDB checks both a file's path and the pattern by which it is named. */
static void allow_folder(struct worker *worker, struct arena *arena, const char *folder)
{
    struct buffer *pattern = buffer_in(arena);
    struct arena *kept = &worker->folders_arena;

    duck_add_pattern(pattern, folder);
    strings_add(kept, &worker->folders, arena_printf(kept, "%s/", folder));
    if (pattern->size > strlen(folder))
        strings_add(kept, &worker->folders, arena_printf(kept, "%s/", buffer_text(pattern)));
}

/* Lets DuckDB read in the table's folder, or beside a file that lies elsewhere. True if that takes a new
 * instance. */
static bool allow_files(struct worker *worker, struct arena *arena, const struct bound_table *bound)
{
    size_t before = worker->folders.count;

    struct strings paths = live_scan_paths(&bound->scan);

    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];

        if (is_allowed(worker, path) || text_starts_with(path, worker->options.folder))
            continue;
        char *home = realpath(storage_canonical(arena, bound->table->location), NULL);
        bool inside = home && text_starts_with(path, home) && path[strlen(home)] == '/';

        allow_folder(worker, arena, inside ? home : files_parent(arena, path));
        free(home);
    }
    return worker->folders.count > before;
}

/* Leaves a transaction open in which every table's scan is ready. */
static enum status prepare(struct query *query, struct error *err)
{
    for (;;) {
        struct json *plan = NULL;
        bool widened = false;

        arena_release(&query->copies_arena);
        query->copies = (struct readable_copies){.arena = &query->copies_arena,
                                                 .folder = query->worker->options.folder,
                                                 .max_bytes = query->worker->options.spill_bytes};
        TRY(begin(query, err));
        if (query->guarded.has_condition && query->guarded.table_count > 0)
            TRY(plan_on_stubs(query, &plan, err));
        for (size_t i = 0; i < query->guarded.table_count; i++) {
            TRY_IN(open_scan(query, i, plan, err), "table %s.%s", query->guarded.tables[i].namespace,
                   query->guarded.tables[i].table);
            widened |= allow_files(query->worker, &query->arena, &query->tables[i]);
        }
        if (!widened)
            return STATUS_OK;
        TRY(reopen(query->worker, err));
    }
}

/* Each thread that scans has vectors of its own. */
static int64_t affordable_threads(const struct duck_options *options, int64_t vector_bytes)
{
    return CLAMP(options->memory_bytes / 2 / MAX(vector_bytes * DUCK_SCAN_COPIES, 1), 1, options->threads);
}

/* A query that reads very many columns gets fewer threads. */
static enum status choose_threads(struct query *query, struct error *err)
{
    struct worker *worker = query->worker;
    struct json *plan = NULL;
    int64_t bytes = 0;

    for (size_t i = 0; i < query->guarded.table_count; i++)
        bytes += duck_row_vector_bytes(query->tables[i].table->schema);
    if (affordable_threads(&worker->options, bytes) < worker->options.threads)
        TRY(plan_on_stubs(query, &plan, err));
    for (size_t i = 0; plan && i < query->guarded.table_count; i++) {
        const struct table_name *name = &query->guarded.tables[i];
        const struct schema *schema = query->tables[i].table->schema;
        const bool *used = pushdown_columns(&query->arena, plan, name->namespace, name->table, schema);

        for (size_t k = 0; used && k < schema->root.field_count; k++)
            bytes -= used[k] ? 0 : duck_vector_bytes(&schema->root.fields[k]);
    }
    int64_t threads = affordable_threads(&worker->options, bytes);

    if (threads != worker->threads)
        TRY(run(query, arena_printf(&query->arena, "SET threads = %lld", (long long)threads), err));
    worker->threads = threads;
    return STATUS_OK;
}

static bool has_long_rows(const struct bound_table *bound)
{
    const struct scan *scan = &bound->scan.data;
    double bytes = scan->memory_bytes;

    for (size_t i = 0; i < bound->pruned.batch_count; i++)
        bytes += (double)bound->pruned.batches[i].data_size;
    return bytes > (double)scan->row_count * DUCK_LONG_ROW_BYTES;
}

/* DuckDB fills its buffer of results without counting the bytes of strings. With long rows it is therefore to
 * hand over each chunk at once. */
static enum status choose_buffering(struct query *query, struct error *err)
{
    struct worker *worker = query->worker;
    bool little = false;

    for (size_t i = 0; i < query->guarded.table_count; i++)
        little |= has_long_rows(&query->tables[i]);
    if (little == worker->buffers_little)
        return STATUS_OK;
    TRY(run(query, little ? "SET streaming_buffer_size = '10B'" : "RESET streaming_buffer_size", err));
    TRY(run(query, duck_chunk_joining_sql(little), err));
    worker->buffers_little = little;
    return STATUS_OK;
}

static void put_count(struct json *stats, const char *what, struct read_count count, struct arena *arena)
{
    const char *read = arena_printf(arena, "%s-read", what),
               *skipped = arena_printf(arena, "%s-skipped", what);

    json_put_int64(stats, read, json_get_int64(stats, read, 0) + count.read);
    json_put_int64(stats, skipped, json_get_int64(stats, skipped, 0) + count.skipped);
}

static const char *stats_text(struct query *query)
{
    struct json *stats = json_new_object(&query->arena);
    const struct pruned none = {0};
    int64_t wal_rows = 0, held_rows = 0;

    for (size_t i = 0; i <= query->guarded.table_count; i++) {
        const struct pruned *pruned = i > 0 ? &query->tables[i - 1].pruned : &none;

        put_count(stats, "manifests", pruned->manifests, &query->arena);
        put_count(stats, "data-files", pruned->data_files, &query->arena);
        put_count(stats, "wal-segments", pruned->wal_segments, &query->arena);
        put_count(stats, "wal-batches", pruned->wal_batches, &query->arena);
        wal_rows += pruned->wal_rows;
        held_rows += i > 0 ? query->tables[i - 1].given.held_rows : 0;
    }
    json_put_int64(stats, "wal-rows-read", wal_rows);
    json_put_int64(stats, "wal-rows-held", held_rows);
    return json_print(stats);
}

/* In pieces, since the service holds each message whole, and one value can be huge. */
static enum status send_data(void *channel, struct bytes bytes, struct error *err)
{
    for (size_t at = 0; at < bytes.size; at += MAX_DATA_BYTES)
        TRY(channel_send(channel, MESSAGE_DATA,
                         bytes_of(bytes.data + at, MIN(bytes.size - at, MAX_DATA_BYTES)), err));
    return STATUS_OK;
}

static bool names_an_input(const struct bound_table *bound, const char *message)
{
    struct strings paths = live_scan_paths(&bound->scan);

    for (size_t i = 0; i < paths.count; i++) {
        if (strstr(message, paths.items[i]))
            return true;
    }
    for (size_t i = 0; i < bound->pruned.batch_count; i++) {
        if (strstr(message, bound->pruned.batches[i].path))
            return true;
    }
    return false;
}

/* DuckDB's failures are all put down to the SQL, and only their text tells the ones that are not its fault.
 */
static enum status assign_blame(const struct query *query, struct error *err)
{
    bool of_disk = text_starts_with(err->message, "IO Error");

    if (of_disk && strstr(err->message, strerror(EFBIG)))
        return err->status = STATUS_OVERLOADED;
    if (text_starts_with(err->message, "Invalid Input Error") && strstr(err->message, OUT_OF_RANGE))
        return err->status = STATUS_UNSUPPORTED;
    for (size_t i = 0; i < query->guarded.table_count; i++) {
        if (names_an_input(&query->tables[i], err->message))
            return err->status = STATUS_CORRUPT;
    }
    if (text_starts_with(err->message, "Invalid Error")) /* from the Parquet reader's Thrift library */
        return error_recast(err, STATUS_CORRUPT, "a data file is damaged");
    return err->status = of_disk ? STATUS_UNAVAILABLE : STATUS_INVALID;
}

/* Given "x = 1 OR x IS DISTINCT FROM 2", DuckDB 1.5 skips row groups as if no null matched. It pushes no
 * condition through an OFFSET. */
static const char *pushdown_barrier(const struct guarded *guarded)
{
    return guarded->has_or && guarded->has_distinct_test ? " OFFSET 0" : "";
}

static enum status answer(struct query *query, const char *sql, struct error *err)
{
    struct worker *worker = query->worker;
    struct buffer *views = buffer_in(&query->arena);

    TRY(guard_check(worker->duck, &query->arena, sql, &query->guarded, err));
    TRY(fetch_tables(query, err));
    TRY(prepare(query, err));
    TRY(choose_threads(query, err));
    TRY(choose_buffering(query, err));
    duck_set_row_sources(worker->duck, query->sources, query->guarded.table_count);
    for (size_t i = 0; i < query->guarded.table_count; i++) {
        struct bound_table *bound = &query->tables[i];

        TRY(live_scan_check(&bound->scan, worker->duck, err));
        TRY(live_scan_fit_deletes(&bound->scan, worker->duck, err));
        buffer_printf(views, "CREATE VIEW %s AS %s%s; ", bound->sql_name,
                      live_scan_sql(&bound->scan, UNCOUNTED), pushdown_barrier(&query->guarded));
    }
    if (views->size > 0)
        TRY(run(query, buffer_text(views), err));
    TRY(channel_send(&worker->channel, MESSAGE_STATS, bytes_of_text(stats_text(query)), err));
    enum status status = duck_stream(worker->duck, query->guarded.sql, query->format,
                                     arena_printf(&query->arena, "%s/result.parquet", worker->options.folder),
                                     &(struct result_sink){send_data, &worker->channel}, err);

    return status == STATUS_INVALID ? assign_blame(query, err) : status;
}

static enum status serve_query(struct worker *worker, const struct buffer *message, struct error *err)
{
    struct query query = {.worker = worker, .format = message->data[0]};
    struct error problem;
    enum status status = answer(&query, buffer_text(message) + 1, &problem);
    bool wanted = !query.abandoned;

    /* The memory is this query's alone, so another try would get no more. */
    if (status != STATUS_OK && reservation_was_refused(&problem))
        status = problem.status = STATUS_OVERLOADED;
    enum status sent = !wanted ? STATUS_OK
                       : status == STATUS_OK
                           ? channel_send(&worker->channel, MESSAGE_DONE, bytes_of(NULL, 0), err)
                           : channel_send_failure(&worker->channel, &problem, err);
    bool clean =
        worker->duck && (!query.tables ||
                         run(&query, status == STATUS_OK ? "ROLLBACK" : "ROLLBACK; RESET disabled_optimizers",
                             &problem) == STATUS_OK);

    if (worker->duck) {
        duck_set_row_sources(worker->duck, NULL, 0);
        duck_add_vectors(worker->duck, NULL);
    }
    arena_release(&query.copies_arena);
    arena_release(&query.arena);
    TRY(sent);
    if (worker->folders.count > MAX_FOLDERS) {
        arena_release(&worker->folders_arena);
        worker->folders = (struct strings){0};
        clean = false;
    }
    return clean ? STATUS_OK : reopen(worker, err);
}

int worker_main(char **arguments)
{
    struct worker worker = {.channel.socket = WORKER_SOCKET};
    struct duck_options *options = &worker.options;
    struct buffer message = {0};
    enum message_kind kind;
    struct error err;

    if (!arguments[0] || !arguments[1] || !arguments[2] || !arguments[3] ||
        !text_to_int64(arguments[1], &options->memory_bytes) ||
        !text_to_int64(arguments[2], &options->spill_bytes) ||
        !text_to_int64(arguments[3], &options->threads)) {
        log_error(WORKER_COMMAND " is started by `sinter serve`");
        return 2;
    }
    if (text_equal(getenv(WORKER_LOG_FORMAT), "json"))
        log_set_format(LOG_JSON);
    options->folder = arguments[0];
    budget_set_limit(budget_limit_for(BUDGET_METADATA, options->memory_bytes + WORKER_BASE_BYTES));
    options->memory_bytes = (int64_t)((double)options->memory_bytes * DUCKDB_MEMORY_SHARE);
    options->confined_to = &worker.folders;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)options->spill_bytes, (rlim_t)options->spill_bytes});
    /* Events and appends come first where cores are short. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 5);

    enum status status = reopen(&worker, &err);
    while (status == STATUS_OK &&
           (status = channel_receive(&worker.channel, &kind, &message, &err)) == STATUS_OK &&
           kind == MESSAGE_QUERY && message.size > 0)
        status = serve_query(&worker, &message, &err);
    if (status != STATUS_OK && status != STATUS_CANCELLED)
        log_error("query worker: %s", err.message);
    duck_close(worker.duck);
    arena_release(&worker.folders_arena);
    buffer_free(&message);
    return status != STATUS_CANCELLED;
}
