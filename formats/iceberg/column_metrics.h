/* Turns what is known of a new file's columns into its manifest entry's metrics, as the table's
 * `write.metadata.metrics.*` properties ask. */
#pragma once

#include "formats/iceberg/manifest.h"
#include "formats/iceberg/metrics_mode.h"

/* One mode for each of the current schema's fields, in the order of `all`. */
struct metrics_mode *metrics_modes(struct arena *arena, const struct table *table);

/* Counts are UNSET and bounds are null where they are not known. Bounds leave NaN out. */
struct column_facts {
    int64_t size_bytes;
    int64_t value_count;
    int64_t null_count;
    int64_t nan_count;
    struct value least;
    struct value greatest;
};

void column_metrics_add(struct arena *arena, const struct field *field, struct metrics_mode mode,
                        const struct column_facts *facts, struct data_file *file);
