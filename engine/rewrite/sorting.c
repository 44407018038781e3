/* Writes rows in order, however many they are. Even when it spills, DuckDB's sort needs memory in proportion
 * to the rows' width and number, and fails under a small limit. So rows beyond that are partitioned into
 * scratch files by ranges of the sort key. Each range is sorted by itself, or partitioned again, and the
 * results are joined. */
#include "engine/rewrite/rewrite.h"

#include "base/files.h"
#include "formats/parquet/join.h"

#include <math.h>
#include <unistd.h>

/* No column of a file has a hyphen in its name. */
#define RANGE_COLUMN "key-range"

/* Ranges are chosen from a sample, so some come out larger than planned. */
#define RANGE_SIZE_MARGIN 1.5

enum {
    MERGED_ROWS = 122880, /* that DuckDB holds at a time in a sort that spills */
    COPIES_IN_A_SORT = 4, /* of the rows that it holds */
    COPIES_IN_PARTITIONING = 16,
    MAX_SPILL_RATIO = 6, /* of the rows' size to the memory, beyond which DuckDB is not asked to spill */
    MIN_RANGES = 4,
    MAX_RANGES = 64,
    MAX_DEPTH = 8,
};

struct sorting {
    struct rewrite *rewrite;
    struct parquet_piece *pieces;
    size_t piece_count;
    int folder_count;
    struct row_counts counts; /* of the one statement that read the whole input */
};

/* Some of the rows. The scan gives their size. */
struct portion {
    struct scan *scan;
    const char *rows;
    int depth;
    bool has_one_key;
};

static enum status write_portion(struct sorting *sorting, const struct portion *portion, struct error *err);

/* Each range that is being written holds a row group, and there are at least a few ranges. */
static int64_t range_group_rows(const struct scan *scan, double memory)
{
    double group_bytes = memory / MIN_RANGES / COPIES_IN_PARTITIONING;

    return (int64_t)CLAMP(group_bytes / scan_row_bytes(scan), 1, DUCK_VECTOR_ROWS);
}

static bool duckdb_can_sort(const struct scan *scan, double memory)
{
    return (double)MIN(scan->row_count, MERGED_ROWS) * scan_row_bytes(scan) * COPIES_IN_A_SORT <= memory &&
           scan->memory_bytes <= MAX_SPILL_RATIO * memory;
}

static enum status write_piece(struct sorting *sorting, const struct portion *portion, bool may_fail,
                               struct error *err)
{
    struct rewrite *rewrite = sorting->rewrite;
    struct arena *arena = rewrite->columns.arena;
    struct parquet_footer *footer = ARENA_NEW(arena, struct parquet_footer);
    struct copy copy = {.rows = portion->rows,
                        .order_by = portion->has_one_key ? NULL : orderer_clause(&rewrite->orderer),
                        .end = portion->scan->row_count,
                        .will_be_split = rewrite_needs_split(rewrite),
                        .has_fallback = may_fail};
    double bytes;

    rewrite->scan = portion->scan;
    rewrite->path = arena_printf(arena, "%s/sorted-%zu.parquet", rewrite->folder, sorting->piece_count);
    TRY(output_copy(rewrite, &copy, &bytes, err));
    TRY(parquet_read_footer(arena, rewrite->path, footer, err));
    *ARENA_PUSH(arena, sorting->pieces, sorting->piece_count) =
        (struct parquet_piece){rewrite->path, footer, 0, footer->row_group_count};
    return STATUS_OK;
}

/* Runs the statement that `sql` begins, which is a COPY up to its target. */
static enum status copy_to_scratch(struct rewrite *rewrite, struct buffer *sql, const char *target,
                                   const char *options, int64_t group_rows, struct error *err)
{
    sql_add_text(sql, target);
    buffer_printf(sql,
                  " (FORMAT parquet, %s, FIELD_IDS %s, ROW_GROUP_SIZE %lld, COMPRESSION 'lz4_raw', "
                  "DICTIONARY_SIZE_LIMIT 0)",
                  options, columns_field_ids(&rewrite->columns), (long long)group_rows);
    duck_reset_row_counts(rewrite->engine->duck);
    return duck_run(rewrite->engine->duck, buffer_text(sql), NULL, 0, err);
}

static const char *range_folder(struct arena *arena, const char *folder, size_t index)
{
    return arena_printf(arena, "%s/" RANGE_COLUMN "=%zu", folder, index);
}

static enum status partition_in_one_pass(struct rewrite *rewrite, const struct portion *portion,
                                         double memory, const char *folder, struct error *err)
{
    struct buffer *sql = buffer_in(rewrite->columns.arena);
    double thread_bytes = memory / (double)rewrite->engine->options.threads;
    double buffered_rows = MAX(thread_bytes / COPIES_IN_A_SORT / 2 / scan_row_bytes(portion->scan), 1);

    buffer_printf(sql,
                  "SET partitioned_write_flush_threshold = %.0f; SET partitioned_write_max_open_files = %d; "
                  "COPY (SELECT *, %s AS \"" RANGE_COLUMN "\" FROM (%s)) TO ",
                  buffered_rows, 2 * MAX_RANGES, orderer_range(&rewrite->orderer), portion->rows);
    return copy_to_scratch(rewrite, sql, folder, "PARTITION_BY (\"" RANGE_COLUMN "\")",
                           range_group_rows(portion->scan, memory), err);
}

/* Reads all the rows once for each range, and so holds the vectors of only one range at a time. */
static enum status partition_range_by_range(struct rewrite *rewrite, const struct portion *portion,
                                            double memory, const char *folder, struct error *err)
{
    struct arena *arena = rewrite->columns.arena;

    TRY(files_remove_folder(folder, err));
    TRY(duck_run(rewrite->engine->duck, "SET threads = 1", NULL, 0, err));
    for (size_t i = 0; i < orderer_range_count(&rewrite->orderer); i++) {
        const char *range_path = range_folder(arena, folder, i);
        struct buffer *sql = buffer_in(arena);

        TRY(files_make_folder_unsynced(range_path, err));
        buffer_printf(sql, "COPY (FROM (FROM (%s) OFFSET 0) WHERE %s = %zu) TO ", portion->rows,
                      orderer_range(&rewrite->orderer), i);
        TRY(copy_to_scratch(rewrite, sql, arena_printf(arena, "%s/data_0.parquet", range_path),
                            "USE_TMP_FILE false", range_group_rows(portion->scan, memory), err));
        buffer_free(sql);
    }
    return STATUS_OK;
}

/* DuckDB keeps vectors of all columns for each range, which is too much in a wide table. */
static enum status partition_by_range(struct rewrite *rewrite, const struct portion *portion, double memory,
                                      const char *folder, struct error *err)
{
    enum status status = partition_in_one_pass(rewrite, portion, memory, folder, err);

    if (status == STATUS_OVERLOADED)
        status = partition_range_by_range(rewrite, portion, memory, folder, err);
    if (status == STATUS_OVERLOADED)
        return error_wrap(err, "the sort needs more memory; raise memory-limit");
    return status;
}

/* A range with no rows has no folder, and gives an empty scan. */
static enum status open_range(struct rewrite *rewrite, const char *folder, struct scan *scan,
                              struct error *err)
{
    struct arena *arena = rewrite->columns.arena, scratch = {0};
    struct scan_input input = {.columns = &rewrite->columns, .table = rewrite->task->configured->table};
    struct planned_file *files = NULL;
    struct parquet_footer footer;

    for (;;) {
        const char *path = arena_printf(arena, "%s/data_%zu.parquet", folder, input.count);

        if (access(path, F_OK) != 0)
            break;
        enum status status = parquet_read_footer(&scratch, path, &footer, err);

        arena_release(&scratch);
        TRY(status);
        *ARENA_PUSH(arena, files, input.count) = (struct planned_file){
            .path = path, .partition = rewrite->task->partition, .record_count = footer.row_count};
    }
    input.files = files;
    return scan_open(scan, &input, err);
}

static enum status write_by_ranges(struct sorting *sorting, const struct portion *portion, double memory,
                                   struct error *err)
{
    struct rewrite *rewrite = sorting->rewrite;
    struct arena *arena = rewrite->columns.arena;
    const struct scan *scan = portion->scan;
    const char *folder = arena_printf(arena, "%s/ranges-%d", rewrite->folder, sorting->folder_count++);
    double affordable =
        memory / COPIES_IN_A_SORT / ((double)range_group_rows(scan, memory) * scan_row_bytes(scan));
    double wanted = MIN(ceil(scan->memory_bytes * COPIES_IN_A_SORT * RANGE_SIZE_MARGIN / memory), affordable);

    TRY(rewrite_check_scratch(rewrite, scan->memory_bytes, err));
    TRY(orderer_divide(&rewrite->orderer, rewrite->engine->duck, scan_sql(scan, 0, scan->row_count),
                       scan->row_count, (size_t)CLAMP(wanted, MIN_RANGES, MAX_RANGES), err));
    size_t count = orderer_range_count(&rewrite->orderer);

    TRY(partition_by_range(rewrite, portion, memory, folder, err));
    if (portion->depth == 0)
        sorting->counts = duck_row_counts(rewrite->engine->duck);
    for (size_t i = 0; i < count; i++) {
        const char *range_path = range_folder(arena, folder, i);
        struct portion range = {
            .scan = ARENA_NEW(arena, struct scan), .depth = portion->depth + 1, .has_one_key = i % 2 == 1};

        TRY(open_range(rewrite, range_path, range.scan, err));
        range.rows = scan_sql(range.scan, 0, range.scan->row_count);
        if (range.scan->row_count > 0)
            TRY(write_portion(sorting, &range, err));
        TRY(files_remove_folder(range_path, err));
    }
    return STATUS_OK;
}

static enum status write_portion(struct sorting *sorting, const struct portion *portion, struct error *err)
{
    double memory = duckdb_bytes(&sorting->rewrite->engine->options);
    bool divisible = !portion->has_one_key && portion->depth < MAX_DEPTH &&
                     portion->scan->row_count > range_group_rows(portion->scan, memory);

    if (!divisible || duckdb_can_sort(portion->scan, memory)) {
        enum status status = write_piece(sorting, portion, divisible, err);

        if (portion->depth == 0)
            sorting->counts = duck_row_counts(sorting->rewrite->engine->duck);
        if (status != STATUS_OVERLOADED || !divisible)
            return status;
    }
    return write_by_ranges(sorting, portion, memory, err);
}

enum status output_sorted(struct rewrite *rewrite, const char *rows, struct row_counts *counts,
                          struct error *err)
{
    struct sorting sorting = {.rewrite = rewrite};
    const char *whole = rewrite->path;

    TRY(write_portion(&sorting, &(struct portion){.scan = rewrite->scan, .rows = rows}, err));
    *counts = sorting.counts;
    if (sorting.piece_count <= 1)
        return STATUS_OK;
    rewrite->path = whole;
    TRY(parquet_join(whole, sorting.pieces, sorting.piece_count, err));
    for (size_t i = 0; i < sorting.piece_count; i++)
        unlink(sorting.pieces[i].path);
    return STATUS_OK;
}
