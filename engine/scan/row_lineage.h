/* Row lineage (spec, "Row Lineage"): from format version 3 on, a rewritten row keeps its id and the sequence
 * number of its last change, so its new file has to store both. */
#pragma once

#include "formats/iceberg/write_options.h"

enum {
    ID_ROW_ID = 2147483540,
    ID_LAST_UPDATED_SEQUENCE_NUMBER = 2147483539,
};

/* The `numbering` of those columns in a Parquet layout. The splice fills their gaps by it. */
enum {
    NUMBERING_ROW_ID = 1,
    NUMBERING_SEQUENCE_NUMBER = 2,
};

/* The schema with those two columns at its end. */
const struct schema *lineage_schema(struct arena *arena, const struct schema *schema);

/* Extends modes that were read for `schema` to those columns. */
void lineage_add_modes(struct arena *arena, const struct schema *schema, struct write_options *options);
