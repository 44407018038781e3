/* Which advanced encodings (deltas and split bytes) a rewrite's inputs have, column by column. Its outputs
 * may have the same, since whoever reads the table has to know them already. The splice measures which of the
 * allowed ones is the smallest. Row lineage may have deltas if any other column has. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "formats/parquet/source.h"

/* It starts zeroed. */
struct input_encodings {
    struct map *by_field_id;
};

/* Notes a file's encodings, in the arena. The name mapping may be NULL. */
void input_encodings_add(struct arena *arena, struct input_encodings *encodings,
                         const struct json *name_mapping, const struct parquet_footer *footer);

/* Lets the layout's columns have the encodings that were noted for them. */
void input_encodings_allow(const struct input_encodings *encodings, struct parquet_layout *layout);

/* Likewise, the encodings of row groups that have been matched to the layout. */
void input_encodings_allow_groups(const struct source_group *const *groups, size_t count,
                                  struct parquet_layout *layout);
