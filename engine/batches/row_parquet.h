/* Writes loaded rows as Parquet files of the table's target size, holding one column chunk at a time. */
#pragma once

#include "base/cancel.h"
#include "engine/batches/arrange.h"
#include "engine/batches/row_memory.h"
#include "engine/batches/staged_files.h"

const char *staged_file_path(struct arena *arena, const struct staged_files *files, size_t index);

/* Adds each partition's files, within the memory that was foreseen for the batches. STATUS_CORRUPT for a row
 * that does not fit the schema. */
enum status row_parquet_write(const struct row_memory *memory, const struct batch_column *batches,
                              size_t batch_count, const struct arranged *partitions, size_t partition_count,
                              struct cancel *cancel, struct staged_files *files,
                              struct error *err) MUST_CHECK;
