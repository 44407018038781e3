/* A batch back as NDJSON, in the form that rows are posted in. */
#pragma once

#include "wal/rows/batch.h"

/* Appends one row of a loaded batch, with its newline. Columns have the names that they had when it was
 * posted. */
void batch_export_row(struct buffer *out, const struct batch_column *row, size_t index);
