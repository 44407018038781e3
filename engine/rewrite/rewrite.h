/* One task while the engine works on it, shared by this folder's files. */
#pragma once

#include "engine/data_file.h"
#include "engine/duckdb/duck_memory.h"
#include "engine/duckdb/ordering.h"
#include "engine/engine.h"
#include "engine/scan/live_scan.h"

struct engine {
    struct engine_options options;
    struct duck *duck;         /* NULL until a task needs it */
    double size_ratio;         /* bytes written for each byte read */
    double splice_size_ratio;  /* likewise */
    bool without_dictionaries; /* after a negative zero, or a lack of memory */
    int64_t row_group_divisor; /* row groups are this many times smaller, after a lack of memory */
};

struct rewrite {
    struct engine *engine;
    const struct rewrite_task *task;
    struct arena *arena; /* for the result */
    struct rewrite_result *result;
    struct columns columns;
    struct write_options options;
    struct parquet_layout layout; /* of the outputs */
    size_t published;             /* files, with those that are no longer in the result */
    struct live_scan input;
    struct scan *scan;      /* whose rows become the outputs: the input's, or those of a file to be cut */
    struct orderer orderer; /* with no ordering where the engine does not order the rows itself */
    const char *folder;
    const char *path; /* of the file being written */

    struct parquet_writer *final; /* that file as it will be published, once that has been made */
    struct arena final_arena;
};

static inline double duckdb_bytes(const struct engine_options *options)
{
    return MAX((double)options->memory_bytes * DUCKDB_MEMORY_SHARE, MIN_DUCKDB_BYTES);
}

static inline bool rewrite_needs_split(const struct rewrite *rewrite)
{
    const struct scan *input = &rewrite->input.data;

    return scan_bytes(input, 0, input->row_count) > (double)rewrite->task->configured->settings.target_bytes;
}

/* Opens `duck` unless it is open. */
enum status engine_start_duck(struct engine *engine, struct error *err) MUST_CHECK;

/* STATUS_OVERLOADED if the engine may not put so much in its scratch folder. */
enum status rewrite_check_scratch(const struct rewrite *rewrite, double bytes, struct error *err) MUST_CHECK;

struct copy {
    const char *rows;     /* a SELECT */
    const char *order_by; /* or NULL */
    int64_t first, end;   /* the rows of the scan that it reads */
    bool will_be_split;   /* so its row groups are small beside the target size */
    bool has_fallback;    /* so a lack of memory is not met with smaller row groups */
};

/* output_file.c */

/* Begins the next output in the scratch folder. It is closed with the arena. */
enum status output_file_open(const struct rewrite *rewrite, struct arena *arena, struct splice *splice,
                             struct error *err) MUST_CHECK;

/* Describes that file, which is finished and must have so many rows, and moves it into the table. */
enum status output_file_publish(struct rewrite *rewrite, const struct parquet_writer *writer,
                                enum file_content content, int64_t row_count, struct error *err) MUST_CHECK;

/* splicing.c: merges the input's files without DuckDB. Where it cannot, it leaves the result empty but for
 * `obstacle`, and notes in the input whether it has fetched them. */
enum status output_spliced(struct rewrite *rewrite, struct scan_input *input, struct error *err) MUST_CHECK;

/* output.c */

/* Writes the file at rewrite->path, and gives its size. */
enum status output_copy(struct rewrite *rewrite, const struct copy *copy, double *bytes,
                        struct error *err) MUST_CHECK;

/* Whether columns of that file will get encodings that DuckDB has not given them. Its size then says little
 * of the output's. */
bool output_is_reencoded(const struct rewrite *rewrite);

/* Makes rewrite->final of that file, unless it is there. The next copy, or publishing, ends it. */
enum status output_finalize(struct rewrite *rewrite, struct error *err) MUST_CHECK;
void output_discard_final(struct rewrite *rewrite);

/* Checks that file, and publishes its rows. */
enum status output_publish(struct rewrite *rewrite, enum file_content content, int64_t row_count,
                           struct error *err) MUST_CHECK;

/* scratch_estimate.c: about how large a copy of all the scan's rows will be. */
enum status output_estimate_bytes(struct rewrite *rewrite, double *bytes, struct error *err) MUST_CHECK;

/* sorting.c: writes the rows in the orderer's order, to a file that rewrite->path then names. If there are
 * none, there may be no file. */
enum status output_sorted(struct rewrite *rewrite, const char *rows, struct row_counts *counts,
                          struct error *err) MUST_CHECK;

/* cutting.c */

/* Publishes the file at rewrite->path, which must have so many rows, in as many parts as that takes. */
enum status output_split(struct rewrite *rewrite, int64_t row_count, struct error *err) MUST_CHECK;

/* Cuts the scan's rows into files of the target size, and publishes them. */
enum status output_in_ranges(struct rewrite *rewrite, struct error *err) MUST_CHECK;

/* vector_output.c: writes a deletion vector for each of the group's files that has position deletes and no
 * vector. */
enum status output_vectors(struct rewrite *rewrite, struct error *err) MUST_CHECK;
