/* The files of a group, opened for the splice. */
#pragma once

#include "engine/rewrite/rewrite.h"

struct splice_inputs {
    struct parquet_source *sources; /* one for each file, in their order */
    const struct source_group **groups;
    size_t group_count;
    const char *culprit; /* after a failure, the file that it is about, if any */
};

/* Checks each file against its manifest entry and the outputs' layout. Local files are read in place, and
 * others fetched, which the input then notes. STATUS_UNSUPPORTED for files that DuckDB has to read. */
enum status splice_inputs_open(const struct rewrite *rewrite, struct arena *arena, struct scan_input *input,
                               struct splice_inputs *inputs, struct error *err) MUST_CHECK;
