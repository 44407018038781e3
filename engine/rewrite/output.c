/* Writes a file with DuckDB, and publishes it. DuckDB's Parquet writer has faults, which are worked around
 * here:
 *
 *   It takes -0.0 for 0.0 in a dictionary.
 *       The COPY is made to fail on meeting one, and is run again without dictionaries.
 *   It takes a megabyte for the dictionary of each string column.
 *       Where memory runs out, the COPY is run again without dictionaries.
 *   It writes bounds and dictionaries for UUIDs. Java compares those as signed, and so skips matching rows.
 *       UUIDs are stored plain and without bounds, by the splice too.
 *   It writes fixed[L] as a byte array, required fields as optional, decimal(19..36) in 16 bytes,
 *   nanoseconds with no zone, and neither checksums nor page indexes.
 *       Each output passes through the splice, which encodes those columns again and copies the others.
 *   It cannot be told a column's encoding.
 *       Where the inputs have deltas or split bytes, the splice chooses every column's encoding again, and
 *       joins small row groups. Files are then split by the sizes that the splice gives them. */
#include "engine/rewrite/rewrite.h"

#include <unistd.h>

enum {
    MAX_ROW_GROUP_ROWS = 1 << 20,
    ROW_GROUPS_IN_MEMORY = 4,    /* for each thread */
    ROW_GROUPS_TO_SPLIT = 8,     /* in a target size, where the file is split afterwards */
    ROW_GROUP_SHRINK_FACTOR = 8, /* after each lack of memory */
};

static double rows_in_memory(const struct rewrite *rewrite)
{
    const struct engine_options *options = &rewrite->engine->options;

    return duckdb_bytes(options) / (double)(options->threads * ROW_GROUPS_IN_MEMORY) /
           scan_row_bytes(rewrite->scan);
}

/* A whole vector, unless the rows are too long for that. */
static int64_t min_row_group_rows(const struct rewrite *rewrite)
{
    return rows_in_memory(rewrite) >= DUCK_VECTOR_ROWS ? DUCK_VECTOR_ROWS : 1;
}

static int64_t row_group_rows(const struct rewrite *rewrite, const struct copy *copy)
{
    const struct engine *engine = rewrite->engine;
    const struct scan *scan = rewrite->scan;
    double stored_row_bytes = scan_bytes(scan, copy->first, copy->end) * engine->size_ratio /
                              (double)MAX(copy->end - copy->first, 1);
    int64_t stored_bytes = rewrite->options.parquet.row_group_bytes;

    if (copy->will_be_split)
        stored_bytes =
            MIN(stored_bytes, rewrite->task->configured->settings.target_bytes / ROW_GROUPS_TO_SPLIT);
    double rows = MIN((double)stored_bytes / MAX(stored_row_bytes, 1), rows_in_memory(rewrite));

    return MAX((int64_t)MIN(rows, MAX_ROW_GROUP_ROWS) / engine->row_group_divisor,
               min_row_group_rows(rewrite));
}

static const char *copy_sql(const struct rewrite *rewrite, const struct copy *copy)
{
    bool plain = rewrite->engine->without_dictionaries;
    const char *negative_zero = plain ? NULL : columns_negative_zero(&rewrite->columns);
    const char *codec = rewrite->options.codec;
    struct buffer *sql = buffer_in(rewrite->columns.arena);

    buffer_printf(sql, "COPY (FROM (%s)", copy->rows);
    if (negative_zero)
        buffer_printf(sql, " WHERE CASE WHEN %s THEN error('" NEGATIVE_ZERO "') ELSE true END",
                      negative_zero);
    if (copy->order_by)
        buffer_printf(sql, " ORDER BY %s", copy->order_by);
    buffer_add_text(sql, ") TO ");
    sql_add_text(sql, rewrite->path);
    buffer_printf(sql,
                  " (FORMAT parquet, USE_TMP_FILE false, WRITE_BLOOM_FILTER false, FIELD_IDS %s, "
                  "ROW_GROUP_SIZE %lld, COMPRESSION '%s'",
                  columns_field_ids(&rewrite->columns), (long long)row_group_rows(rewrite, copy), codec);
    if (strcmp(codec, "zstd") == 0)
        buffer_printf(sql, ", COMPRESSION_LEVEL %lld", (long long)rewrite->options.parquet.zstd_level);
    buffer_add_text(sql, plain ? ", DICTIONARY_SIZE_LIMIT 0)" : ")");
    return buffer_text(sql);
}

/* Reads the range's files one by one, to learn whether one of them made a COPY fail. */
static enum status find_culprit(struct rewrite *rewrite, int64_t first, int64_t end, struct error *err)
{
    for (size_t i = 0; i < rewrite->scan->file_count; i++) {
        const struct scan_file *file = &rewrite->scan->files[i];
        int64_t file_end = file->first_row + file->row_count;
        struct error problem;
        bool overlaps = file_end > first && file->first_row < end;

        if (!overlaps || file->row_count == 0 || !file->uri)
            continue;
        const char *sql = arena_printf(rewrite->columns.arena, "SELECT bit_xor(hash(COLUMNS(*))) FROM (%s)",
                                       scan_sql(rewrite->scan, file->first_row, file_end));
        if (duck_run(rewrite->engine->duck, sql, NULL, 0, &problem) == STATUS_UNAVAILABLE) {
            *err = problem;
            return scan_blame(rewrite->scan, file->uri, err);
        }
    }
    return err->status;
}

/* DuckDB takes a megabyte for the dictionary of each column of strings or bytes, however few they are. */
static bool has_large_dictionaries(const struct rewrite *rewrite)
{
    const struct schema *schema = rewrite->columns.schema;
    int64_t bytes = 0;

    for (size_t i = 0; i < schema->all_count; i++)
        bytes += value_form(&schema->all[i]->type) == FORM_BYTES ? MIB : 0;
    return (double)bytes > duckdb_bytes(&rewrite->engine->options) / 4;
}

static enum status run_copy(struct rewrite *rewrite, const struct copy *copy, struct error *err)
{
    struct engine *engine = rewrite->engine;

    for (;;) {
        duck_reset_row_counts(engine->duck);
        enum status status = duck_run(engine->duck, copy_sql(rewrite, copy), NULL, 0, err);
        bool met_negative_zero = status == STATUS_UNAVAILABLE && err->cause == CAUSE_DUCKDB_NEGATIVE_ZERO;
        bool lacks_dictionary_memory = status == STATUS_OVERLOADED && has_large_dictionaries(rewrite);

        if (!engine->without_dictionaries && (met_negative_zero || lacks_dictionary_memory)) {
            engine->without_dictionaries = true;
            continue;
        }
        if (status == STATUS_UNAVAILABLE)
            return find_culprit(rewrite, copy->first, copy->end, err);
        if (status != STATUS_OVERLOADED || copy->has_fallback)
            return status;
        /* The first retry also goes down to one thread, which helps even if row groups cannot shrink. */
        bool can_use_less =
            engine->row_group_divisor == 1 || row_group_rows(rewrite, copy) > min_row_group_rows(rewrite);

        if (!can_use_less)
            return error_wrap(err, "the rewrite needs more memory or scratch space; raise memory-limit or "
                                   "scratch-limit");
        engine->row_group_divisor *= ROW_GROUP_SHRINK_FACTOR;
        TRY(duck_run(engine->duck, "SET threads = 1", NULL, 0, err));
    }
}

enum status output_copy(struct rewrite *rewrite, const struct copy *copy, double *bytes, struct error *err)
{
    struct file_stamp stamp;

    output_discard_final(rewrite);
    TRY(run_copy(rewrite, copy, err));
    TRY(storage_stat(storage_default(), rewrite->path, &stamp, err));
    *bytes = (double)stamp.size;
    return STATUS_OK;
}

bool output_is_reencoded(const struct rewrite *rewrite)
{
    for (size_t i = 0; i < rewrite->layout.column_count; i++) {
        if (rewrite->layout.columns[i].encodings)
            return true;
    }
    return false;
}

/* DuckDB's row groups are only as long as its memory allows. Encoded as deltas they may be so small that
 * their metadata outweighs them, so they are joined. The splice holds one joined row group for each thread,
 * and one more. */
static int64_t max_joined_bytes(const struct rewrite *rewrite)
{
    const struct engine_options *options = &rewrite->engine->options;

    return MIN(rewrite->options.parquet.row_group_bytes,
               (int64_t)duckdb_bytes(options) / ROW_GROUPS_IN_MEMORY / (options->threads + 1));
}

/* Splices the pages of DuckDB's file into the file that is published. */
static enum status finalize(struct rewrite *rewrite, struct error *err)
{
    struct arena *arena = &rewrite->final_arena;
    const struct column_match *matches;
    struct parquet_footer footer;
    struct parquet_source source;
    struct splice splice;

    TRY(parquet_read_footer(arena, rewrite->path, &footer, err));
    TRY(parquet_match(arena, &rewrite->layout, &footer.root, &matches, err));
    TRY(parquet_source_init(arena, &source, rewrite->path, &footer, &rewrite->layout, matches, err));
    TRY(output_file_open(rewrite, arena, &splice, err));
    /* Its pages were all in DuckDB's memory, so none is too large. */
    splice.threads = (size_t)rewrite->engine->options.threads;
    splice.memory_bytes = (int64_t)splice.threads * 4 * GIB;
    if (output_is_reencoded(rewrite))
        TRY(parquet_splice_in_order(&splice, &source, max_joined_bytes(rewrite), err));
    else
        TRY(parquet_splice_whole(&splice, &source, err));
    TRY(parquet_writer_finish(splice.writer, err));
    rewrite->final_file = splice.writer;
    return STATUS_OK;
}

enum status output_finalize(struct rewrite *rewrite, struct error *err)
{
    if (!rewrite->final_file)
        TRY_IN(finalize(rewrite, err), "the rewritten rows cannot be stored");
    return STATUS_OK;
}

void output_discard_final(struct rewrite *rewrite)
{
    if (rewrite->final_file)
        unlink(rewrite->final_file->path);
    rewrite->final_file = NULL;
    arena_release(&rewrite->final_arena);
}

enum status output_publish(struct rewrite *rewrite, enum file_content content, int64_t row_count,
                           struct error *err)
{
    const struct ordering *ordering = rewrite->orderer.ordering;

    if (ordering && ordering->kind == ORDER_SORT)
        TRY(orderer_check(&rewrite->orderer, rewrite->engine->duck, rewrite->path, err));
    TRY(output_finalize(rewrite, err));
    unlink(rewrite->path);
    TRY(output_file_publish(rewrite, rewrite->final_file, content, row_count, err));
    rewrite->final_file = NULL; /* its file is the storage's now, which may still be uploading it */
    output_discard_final(rewrite);
    return STATUS_OK;
}
