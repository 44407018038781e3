/* Splits rows into files of the target size. DuckDB's own FILE_SIZE_BYTES reorders rows, so it is not used.
 *
 * Rows whose order is known beforehand are split as they are written. Each output is one COPY of a range,
 * whose length is chosen by the ratio of output bytes to input bytes so far. Other rows are written as one
 * scratch file, whose row groups are then copied into the outputs as they are.
 *
 * Sorted outputs do not overlap in the leading sort key, unless one value fills over a fifth of a file. */
#include "engine/rewrite/rewrite.h"

#include "formats/parquet/join.h"

#include <unistd.h>

enum {
    SPLIT_SLACK_PARTS = 5, /* a file's end may move back by a fifth of its rows */
};

static void name_file(struct rewrite *rewrite, const char *role)
{
    rewrite->path = arena_printf(rewrite->columns.arena, "%s/%s-%zu.parquet", rewrite->folder, role,
                                 rewrite->result->count);
}

/* Moves a file's end back to where the leading sort key changes, so that two files do not share a value of
 * it. If the value has too many rows for that, the end stays. */
static enum status align_split(struct rewrite *rewrite, int64_t first, int64_t *end, struct error *err)
{
    const struct orderer *orderer = &rewrite->orderer;
    int64_t room = (*end - first) / SPLIT_SLACK_PARTS;
    double same_key_rows = 0;
    bool is_sorted = orderer->ordering && orderer->ordering->kind == ORDER_SORT;

    if (!is_sorted || *end == rewrite->scan->row_count || room == 0)
        return STATUS_OK;
    const char *key = orderer_key(orderer, 1);

    TRY(duck_run(rewrite->engine->duck,
                 arena_printf(rewrite->columns.arena,
                              "SELECT count(*) FROM (%s) WHERE %s = (SELECT %s FROM (%s))",
                              scan_sql(rewrite->scan, *end - room, *end), key, key,
                              scan_sql(rewrite->scan, *end, *end + 1)),
                 &same_key_rows, 1, err));
    if ((int64_t)same_key_rows < room)
        *end -= (int64_t)same_key_rows;
    return STATUS_OK;
}

/* Writes the next output, from row `first` to *end, and again with another end while its size is off. */
static enum status write_sized(struct rewrite *rewrite, int64_t first, int64_t *end, struct error *err)
{
    const struct scan *scan = rewrite->scan;
    const struct settings *settings = &rewrite->task->configured->settings;
    double min_size = (double)settings_min_bytes(settings), max_size = max_file_bytes(settings);
    double aim = aimed_file_bytes(settings), *size_ratio = &rewrite->engine->size_ratio;
    int64_t tried = first;

    for (int tries = 0; tries < MAX_SIZING_TRIES; tries++) {
        double size;
        bool rest_fits = scan_bytes(scan, first, scan->row_count) * *size_ratio <= max_size;

        *end = rest_fits ? scan->row_count : scan_end_after(scan, first, aim / *size_ratio);
        TRY(align_split(rewrite, first, end, err));
        if (*end == tried)
            break;
        tried = *end;
        TRY(output_copy(rewrite,
                        &(struct copy){.rows = scan_sql(scan, first, *end), .first = first, .end = *end},
                        &size, err));
        if (output_is_reencoded(rewrite)) {
            TRY(output_finalize(rewrite, err));
            size = (double)rewrite->final_file->size;
        }

        bool is_last = *end == scan->row_count, is_small = size < min_size;
        /* A small remainder is mostly footer, so its size says little about the next file's. */
        if (!(is_last && is_small))
            *size_ratio = size / scan_bytes(scan, first, *end);
        bool is_large_enough = is_last || !is_small;

        if (is_large_enough && size <= max_size)
            break;
    }
    return STATUS_OK;
}

enum status output_in_ranges(struct rewrite *rewrite, struct error *err)
{
    for (int64_t first = 0, end = 0; first < rewrite->scan->row_count; first = end) {
        name_file(rewrite, "output");
        TRY(write_sized(rewrite, first, &end, err));
        TRY(output_publish(rewrite, CONTENT_DATA, end - first, err));
    }
    return STATUS_OK;
}

/* What a file, and each of its row groups, will take in the outputs. */
struct sizes {
    double file_bytes;
    double *group_bytes;
};

static struct sizes sizes_as_stored(struct arena *arena, const struct parquet_footer *footer)
{
    struct sizes sizes = {(double)footer->file_bytes, ARENA_ARRAY(arena, double, footer->row_group_count)};

    for (size_t i = 0; i < footer->row_group_count; i++)
        sizes.group_bytes[i] =
            (double)footer->row_groups[i].stored_bytes + (double)footer->row_groups[i].encoded.size;
    return sizes;
}

static double written_bytes(const struct parquet_writer *writer, size_t group)
{
    double bytes = 0;

    for (size_t i = 0; i < writer->layout->column_count; i++)
        bytes += (double)writer->groups[group].chunks[i].stored_bytes;
    return bytes;
}

/* Each row group of the final file is made of one or more of DuckDB's. They share its bytes, and its part of
 * the metadata, in proportion to their own sizes. */
static void take_final_sizes(const struct parquet_writer *writer, const struct parquet_footer *footer,
                             struct sizes *sizes)
{
    double page_bytes = 0;

    for (size_t i = 0; i < writer->group_count; i++)
        page_bytes += written_bytes(writer, i);
    sizes->file_bytes = (double)writer->size;
    for (size_t i = 0, first = 0, end = 0; i < writer->group_count; i++) {
        double before = 0, after = written_bytes(writer, i) * sizes->file_bytes / page_bytes;

        for (int64_t rows = 0; rows < writer->groups[i].row_count; end++) {
            rows += footer->row_groups[end].row_count;
            before += sizes->group_bytes[end];
        }
        for (; first < end; first++)
            sizes->group_bytes[first] *= after / before;
    }
}

/* Whether a file that stops a row group short of the target is still large enough. */
static bool has_small_row_groups(const struct settings *settings, const struct parquet_footer *footer,
                                 const struct sizes *sizes)
{
    double room = aimed_file_bytes(settings) - (double)settings_min_bytes(settings);

    for (size_t i = 0; i < footer->row_group_count; i++) {
        if (sizes->group_bytes[i] > room)
            return false;
    }
    return true;
}

/* The end of the last row group that fits in a file which begins at row `first`. */
static int64_t next_split(const struct settings *settings, const struct parquet_footer *footer,
                          const struct sizes *sizes, int64_t first)
{
    double bytes = (double)footer->encoded_schema.size;
    int64_t end = 0, split = 0;

    for (size_t i = 0; i < footer->row_group_count && bytes <= max_file_bytes(settings); i++) {
        const struct parquet_row_group *group = &footer->row_groups[i];

        end += group->row_count;
        if (end <= first)
            continue;
        bytes +=
            sizes->group_bytes[i] * (double)MIN(end - first, group->row_count) / (double)group->row_count;
        /* A file takes one row group at least. */
        if (split == 0 || bytes <= aimed_file_bytes(settings))
            split = end;
    }
    return bytes <= max_file_bytes(settings) ? end : split;
}

/* Whole row groups are copied, but a part of one has to be written again. */
static enum status write_part(struct rewrite *rewrite, int64_t first, int64_t end,
                              struct parquet_piece *piece, struct error *err)
{
    struct parquet_footer *footer = ARENA_NEW(rewrite->columns.arena, struct parquet_footer);
    double bytes;

    name_file(rewrite, arena_printf(rewrite->columns.arena, "part-%lld", (long long)first));
    TRY(output_copy(rewrite,
                    &(struct copy){.rows = scan_sql(rewrite->scan, first, end), .first = first, .end = end},
                    &bytes, err));
    TRY(parquet_read_footer(rewrite->columns.arena, rewrite->path, footer, err));
    *piece = (struct parquet_piece){rewrite->path, footer, 0, footer->row_group_count};
    return STATUS_OK;
}

static enum status join_range(struct rewrite *rewrite, const struct parquet_piece *whole, int64_t first,
                              int64_t end, struct error *err)
{
    struct parquet_piece *pieces = NULL;
    size_t count = 0;
    int64_t start = 0;

    for (size_t i = 0; start < end; start += whole->footer->row_groups[i++].row_count) {
        int64_t stop = start + whole->footer->row_groups[i].row_count;

        if (stop <= first)
            continue;
        struct parquet_piece *piece = ARENA_PUSH(rewrite->columns.arena, pieces, count);

        *piece = (struct parquet_piece){whole->path, whole->footer, i, i + 1};
        if (start < first || stop > end)
            TRY(write_part(rewrite, MAX(start, first), MIN(stop, end), piece, err));
    }
    name_file(rewrite, "output");
    TRY(parquet_join(rewrite->path, pieces, count, err));
    for (size_t i = 0; i < count; i++) {
        if (pieces[i].path != whole->path)
            unlink(pieces[i].path);
    }
    return STATUS_OK;
}

/* Writes the scratch file's rows again. `size_ratio` is the outputs' bytes for each byte of that file. It
 * does not hold for later inputs, so it is taken out of the engine's ratio afterwards. */
static enum status write_again_in_ranges(struct rewrite *rewrite, double size_ratio, struct error *err)
{
    rewrite->engine->size_ratio = size_ratio;
    enum status status = output_in_ranges(rewrite, err);

    rewrite->engine->size_ratio /= size_ratio;
    return status;
}

enum status output_split(struct rewrite *rewrite, int64_t row_count, struct error *err)
{
    const struct settings *settings = &rewrite->task->configured->settings;
    struct arena *arena = rewrite->columns.arena;
    struct planned_file file = {
        .path = rewrite->path, .partition = rewrite->task->partition, .record_count = row_count};
    struct parquet_footer footer;
    struct parquet_piece whole = {.path = rewrite->path, .footer = &footer};

    TRY(parquet_read_footer(arena, whole.path, &footer, err));
    struct sizes sizes = sizes_as_stored(arena, &footer);

    if (output_is_reencoded(rewrite)) {
        TRY(output_finalize(rewrite, err));
        take_final_sizes(rewrite->final_file, &footer, &sizes);
    }
    if (sizes.file_bytes <= max_file_bytes(settings))
        return output_publish(rewrite, CONTENT_DATA, row_count, err);
    output_discard_final(rewrite);
    rewrite->scan = ARENA_NEW(arena, struct scan);
    TRY(scan_open(rewrite->scan,
                  &(struct scan_input){.columns = &rewrite->columns,
                                       .table = rewrite->task->configured->table,
                                       .files = &file,
                                       .count = 1},
                  err));
    rewrite->engine->size_ratio = 1;
    if (!has_small_row_groups(settings, &footer, &sizes))
        return write_again_in_ranges(rewrite, sizes.file_bytes / (double)footer.file_bytes, err);
    for (int64_t first = 0, end; first < row_count; first = end) {
        end = next_split(settings, &footer, &sizes, first);
        TRY(align_split(rewrite, first, &end, err));
        TRY(join_range(rewrite, &whole, first, end, err));
        TRY(output_publish(rewrite, CONTENT_DATA, end - first, err));
    }
    return STATUS_OK;
}
